"""Every way of splitting a step gives the reference's result, and the same bits on any threads."""

import numpy as np
import pytest
from oracle import assert_close, flatten, make_data, twins, weights_of
from scipy import sparse

import fastmlp
from fastmlp import reference

SPLITS = {  # layer sizes, rows, batch size
    "rows": ([30, 200, 60, 10], 130, 50),
    "slabs of a large batch": ([300, 100, 10], 450, 200),
    "slabs": ([300, 530, 270, 10], 50, 20),
    "four slabs": ([1100, 45, 3], 9, 4),
    "slabs between light layers": ([20, 30, 601, 43], 40, 17),
    "slabs of few inputs": ([33, 520, 3], 20, 9),
    "slabs into one unit": ([16500, 1, 3], 10, 4),
    "one row": ([300, 530, 270, 10], 6, 1),
    "shards": ([16, 100, 26], 403, 200),
    "shards of several chunks": ([16, 200, 200, 26], 610, 300),
    "wide": ([40, 370, 380, 3], 410, 400),
    "chunks in shards": ([8, 16, 3], 5001, 5000),
    "chunks": ([300, 900, 3], 1200, 1100),
    "blas": ([20, 1030, 1024, 3], 260, 256),
}
LOSS = "softmax_cross_entropy"


def train(network, optimizer, split, layout):
    sizes, rows, batch_size = SPLITS[split]
    X, y = make_data(rows, sizes, LOSS, density=0.4)
    order, weights = np.random.default_rng(0).permutation(rows), np.linspace(0.5, 2, rows)
    loss = network.train_epoch(layout(X), y, optimizer, batch_size, order, weights, seed=3)
    return [np.array(loss), network.predict(layout(X)), *weights_of(network)]


@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("split", SPLITS)
@pytest.mark.parametrize("products", ["auto", "blas"], indirect=True)
@pytest.mark.parametrize("settings", [{}, {"activation": "prelu", "dropout": 0.1}], ids=str)
def test_split(split, layout, products, settings):
    results = []
    for n_threads in (1, 2, 3, 7, 64):
        network, twin = twins(SPLITS[split][0], n_threads=n_threads, loss=LOSS, alpha=1, **settings)
        results.append(train(network, fastmlp.SGD(0.01), split, layout))
        np.testing.assert_equal(results[-1], results[0])
    assert_close(results[0], train(twin, reference.SGD(0.01), split, layout), "float64")


@pytest.mark.parametrize("split", SPLITS)
def test_input_gradient(split):
    sizes, _, rows = SPLITS[split]
    X, upstream = make_data(rows, sizes, density=0.4)
    ours, expected = (network.backward(X, upstream.astype(float)) for network in twins(sizes))
    assert_close(flatten(ours[0]), flatten(expected[0]), "float64")
    assert_close([ours[1]], [expected[1]], "float64")


@pytest.mark.parametrize("features", [8, 16, 48])
@pytest.mark.parametrize("units", [1, 2, 3, 9])
@pytest.mark.parametrize("products", ["sparse"], indirect=True)
def test_rows_without_padding_meet_the_last_weights(features, units, products, isa, dtype):
    """The last weights start inside a vector of inputs. AddressSanitizer sees a read past it."""
    network, twin = twins([features, units], dtype)
    X, _ = make_data(2, [features, units], density=0.7)
    assert_close([network.predict(X)], [twin.predict(X)], dtype)
