"""Sections on prediction, streaming and small jobs."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import joblib
import numpy as np
from sklearn.model_selection import GridSearchCV
from threadpoolctl import threadpool_limits

from ..suite import data
from ..suite.workloads import (
    PARTIAL_FIT_ROWS,
    SERVED_ROWS,
    SERVED_SIZES,
    SERVING,
    Workload,
    served_model,
)
from .harness import Options, Runner, race, speedup
from .report import AGREES, Table, at_least, time_cells
from .runners import ONNX, SKLEARN, both_libraries


def _cells(row_counts: list[int]) -> dict[str, tuple[Workload, int]]:
    return {
        f"{name}, {rows:,} row{'s' * (rows > 1)}": (workload, rows)
        for name, workload in SERVING.items()
        for rows in row_counts
    }


def _prediction_row(sizes: list[int], rows: int, threads: int, options: Options) -> dict[str, Any]:
    ours, X = served_model(sizes)
    X, theirs = X[:rows], ours.set_params(n_threads=threads).to_sklearn()
    runners = [
        Runner("fastmlp", partial(ours.predict_proba, X)),
        Runner("labels", partial(ours.predict, X)),
    ]
    if SKLEARN in options.peers:
        limit = partial(threadpool_limits, threads, "blas")
        runners.append(Runner(SKLEARN, partial(theirs.predict_proba, X), limit, SKLEARN))
    if ONNX in options.peers:
        from .peer_onnx import prepare

        runners.append(Runner(ONNX, prepare(ours, X, threads), library=ONNX))
    timings = race(runners, options.repeats)
    labels, expected = timings.pop("labels"), theirs.predict_proba(X)
    return {
        **time_cells(timings, "µs"),
        "Over scikit-learn": speedup(timings, SKLEARN),
        "Over ONNX Runtime": speedup(timings, ONNX),
        "Time of predict / predict_proba": labels.seconds / timings["fastmlp"].seconds,
        AGREES: all(np.allclose(t.result, expected, atol=1e-5) for t in timings.values()),
    }


def prediction(options: Options) -> list[Table]:
    """predict_proba against ONNX Runtime's best graph, on one thread each and on all."""
    cases = {
        f"{'-'.join(map(str, sizes))}, {rows:,} row{'s' * (rows > 1)}": (sizes, rows)
        for sizes in SERVED_SIZES
        for rows in SERVED_ROWS
    }
    tables = []
    for threads, target in {joblib.cpu_count(): 1.3, 1: 1.5}.items():
        table = Table(f"Prediction on {threads} thread{'s' * (threads > 1)} each")
        for name, (sizes, rows) in options.select(cases):
            table.rows.append({"Network": name, **_prediction_row(sizes, rows, threads, options)})
        table.summarise("Over ONNX Runtime", target)
        tables.append(table)
    return tables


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
