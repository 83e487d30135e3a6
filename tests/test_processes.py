"""Forks, joblib's workers, and Ctrl-C."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import pytest
from models import assert_identical, classifier, regressor, task, weights

import fastmlp

X, labels, target = task(600, 40)
WIDE = {"hidden_layer_sizes": (96, 64), "batch_size": 128, "n_threads": 2}
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs fork and POSIX signals")


@posix
@pytest.mark.filterwarnings("ignore:.*fork")
@pytest.mark.parametrize("products", ["auto", "blas"], indirect=True)
def test_a_child_forked_while_another_thread_trains(products):
    expected, finished = classifier(**WIDE).fit(X, labels), threading.Event()

    def keep_training():
        while not finished.is_set():
            classifier(**WIDE).fit(X, labels)

    def child():
        assert_identical(classifier(**WIDE).fit(X, labels), expected)

    with ThreadPoolExecutor(1) as pool:
        parent = pool.submit(keep_training)
        try:
            for _ in range(4):
                process = multiprocessing.get_context("fork").Process(target=child)
                process.start()
                process.join(30)
                process.kill()
                assert process.exitcode == 0
        finally:
            finished.set()
        parent.result()


@pytest.mark.parametrize("backend", ["loky", "threading"])
def test_joblib_backends(backend):
    expected = classifier(**WIDE).fit(X, labels)
    with joblib.Parallel(2, backend=backend, max_nbytes=0, timeout=60) as parallel:
        for model in parallel(joblib.delayed(classifier(**WIDE).fit)(X, labels) for _ in range(2)):
            assert_identical(model, expected)
        if backend == "loky" and "OMP_NUM_THREADS" not in os.environ:
            [config] = parallel([joblib.delayed(fastmlp.get_config)()])
            assert config["threads"] == max(1, joblib.cpu_count() // 2)


def interrupt(call, is_under_way=lambda: True):
    """Ctrl-C arrives during a call that would otherwise take many seconds."""
    sent, over = [], threading.Event()

    def press():
        while not over.wait(0.05) and not is_under_way():
            pass
        if not over.wait(0.15):
            sent.append(time.monotonic())
            signal.raise_signal(signal.SIGINT)

    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Thread(target=press).start()
    try:
        with pytest.raises(KeyboardInterrupt):
            call()
    finally:
        over.set()
        signal.signal(signal.SIGINT, handler)
    assert time.monotonic() - sent[0] < 2  # generous: a loaded machine must pass too


MANY_X, MANY_Y = np.broadcast_to(X[0], (10**6, 40)), np.ones(10**6)
LONG_CALLS = {
    "mid-epoch": lambda m: m.fit(MANY_X, MANY_Y),
    "partial_fit": lambda m: m.partial_fit(MANY_X, MANY_Y),
    "validation": lambda m: m.set_params(early_stopping=True).fit(
        X[:128], target[:128], X_val=MANY_X, y_val=MANY_Y
    ),
    "lbfgs": lambda m: m.set_params(solver="lbfgs", tol=0, max_iter=10**6).fit(X, target),
}


@posix
@pytest.mark.parametrize("call", LONG_CALLS)
def test_ctrl_c_leaves_a_model_that_predicts_and_trains_on(call):
    model = regressor(hidden_layer_sizes=(512, 512), batch_size=128, shuffle=False)
    interrupt(lambda: LONG_CALLS[call](model), lambda: hasattr(model, "n_iter_"))
    assert model.stop_reason_ == "interrupted"
    assert np.isfinite(model.predict(X[:5])).all()
    model.set_params(solver="adam", early_stopping=False).partial_fit(X[:128], target[:128])
    assert np.isfinite(weights(model)).all()


@posix
def test_ctrl_c_stops_a_prediction():
    model = regressor(hidden_layer_sizes=(512, 512), max_iter=1).fit(X[:16], target[:16])
    expected = model.predict(X[:5])
    interrupt(lambda: model.predict(MANY_X))
    np.testing.assert_array_equal(model.predict(X[:5]), expected)
