"""The engine reads columns in place, and finds the zeros that standardising hides."""

import numpy as np
import pytest
from oracle import assert_close, assert_same_pass, make_data, twins, weights_of

import fastmlp
from fastmlp import reference
from fastmlp._engine.inference import values
from fastmlp._engine.layers import Layers
from fastmlp._engine.rows import SOURCE_DTYPES


def logits(network, X):
    layers = Layers(network.coefs, network.intercepts, [], "relu", network.dtype, False)
    return values(layers, X, 2)


def standardised(rows, sizes):
    X, y = make_data(rows, sizes, density=0.08)
    X[:, 0], X[:, 1] = np.arange(rows), 0  # a dense column and a constant one
    X = (X - X.mean(axis=0)) / np.maximum(X.std(axis=0), 1e-9)
    return X.astype(np.float32).astype(float), y


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("rows", [1, 2, 15, 17, 255, 257, 700])
def test_columns_of_any_dtypes_give_the_bits_of_rows(rows, dtype):
    for features in (1, 2, 7, 16, 33):
        network = fastmlp.Network([features, 9, 2], dtype=dtype)
        X = np.random.default_rng(0).integers(100, size=(rows, features))
        columns = tuple(x.astype(SOURCE_DTYPES[i % 12], order="C") for i, x in enumerate(X.T))
        X = np.column_stack(columns).astype(float)
        for held in columns, np.asfortranarray(X), np.asfortranarray(np.vstack([X, X]))[:rows]:
            np.testing.assert_array_equal(logits(network, held), logits(network, X))


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ((np.ones(3), np.array([1, 1, np.nan])), "NaN"),
        ((np.ones(3), np.ones(2)), "equally long"),
        ((np.ones(3), np.ones((3, 1))), "1-D"),
        ((np.ones(3), np.ones(6)[::2]), "contiguous"),
        ((np.ones(3), np.ones(3, object)), "type object"),
        ((np.ones(3), [1, 1, 1]), "list"),
        ((), "at least one"),
    ],
)
def test_bad_columns_are_refused(columns, cause):
    with pytest.raises((TypeError, ValueError), match=cause):
        logits(fastmlp.Network([2, 1]), columns)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(
    ("sizes", "batch_size"),
    [([70, 130, 3], 100), ([530, 140, 3], 50), ([40, 130, 2], 600), ([300, 900, 3], 1100)],
    ids=["rows", "slabs", "shards", "chunks"],
)
def test_standardised_data_agrees_with_the_reference(sizes, batch_size, dtype):
    X, y = standardised(batch_size + 99, sizes)
    assert_same_pass(*twins(sizes, dtype, activation="tanh"), X, y)
    results = []
    for n_threads in (1, 2, 9):
        network, twin = twins(sizes, dtype, n_threads, alpha=1)
        network.train_epoch(X, y, fastmlp.SGD(), batch_size)
        results.append([network.predict(X), *weights_of(network)])
        np.testing.assert_equal(results[-1], results[0])
    twin.train_epoch(X, y, reference.SGD(), batch_size)
    assert_close(results[0], [twin.predict(X), *weights_of(twin)], dtype)
    np.testing.assert_array_equal(logits(network, np.asfortranarray(X)), results[0][0])


@pytest.mark.skipif(fastmlp.get_config()["isa"] == "baseline", reason="BLAS is faster there")
def test_a_base_is_taken_out_only_where_it_is_small():
    """Taking it out changes the last bits, and of a huge one it would change far more."""
    network, X = fastmlp.Network([200, 130], dtype="float32"), standardised(300, [200, 130])[0]
    for rows, taken_out in (X, True), (np.where(X > 1, 1e-3, 1e6), False):
        with fastmlp.config_context(products="dense"):
            plain = network.forward(rows)
        assert (network.forward(rows) != plain).any() == taken_out
