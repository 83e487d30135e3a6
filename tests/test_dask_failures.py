"""Fits on clusters whose workers die or lack memory. Each test has a cluster of its own."""

import os
import pickle
import threading

import numpy as np
import pytest
from models import SMALL, assert_identical, task

pytest.importorskip("distributed")

import dask
import dask.array as da
import dask.dataframe as dd
import pandas as pd
import psutil
from clusters import loopback_cluster

from fastmlp.dask import DaskMLPClassifier, _cluster

pytestmark = pytest.mark.slow

X, labels, _ = task(20_000)


class During:
    """A callback that starts an action shortly after the model's second iteration."""

    def __init__(self, action, delay=0.03):
        self.timer, self.delay = threading.Timer(delay, action), delay

    def setup(self, estimator, context):
        pass

    teardown = on_fit_task_begin = setup

    def on_fit_task_end(self, estimator, context):
        if estimator.n_iter_ == 2:
            self.timer.start()
            if not self.delay:
                self.timer.join()


def worker_processes(client):
    return {address: psutil.Process(pid) for address, pid in client.run(os.getpid).items()}


def test_a_killed_worker_changes_nothing():
    data = da.from_array(X, (3000, -1)), da.from_array(labels, 3000)
    with loopback_cluster(2) as client:
        for settings in {"early_stopping": True, "dropout": 0.1}, {"solver": "lbfgs"}:
            client.wait_for_workers(2, timeout=60)  # its nanny restarts the last victim
            model = DaskMLPClassifier(**SMALL | {"max_iter": 6} | settings)
            undisturbed = model.fit(*data).to_local()
            victim = worker_processes(client).popitem()[1]
            model.set_callbacks(During(victim.kill)).fit(*data)
            assert not victim.is_running()
            assert_identical(model, undisturbed)


def test_losing_every_worker_raises_and_keeps_the_model(monkeypatch):
    data = da.from_array(X, (3000, -1)), labels
    with loopback_cluster(2) as client:
        model = DaskMLPClassifier(**SMALL, warm_start=True).fit(*data)
        before = pickle.dumps(model)
        monkeypatch.setattr(_cluster, "PATIENCE_SECONDS", 2)
        model.set_callbacks(During(lambda: client.cluster.scale(0), 0)).set_params(max_iter=1000)
        with pytest.raises(RuntimeError, match="no running worker"):
            model.fit(*data)
    assert_identical(model, pickle.loads(before))


def test_a_lost_partition_that_comes_back_changed_raises():
    def in_any_order(rows):
        return pd.DataFrame(X[rows]).assign(label=labels[rows]).sample(frac=1)

    table = dd.from_map(in_any_order, np.array_split(np.arange(len(X)), 8))
    with loopback_cluster(2) as client:
        model = DaskMLPClassifier(**SMALL | {"solver": "lbfgs", "max_iter": 20})
        model.set_callbacks(During(worker_processes(client).popitem()[1].kill, 0))
        with pytest.raises(RuntimeError, match="other rows"):
            model.fit(table[[0, 1, 2, 3]], table["label"])


def test_rows_that_the_workers_must_keep_on_disk_give_the_same_model(tmp_path):
    table = pd.DataFrame(X, columns=list("abcd")).assign(label=labels).sort_values("label")
    dd.from_pandas(table, npartitions=8, sort=False).to_parquet(tmp_path)
    files, models = dd.read_parquet(tmp_path), []
    for target in 0.6, 1e-5:  # the share of a worker's memory at which Dask spills
        with (
            dask.config.set({"distributed.worker.memory.target": target}),
            loopback_cluster(2, processes=False, memory_limit="10GB") as client,
        ):
            model = DaskMLPClassifier(**SMALL, early_stopping=True)
            models.append(model.fit(files[list("abcd")], files["label"]))
            spills = client.run(lambda dask_worker: dask_worker.data.cumulative_metrics.copy())
            assert any(("disk-read", "count") in each for each in spills.values()) == (target < 0.6)
    assert_identical(*models)
