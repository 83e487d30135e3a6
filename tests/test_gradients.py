"""The engine's gradients match finite differences of its own outputs."""

import numpy as np
import pytest
from oracle import flatten, make_data, twins, weights_of

from fastmlp import reference

SIZES = [4, 5, 3, 3]
LOSSES = [
    {"loss": "softmax_cross_entropy"},
    {"loss": "softmax_cross_entropy", "label_smoothing": 0.2},
    {"loss": "binary_cross_entropy"},
    {"loss": "binary_cross_entropy", "label_smoothing": 0.2},
    {"loss": "squared_error"},
    {"loss": "poisson"},
    {"loss": "absolute_error"},
    {"loss": "huber", "huber_delta": 0.7},
    {"loss": "quantile", "quantile": 0.8},
]
REGULARISERS = [{"alpha": 0.3}, {"l1_alpha": 0.3}, {"dropout": 0.4, "activation": "prelu"}]
ACTIVATIONS = [{"activation": name} for name in reference.ACTIVATIONS]


def assert_is_gradient(gradients, function, arrays, step=1e-6):
    for gradient, array in zip(gradients, arrays, strict=True):
        slopes = np.empty_like(array)
        for place, value in np.ndenumerate(array):
            array[place] = value + step
            above = function()
            array[place] = value - step
            slopes[place] = (above - function()) / (2 * step)
            array[place] = value
        np.testing.assert_allclose(gradient, slopes, rtol=0, atol=1e-7)


@pytest.mark.parametrize("settings", ACTIVATIONS + LOSSES + REGULARISERS, ids=str)
def test_loss_gradients(settings):
    network, _ = twins(SIZES, **settings)
    X, y = make_data(6, SIZES, network.loss)

    def evaluate():
        return network.loss_and_gradients(X, y, np.linspace(0, 2, 6), seed=3)

    assert_is_gradient(flatten(evaluate()[1]), lambda: evaluate()[0], weights_of(network))


@pytest.mark.parametrize("settings", ACTIVATIONS + REGULARISERS, ids=str)
def test_backward_gives_weight_and_input_gradients(settings):
    network, _ = twins(SIZES, **settings)
    X, upstream = make_data(6, SIZES)
    gradients, by_input = network.backward(X, upstream, seed=3)
    assert_is_gradient(
        [*flatten(gradients), by_input],
        lambda: (network.forward(X, seed=3) * upstream).sum(),
        [*weights_of(network), X],
    )
