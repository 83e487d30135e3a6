"""Builds a compiled network and its twin in the NumPy reference, and compares them."""

import numpy as np

from fastmlp import Network, reference

TOLERANCE = {"float32": 2e-5, "float64": 1e-12}


def twins(sizes, dtype="float64", n_threads=None, **settings):
    """The reference always works in float64, from the same starting values."""
    network = Network(sizes, dtype=dtype, random_state=0, n_threads=n_threads, **settings)
    network.coefs = [coef.copy() for coef in network.coefs]  # no slack to hide an overrun
    for slopes in network.slopes:
        slopes += np.linspace(-0.5, 0.5, len(slopes))
    groups = network.coefs, network.intercepts, network.slopes
    copies = [[array.astype(float) for array in group] for group in groups]
    return network, reference.Network(*copies, **settings)


def make_data(n_rows, sizes, loss="squared_error", density=1.0, seed=0):
    """X and y are exact in float32."""
    rng = np.random.default_rng(seed)
    shape = n_rows, sizes[-1]
    X = rng.normal(size=(n_rows, sizes[0])) * (rng.random((n_rows, sizes[0])) < density)
    if loss == "softmax_cross_entropy":
        y = rng.integers(sizes[-1], size=n_rows)
    elif loss == "binary_cross_entropy":
        y = rng.integers(2, size=shape)
    elif loss == "poisson":
        y = rng.poisson(2, size=shape)
    else:
        y = rng.normal(size=shape).astype(np.float32)
    return X.astype(np.float32).astype(float), y


def flatten(groups):
    return [array for group in groups for array in group]


def weights_of(network):
    return flatten([network.coefs, network.intercepts, network.slopes])


def assert_close(actual, expected, dtype):
    """Compares lists of arrays, relative to the largest expected value."""
    scale = max(np.abs(array).max() for array in expected)
    for ours, theirs in zip(actual, expected, strict=True):
        assert np.shape(ours) == np.shape(theirs)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=TOLERANCE[dtype] * scale)


def assert_same_pass(network, twin, X, y, weights=None, seed=None):
    """Outputs, loss and gradients agree."""
    dtype = network.dtype.name
    assert_close([network.predict(X)], [twin.predict(X)], dtype)
    loss, gradients = network.loss_and_gradients(X, y, weights, seed=seed)
    expected_loss, expected = twin.loss_and_gradients(X, y, weights, seed=seed)
    np.testing.assert_allclose(loss, expected_loss, rtol=TOLERANCE[dtype], atol=TOLERANCE[dtype])
    assert_close(flatten(gradients), flatten(expected), dtype)
