"""The public methods that no other section times, each beside its peer, small and large."""

import pickle
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np
from scipy import sparse
from sklearn import neural_network

import fastmlp
from fastmlp import reference

from ..suite import data
from .harness import Options, Runner, race, speedup
from .report import Table, time_cells

SIZES = {"small": ([12, 50, 3], 8), "large": ([300, 512, 256, 20], 5000)}  # layers, and rows

Pair = tuple[Callable[[], Any], Callable[[], Any]]  # ours, and the peer's


def _against_sklearn(sizes: list[int], X: np.ndarray, folder: Path) -> dict[str, Pair]:
    rows = np.resize(X, (max(len(X), 60), X.shape[1]))
    labels, targets = data.linear_classes(rows, sizes[-1]), data.linear_targets(rows, sizes[-1])
    settings = {"hidden_layer_sizes": sizes[1:-1], "max_iter": 1, "random_state": 0}
    compressed, count = sparse.csr_array(X * (X > 1.5)), len(X)

    def calls(library: Any) -> dict[str, Callable[[], Any]]:
        classifier = library.MLPClassifier(**settings).fit(rows, labels)
        multilabel = library.MLPClassifier(**settings).fit(rows, targets > 0)
        regressor = library.MLPRegressor(**settings).fit(rows, targets)
        path = folder / library.__name__
        is_ours = library is fastmlp
        save = partial(classifier.save, path) if is_ours else partial(joblib.dump, classifier, path)
        save()
        return {
            "predict_log_proba": partial(classifier.predict_log_proba, X),
            "predict, multilabel": partial(multilabel.predict, X),
            "predict, sparse": partial(classifier.predict, compressed),
            "predict, regressor": partial(regressor.predict, X),
            "score, regressor": partial(regressor.score, X, targets[:count]),
            "partial_fit, regressor": partial(regressor.partial_fit, X, targets[:count]),
            "fit, one epoch with early stopping": partial(
                library.MLPClassifier(early_stopping=True, **settings).fit, rows, labels
            ),
            "pickle and unpickle": lambda: pickle.loads(pickle.dumps(classifier)),
            "save, against joblib.dump": save,
            "load, against joblib.load": partial(fastmlp.load if is_ours else joblib.load, path),
        }

    theirs = calls(neural_network)
    return {name: (ours, theirs[name]) for name, ours in calls(fastmlp).items()}


def _against_numpy(sizes: list[int], X: np.ndarray) -> dict[str, Pair]:
    network = fastmlp.Network(sizes, dtype="float32", random_state=0)
    twin = reference.Network(*pickle.loads(pickle.dumps((network.coefs, network.intercepts))))
    y = np.zeros((len(X), sizes[-1]), "float32")

    def calls(model: Any, library: Any) -> dict[str, Callable[[], Any]]:
        gradients = model.loss_and_gradients(X, y)[1]
        return {
            "Network.hidden_activations": partial(model.hidden_activations, X),
            "Network.loss_and_gradients": partial(model.loss_and_gradients, X, y),
            "Network.backward": partial(model.backward, X, y + 1),
            "Network.step": partial(model.step, library.Adam(1e-9), gradients),
        }

    theirs = calls(twin, reference)
    return {name: (ours, theirs[name]) for name, ours in calls(network, fastmlp).items()}


def methods(options: Options) -> list[Table]:
    """Other methods against scikit-learn's, and Network's against the NumPy reference."""
    table = Table("Other methods")
    for size, (sizes, rows) in SIZES.items():
        X = np.random.default_rng(0).standard_normal((rows, sizes[0]), dtype="float32")
        with tempfile.TemporaryDirectory() as folder:
            pairs = _against_sklearn(sizes, X, Path(folder)) | _against_numpy(sizes, X)
            for name, (ours, theirs) in options.select(pairs):
                runners = [Runner("fastmlp", ours), Runner("peer", theirs, library="peer")]
                timings = race(runners, options.repeats)
                cells = {**time_cells(timings, "µs"), "Over the peer": speedup(timings, "peer")}
                table.rows.append({"Method": name, "Size": size, **cells})
    return [table]
