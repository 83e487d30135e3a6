"""The engine can be stopped within a step, and declines steps that it could not undo."""

import signal
from copy import deepcopy

import numpy as np
import pytest
from oracle import make_data, weights_of
from scipy import sparse
from test_plan import KINDS, trainer_of

import fastmlp
from fastmlp._engine.layers import Layers
from fastmlp._engine.training import apply_gradient


class Alarm(Exception):
    pass


@pytest.mark.skipif(not hasattr(signal, "setitimer"), reason="needs POSIX timers")
@pytest.mark.parametrize("sizes", [[64, 300, 300, 1], [64, 900, 900, 1]], ids=["shards", "chunks"])
@pytest.mark.parametrize("method", ["loss_and_gradients", "backward"])
def test_signals_are_handled_inside_one_gradient(sizes, method):
    """Three signals at one Python instruction were handled within one call of the engine."""
    network, rows = fastmlp.Network(sizes, n_threads=2), 3_000_000_000 // (sizes[1] ** 2 // 10)
    X = np.broadcast_to(np.ones((1, 64)), (rows, 64))
    y, handled = np.ones((rows, 1)), []

    def handler(_number, frame):
        handled.append((frame.f_code, frame.f_lasti))
        if handled[-3:] == handled[-1:] * 3 and frame.f_code.co_filename != __file__:
            signal.setitimer(signal.ITIMER_REAL, 0)
            raise Alarm

    previous = signal.signal(signal.SIGALRM, handler)
    signal.setitimer(signal.ITIMER_REAL, 0.01, 0.01)
    try:
        with pytest.raises(Alarm):
            getattr(network, method)(X, y)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("name", ["SGD", "Adam"])
@pytest.mark.parametrize("huge", ["input", "target", "dead weight", "rate", "sample weight"])
@pytest.mark.parametrize(("units", "rows"), [(130, 8), (3, 40)], ids=["slabs", "shards"])
def test_a_safe_step_is_whole_or_nothing(units, rows, huge, name, layout, dtype):
    sizes, outcomes = [300, units, 2], set()
    for size in np.geomspace(1, float(np.finfo(dtype).max) / 10, 12):
        network = fastmlp.Network(sizes, dtype=dtype, alpha=0.1, random_state=0)
        optimizer = getattr(fastmlp, name)(0.001 * (size if huge == "rate" else 1))
        (X, y), weights = make_data(rows, sizes), np.ones(rows)
        y = y.astype(dtype)
        X[:, 299] = 1
        X[7, 299] = size if huge == "input" else 1
        y[7, 1] = size if huge == "target" else 1
        network.coefs[0][299, -1] = -size if huge == "dead weight" else 0
        weights *= size if huge == "sample weight" else 1
        before, twin, other = map(deepcopy, (network, network, optimizer))
        loss = trainer_of(network, layout(X), y, weights).safe_step(optimizer)
        taken = loss is not None and np.isfinite(loss)
        if taken:
            assert loss == twin.train_epoch(layout(X), y, other, sample_weight=weights)
        np.testing.assert_equal(weights_of(network), weights_of(twin if taken else before))
        assert optimizer.steps == taken
        assert taken or not np.any(optimizer.moments)
        outcomes.add(taken)
    assert outcomes == {True, False}


@pytest.mark.parametrize("name", ["SGD", "Adam"])
def test_a_gradient_that_might_overflow_is_declined(name):
    network, optimizer = fastmlp.Network([3, 2], dtype="float32"), getattr(fastmlp, name)()
    layers = Layers(network.coefs, network.intercepts, [], "relu", network.dtype, True)
    before, gradient = deepcopy(weights_of(network)), np.ones(8, "float32")
    assert apply_gradient(layers, KINDS, optimizer, 1e30 * gradient, only_if_safe=True) is None
    np.testing.assert_equal(weights_of(network), before)
    assert apply_gradient(layers, KINDS, optimizer, gradient, only_if_safe=True)
    assert (network.coefs[0] < before[0]).all()
