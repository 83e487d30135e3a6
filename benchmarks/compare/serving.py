"""Sections on prediction, streaming and small jobs."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
from sklearn import neural_network
from sklearn.model_selection import GridSearchCV

import fastmlp

from ..suite import data
from ..suite.workloads import PARTIAL_FIT_ROWS, PREDICT_ROWS, SERVING, Workload
from .harness import Options, Runner, race, speedup
from .report import AGREES, Table, at_least, time_cells
from .runners import ONNX, SKLEARN, both_libraries, sklearn_forms


def _cells(row_counts: list[int]) -> dict[str, tuple[Workload, int]]:
    return {
        f"{name}, {rows:,} row{'s' * (rows > 1)}": (workload, rows)
        for name, workload in SERVING.items()
        for rows in row_counts
    }


def prediction(options: Options) -> list[Table]:
    """predict_proba against ONNX Runtime, and predict against predict_proba."""
    table = Table("Prediction")
    for name, (workload, rows) in options.select(_cells(PREDICT_ROWS)):
        X = workload.load()[0][:rows]
        theirs, ours = workload.fit(neural_network), workload.fit(fastmlp)
        ours.coefs_, ours.intercepts_ = theirs.coefs_, theirs.intercepts_
        runners = [
            Runner("fastmlp", partial(ours.predict_proba, X)),
            Runner("labels", partial(ours.predict, X)),
        ]
        if SKLEARN in options.peers:
            runners += sklearn_forms(partial(theirs.predict_proba, X))
        if ONNX in options.peers:
            from .peer_onnx import prepare_forms

            forms = prepare_forms(theirs, X)
            runners += [Runner(ONNX, run, library=ONNX, form=form) for form, run in forms.items()]
        timings = race(runners, options.repeats)
        labels, expected = timings.pop("labels"), theirs.predict_proba(X)
        ratio = speedup(timings, ONNX)
        table.rows.append(
            {
                "Network": name,
                **time_cells(timings, "µs"),
                "Over ONNX Runtime": ratio,
                **at_least(ratio, 1),
                "Time of predict / predict_proba": labels.seconds / timings["fastmlp"].seconds,
                AGREES: all(np.allclose(t.result, expected, atol=1e-5) for t in timings.values()),
            }
        )
    table.summarise("Over ONNX Runtime", 2)
    return [table]


def _partial_fit(workload: Workload, rows: int, library: ModuleType) -> Callable[[], Any]:
    model, batches = workload.estimator(library), workload.batches(rows)
    model.partial_fit(*next(batches), classes=np.unique(workload.load()[1]))
    return lambda: model.partial_fit(*next(batches))


def _iris_fit(library: ModuleType) -> Callable[[], float]:
    X, y = data.iris()
    return lambda: library.MLPClassifier(random_state=0).fit(X, y).loss_


def _grid_search(library: ModuleType) -> Callable[[], float]:
    X, y = data.digits()

    def search(**params: int) -> float:
        model, grid = library.MLPClassifier(random_state=0, **params), {"alpha": [1e-4, 1e-2]}
        return GridSearchCV(model, grid, cv=5, n_jobs=2).fit(X, y).best_score_

    search(max_iter=1)  # start the workers outside the clock
    return search


SMALL_JOBS = {
    "iris, default fit": (_iris_fit, 20),
    "digits, 5-fold grid search of two alphas, n_jobs=2": (_grid_search, 5),
}


def streaming(options: Options) -> list[Table]:
    """partial_fit, a fit on iris and a grid search against scikit-learn."""
    calls = Table("partial_fit")
    for name, (workload, rows) in options.select(_cells(PARTIAL_FIT_ROWS)):
        runners = both_libraries(partial(_partial_fit, workload, rows), options.peers)
        timings = race(runners, options.repeats)
        ratio = {"Over scikit-learn": speedup(timings, SKLEARN)}
        calls.rows.append({"Network": name, **time_cells(timings, "µs"), **ratio})
    calls.summarise("Over scikit-learn", 20)

    jobs = Table("Small jobs")
    for name, (prepare, target) in options.select(SMALL_JOBS):
        runners = both_libraries(prepare, options.peers)
        timings = race(runners, options.repeats)
        ratio, results = speedup(timings, SKLEARN), [timing.result for timing in timings.values()]
        jobs.rows.append(
            {
                "Job": name,
                **time_cells(timings),
                "Over scikit-learn": ratio,
                **at_least(ratio, target),
                AGREES: ratio and np.allclose(results, results[0], rtol=0.01),
            }
        )
    return [calls, jobs]
