"""fastmlp.dask on two one-thread worker processes on loopback, against one local thread."""

import logging
import math
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

import numpy as np
import pandas as pd
from sklearn.callback import FitCallback
from sklearn.metrics import log_loss

import fastmlp

from ..suite import data
from ..suite.workloads import RUN_EVERY_EPOCH
from .harness import Options
from .report import Table, at_least, at_most

LARGE_ROWS, LARGE_PARTITIONS, LARGE_EPOCHS = 4_000_000, 8, 8
NETWORKS = {"32-128-128-10": (32, 128, 128), "784-512-512-10": (784, 512, 512)}
FILES, FILE_ROWS, WORKER_BYTES = 160, 50_000, 700e6
ROUNDS_PER_EPOCH, SHORT_ROUND, LONG_ROUND = 8, 16, 1024  # as fastmlp.dask plans them


@contextmanager
def _two_workers(**settings: Any) -> Iterator[Any]:
    from distributed import Client, LocalCluster

    settings |= {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": logging.ERROR}
    with LocalCluster(n_workers=2, threads_per_worker=1, **settings) as it, Client(it) as client:
        client.run(exec, "import fastmlp.dask")  # a worker's imports are no part of a fit
        yield client


class _Watch(FitCallback):
    """Notes when each iteration ends. The fit stops once `is_done(model)`."""

    def __init__(self, is_done: Callable[[Any], bool] = lambda _: False) -> None:
        self.is_done, self.times = is_done, []

    def setup(self, estimator: Any, context: Any) -> None:
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator: Any, context: Any) -> bool:
        if context.task_name != "iteration":
            return False
        self.times.append(time.perf_counter())
        return self.is_done(estimator)


def _iteration_seconds(model: Any, X: Any, y: Any) -> float:
    watch = _Watch()
    model.set_callbacks(watch).fit(X, y)
    return float(np.median(np.diff(watch.times)))


def _teacher_rows(seed: int, rows: int) -> np.ndarray:
    """Return (rows, 33): 32 normal features, and one of ten noisy labels from a fixed network."""
    random = np.random.default_rng(seed)
    X = random.standard_normal((rows, 32), "float32")
    teacher = fastmlp.Network([32, 64, 64, 10], activation="tanh", dtype="float32", random_state=1)
    labels = (12 * teacher.forward(X) + random.gumbel(size=(rows, 10))).argmax(axis=1)
    return np.column_stack([X, labels.astype("float32")])


def _time_to_loss() -> Table:
    import dask.array as da
    from distributed import wait

    from fastmlp.dask import DaskMLPClassifier

    table = Table("Time to a local fit's loss")
    size = LARGE_ROWS // LARGE_PARTITIONS
    rows = np.vstack([_teacher_rows(seed, size) for seed in range(LARGE_PARTITIONS)])
    X, y, held = np.ascontiguousarray(rows[:, :-1]), rows[:, -1], _teacher_rows(99, 50_000)
    lazy = da.from_array(np.arange(LARGE_PARTITIONS), 1).map_blocks(
        lambda seed: _teacher_rows(seed[0], size), new_axis=1, chunks=(size, 33), dtype="float32"
    )
    lazy = lazy.persist()  # both sides start with the rows in memory
    wait(lazy)
    settings = RUN_EVERY_EPOCH | {"hidden_layer_sizes": (128, 128), "n_threads": 1}

    def losses(model: Any) -> dict[str, float]:
        held_out = log_loss(held[:, -1], model.predict_proba(held[:, :-1]))
        return {"held-out rows": held_out, "training (loss_)": model.loss_}

    start = time.perf_counter()
    local = fastmlp.MLPClassifier(**settings, max_iter=LARGE_EPOCHS).fit(X, y)
    alone, goals, reached = time.perf_counter() - start, losses(local), {}

    def is_done(model: Any) -> bool:
        for kind, loss in losses(model).items():
            if loss <= goals[kind]:
                reached.setdefault(kind, (model.n_iter_, time.perf_counter() - start))
        return len(reached) == len(goals)

    model = DaskMLPClassifier(**settings, max_iter=2 * LARGE_EPOCHS).set_callbacks(_Watch(is_done))
    start = time.perf_counter()
    model.fit(lazy[:, :-1], lazy[:, -1])
    for kind, goal in goals.items():
        epochs, seconds = reached.get(kind, (None, math.inf))
        table.rows.append(
            {
                "Loss on": kind,
                f"After {LARGE_EPOCHS} local epochs": f"{goal:.4f}",
                "Local (s)": alone,
                "Cluster's epochs": epochs,
                "Cluster (s)": seconds,
                "Sooner by": alone / seconds,
                **at_least(alone / seconds, 1.5),
            }
        )
    table.notes.append(
        f"{LARGE_ROWS:,} rows in {LARGE_PARTITIONS} partitions, 32-128-128-10, float32. The "
        "cluster's time includes reading and mixing the rows."
    )
    return table


def _round_costs(options: Options) -> list[Table]:
    import dask.array as da

    from fastmlp.dask import DaskMLPClassifier

    costs, estimates = Table("Cost of a round"), Table("Estimate for more workers")
    for name, (features, *hidden) in options.select(NETWORKS):
        settings = RUN_EVERY_EPOCH | {"hidden_layer_sizes": hidden, "n_threads": 1, "max_iter": 4}
        overhead = {}
        for replicas in 2, 8:  # batches of one row leave little but the overhead
            X, y = data.noise(replicas * ROUNDS_PER_EPOCH * SHORT_ROUND, features)
            work = _iteration_seconds(fastmlp.MLPClassifier(**settings, batch_size=1), X, y) / 2
            model = DaskMLPClassifier(**settings, batch_size=1, n_replicas=replicas)
            epoch = _iteration_seconds(model, da.from_array(X), y)
            overhead[replicas] = (epoch - work) / ROUNDS_PER_EPOCH
        model = DaskMLPClassifier(**settings | {"solver": "lbfgs", "max_iter": 8})
        evaluation = _iteration_seconds(model, da.from_array(X[:64], (32, -1)), y[:64])
        step = _iteration_seconds(fastmlp.MLPClassifier(**settings), *data.noise(10_000, features))
        step /= 50
        costs.rows.append(
            {
                "Network": name,
                "One step of 200 rows (ms)": 1e3 * step,
                **{f"Round of {k} replicas (ms)": 1e3 * cost for k, cost in overhead.items()},
                "L-BFGS iteration, 2 partitions (ms)": 1e3 * evaluation,
            }
        )
        for_each = (overhead[8] - overhead[2]) / 6
        speeds = {
            f"{k} workers": k / (1 + (overhead[2] + (k - 2) * for_each) / (LONG_ROUND * step))
            for k in (8, 16, 32, 64)
        }
        estimates.rows.append({"Network": name, **speeds})
    estimates.notes.append(
        f"Not measured: rows a second over one worker's, with rounds of {LONG_ROUND:,} steps whose "
        "cost grows in a straight line with the replicas. More replicas also need more epochs."
    )
    return [costs, estimates]


def cluster(options: Options) -> list[Table]:
    """Dask: time to a local fit's loss, and the cost of a round."""
    with _two_workers():
        return [_time_to_loss(), *_round_costs(options)]


# name -> the data, its training rows, the hidden layers and the local fit's epochs
ACCURACY = {"mnist": (data.mnist, 60_000, (100,), 15), "letter": (data.letter, 16_000, (100,), 60)}


def _accuracy(model: Any, X: Any, y: Any, test: data.Dataset, seeds: int) -> float:
    fits = (model.set_params(random_state=seed).fit(X, y) for seed in range(seeds))
    return 100 * mean(fitted.score(*test) for fitted in fits)


def replicas(options: Options) -> list[Table]:
    """Dask: test accuracy against a local fit, in the files' order and sorted by label."""
    import dask.array as da

    from fastmlp.dask import DaskMLPClassifier

    table = Table("Accuracy on a cluster")
    with _two_workers():
        for name, (source, rows, hidden, epochs) in options.select(ACCURACY):
            X, y = source()
            X = X.astype("float32")
            settings = RUN_EVERY_EPOCH | {"hidden_layer_sizes": hidden}
            accuracy = partial(_accuracy, test=(X[rows:], y[rows:]), seeds=options.repeats)
            local = accuracy(fastmlp.MLPClassifier(**settings, max_iter=epochs), X[:rows], y[:rows])
            orders = {"as is": np.arange(rows), "by label": y[:rows].argsort(kind="stable")}
            for order_name, order in orders.items():
                given = [da.from_array(a[order], (rows // 8, *a.shape[1:])) for a in (X, y)]
                for count, factor, limit in (None, 1, 0.3), (8, 2, 0.5):
                    model = DaskMLPClassifier(
                        **settings, max_iter=factor * epochs, n_replicas=count
                    )
                    ours = accuracy(model, *given)
                    table.rows.append(
                        {
                            "Data": f"{name}, {order_name}",
                            "Replicas": count or 2,
                            "Epochs": f"{factor * epochs} for {epochs}",
                            "Local (%)": f"{local:.2f}",
                            "Cluster (%)": f"{ours:.2f}",
                            **at_most(local - ours, limit),
                        }
                    )
    table.notes.append(f"Eight partitions; the mean of {options.repeats} seeds.")
    return [table]


def spilling(_: Options) -> list[Table]:
    """Dask: an epoch on Parquet files, sorted by label, far larger than the workers' memory."""
    import dask.dataframe as dd
    import psutil

    from fastmlp.dask import DaskMLPClassifier

    features, random = [f"x{i}" for i in range(128)], np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder, _two_workers(memory_limit=WORKER_BYTES) as client:
        for number in range(FILES):
            label, X = number * 4 // FILES, random.standard_normal((FILE_ROWS, 128), "float32")
            X[:, label] += 3
            rows = pd.DataFrame(X, columns=features).assign(label=label)
            rows.to_parquet(f"{folder}/{number:03}.parquet", compression=None, use_dictionary=False)
        files, workers = dd.read_parquet(folder), client.run(os.getpid)
        model = DaskMLPClassifier(16, max_iter=1, random_state=0)
        before = psutil.Process().memory_info().rss
        model.fit(files[features], files["label"])
        sample = files.partitions[:: FILES // 4]
        row = {
            "Files (MB)": sum(file.stat().st_size for file in Path(folder).iterdir()) / 1e6,
            "Each worker's limit (MB)": WORKER_BYTES / 1e6,
            "Growth of client and scheduler (MB)": (psutil.Process().memory_info().rss - before)
            / 1e6,
            "No worker restarted": client.run(os.getpid) == workers,
            "Accuracy": model.score(sample[features], sample["label"]),
        }
    return [Table("Larger than memory", [row], ["The best possible accuracy is about 0.956."])]
