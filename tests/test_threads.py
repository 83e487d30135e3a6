"""Threads: how many run, what they leave behind, and many callers at once."""

import contextlib
import os
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from models import assert_identical, classifier, task, weights
from oracle import make_data
from threadpoolctl import threadpool_info, threadpool_limits

import fastmlp

X, labels, _ = task(600, 40)
WIDE = {"hidden_layer_sizes": (96, 64), "batch_size": 128}  # enough work to wake the pool


def default_threads():
    return fastmlp.get_config()["threads"]


def blas_threads():
    return [pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"]


@pytest.mark.parametrize(
    "settings", [{"dropout": 0.2, "early_stopping": True}, {"solver": "lbfgs"}], ids=str
)
def test_the_same_bits_for_any_thread_count(settings, products):
    one, *others = (classifier(n_threads=n, **WIDE, **settings).fit(X, labels) for n in (1, 2, 5))
    for other in others:
        assert_identical(other, one)
        assert other.validation_loss_curve_ == one.validation_loss_curve_
        np.testing.assert_array_equal(other.predict_proba(X), one.predict_proba(X))


def test_many_threads_predict_with_one_model(products):
    model = classifier(n_threads=3, **WIDE).fit(X, labels)
    counts = [1, 7, 100, 600]
    expected = {count: model.predict_proba(X[:count]) for count in counts}
    with ThreadPoolExecutor(6) as pool:
        for result in pool.map(lambda count: model.predict_proba(X[:count]), counts * 20):
            np.testing.assert_array_equal(result, expected[len(result)])


def test_two_fits_of_one_model_leave_it_usable():
    model = classifier(n_threads=2, **WIDE).fit(X, labels)

    def use(turn):
        with contextlib.suppress(ValueError):  # a call may meet half of another's model
            model.fit(X[:, : 40 - turn % 3], labels).partial_fit(X, labels).predict(X)

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(use, range(15)))
    assert_identical(model.fit(X, labels), classifier(**WIDE).fit(X, labels))


@pytest.mark.parametrize("callers", [1, 3])
def test_the_pool_under_stress(callers):
    """Teams change size while workers fall asleep. A lost or repeated task changes the bits."""
    sizes = [40, 64, 48, 3]
    rows, y = make_data(256, sizes)

    def train(seed):
        network, adam = fastmlp.Network(sizes, random_state=0), fastmlp.Adam()
        rng = np.random.default_rng(seed)
        for epoch in range(120):
            network.n_threads = int(rng.integers(2, 9)) if seed else 1
            network.train_epoch(rows, y, adam, [24, 64, 256][epoch % 3])
            time.sleep(rng.choice([0, 0, 2e-4]))
        return network.forward(rows)

    expected = train(0)
    with ThreadPoolExecutor(callers) as pool:
        for result in pool.map(train, [1, 2, 3]):
            np.testing.assert_array_equal(result, expected)


def test_the_default_obeys_limits(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 6)  # which reads affinity and cgroup quotas
    assert default_threads() == 6
    with threadpool_limits(4):
        with threadpool_limits(1):
            assert default_threads() == 1
        assert default_threads() == 4
    for setting, expected in {"3": 3, "2,1": 2, "99": 6, "": 6, "0": 6, "many": 6}.items():
        monkeypatch.setenv("OMP_NUM_THREADS", setting)
        assert default_threads() == expected
    monkeypatch.undo()
    assert default_threads() <= joblib.cpu_count()


@pytest.mark.skipif(sys.platform != "linux", reason="needs sched_setaffinity")
def test_the_default_obeys_affinity():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        assert default_threads() == 1
    finally:
        os.sched_setaffinity(0, cores)
        default_threads()


def test_no_thread_spins_after_a_call():
    model = classifier(n_threads=4, **WIDE)
    time.sleep(0.2)  # BLAS's own threads may still be spinning from another test
    model.fit(X, labels).predict(X)
    before = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - before < 0.05


def test_blas_threads_and_floating_point_mode_are_restored():
    def use(solver):
        model = classifier(solver=solver, n_threads=2, **WIDE).fit(X, labels)
        with pytest.raises(ValueError, match="NaN"):
            model.predict(X * np.nan)
        with pytest.raises(ValueError, match="NaN"):
            model.fit(X * np.nan, labels)
        assert (sys.float_info.min / 2).hex() == "0x0.8000000000000p-1022"  # not flushed to zero
        return weights(model)

    with threadpool_limits(3, "blas"), fastmlp.config_context(products="blas"):
        before = blas_threads()
        alone = [use("adam"), use("lbfgs")]
        with ThreadPoolExecutor(4) as pool:
            np.testing.assert_array_equal(list(pool.map(use, ["adam", "lbfgs"] * 2)), alone * 2)
        assert blas_threads() == before


def test_blas_is_restored_by_whichever_thread_finishes_last():
    second_started, first_finished = threading.Event(), threading.Event()
    during, second = [], []

    def start_second(*_):
        second.append(pool.submit(fit, outlast_first))
        return second_started.wait(30)

    def outlast_first(*_):
        second_started.set()
        first_finished.wait(30)
        during.extend(blas_threads())
        return 0

    def fit(scoring):
        return classifier(early_stopping=True, scoring=scoring, max_iter=1).fit(X, labels)

    with threadpool_limits(3, "blas"), fastmlp.config_context(products="blas"):
        before = blas_threads()
        with ThreadPoolExecutor(1) as pool:
            fit(start_second)
            first_finished.set()
            second[0].result()
        assert during == [1] * len(before)
        assert blas_threads() == before
