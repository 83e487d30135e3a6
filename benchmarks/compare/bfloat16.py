"""precision="bfloat16" against our float32, PyTorch's autocast and OpenVINO."""

import copy
from functools import partial

import numpy as np

import fastmlp

from ..suite import data
from ..suite.workloads import WIDE, Workload
from .harness import Options, Runner, race, same_loss, speedup
from .report import AGREES, Table, time_cells
from .runners import OPENVINO, TORCH, fastmlp_fit

PREDICTED_ROWS = [400, 15_000]
SEEDS = range(3)


def _training_row(workload: Workload, options: Options) -> dict[str, object]:
    runners = [fastmlp_fit(workload.but(precision="bfloat16")), fastmlp_fit(workload, "float32")]
    if TORCH in options.peers:
        from .peer_torch import prepare_forms

        forms = prepare_forms(workload, autocast=True)
        runners += [Runner(TORCH, fit, library=TORCH, form=form) for form, fit in forms.items()]
    timings = race(runners, options.repeats)
    return {
        **time_cells(timings),
        "Over float32": speedup(timings, "float32"),
        "Over autocast": speedup(timings, TORCH),
        AGREES: same_loss(timings),
    }


def _prediction_row(model: object, X: np.ndarray, options: Options) -> dict[str, object]:
    rounding = copy.deepcopy(model).set_params(precision="bfloat16")
    runners = [
        Runner("fastmlp", partial(rounding.predict_proba, X)),
        Runner("float32", partial(model.predict_proba, X)),
    ]
    if OPENVINO in options.peers:
        from .peer_onnx import prepare_openvino

        runners.append(Runner(OPENVINO, prepare_openvino(model, X), library=OPENVINO))
    timings = race(runners, options.repeats)
    expected = timings["float32"].result
    return {
        **time_cells(timings),
        "Over float32": speedup(timings, "float32"),
        "Over OpenVINO": speedup(timings, OPENVINO),
        AGREES: all(np.allclose(t.result, expected, atol=0.05) for t in timings.values()),
    }


def _accuracy(precision: str | None) -> float:
    X, y = data.mnist()
    settings = {"dtype": "float32", "learning_rate": "cosine", "max_iter": 6}
    if precision:
        settings["precision"] = precision
    models = (fastmlp.MLPClassifier((512, 300), random_state=seed, **settings) for seed in SEEDS)
    scores = [model.fit(X[:60_000], y[:60_000]).score(X[60_000:], y[60_000:]) for model in models]
    return 100 * float(np.mean(scores))


def bfloat16(options: Options) -> list[Table]:
    """bfloat16 against float32, PyTorch's autocast and OpenVINO, and its accuracy."""
    fits, predictions = Table("Training in bfloat16"), Table("Prediction in bfloat16")
    for name, workload in options.select(WIDE):
        fits.rows.append({"Network": name, **_training_row(workload, options)})
        model = workload.fit(fastmlp)
        for rows in PREDICTED_ROWS:
            cells = _prediction_row(model, workload.load()[0][:rows], options)
            predictions.rows.append({"Network": name.split(",")[0], "Rows": rows, **cells})
    fits.summarise("Over float32", 1.5)
    fits.summarise("Over autocast", 1.5)
    predictions.summarise("Over OpenVINO", 1)
    accuracy = Table(f"Test accuracy on MNIST, 784-512-300-10, mean of {len(SEEDS)} seeds")
    for name, precision in options.select({"float32": None, "bfloat16": "bfloat16"}):
        accuracy.rows.append({"Precision": name, "Accuracy (%)": f"{_accuracy(precision):.2f}"})
    return [fits, predictions, accuracy]
