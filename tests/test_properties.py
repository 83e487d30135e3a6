"""Random shapes, layouts and sequences of calls, against the reference."""

import copy
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from models import regressor
from oracle import assert_close, assert_same_pass, flatten, make_data, twins, weights_of
from scipy import sparse

import fastmlp
from fastmlp import reference

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=80)
layouts = st.sampled_from(
    [np.asarray, np.asfortranarray, lambda X: X[::-1].copy()[::-1], np.float32, sparse.csr_array]
)
widths = st.integers(1, 20) | st.sampled_from([31, 33, 64, 65, 129, 300])
row_counts = st.integers(1, 40) | st.sampled_from([127, 257, 1030])


@seeded
@given(
    sizes=st.lists(widths, min_size=2, max_size=4),
    rows=row_counts,
    batch_size=row_counts,
    density=st.sampled_from([0.03, 0.3, 1]),
    layout=layouts,
    activation=st.sampled_from(list(reference.ACTIVATIONS)),
    loss=st.sampled_from(["softmax_cross_entropy", "binary_cross_entropy", "squared_error"]),
    dropout=st.sampled_from([0, 0.3]),
    n_threads=st.integers(1, 4),
    isa=st.sampled_from(["baseline", "avx2", "avx512"]),
    products=st.sampled_from(["auto", "blas", "dense", "sparse"]),
)
def test_shapes_and_layouts(sizes, rows, batch_size, density, layout, isa, products, **settings):
    network, twin = twins(sizes, alpha=0.1, **settings)
    X, y = make_data(rows, sizes, network.loss, density)
    X, weights = layout(X), np.linspace(0.5, 2, rows)
    order = np.random.default_rng(0).permutation(rows)[: 5 * batch_size]
    with fastmlp.config_context(isa=isa, products=products):
        assert_same_pass(network, twin, X, y, weights, seed=1)
        upstream = twin.forward(X)
        (ours, by_input), (theirs, expected) = (n.backward(X, upstream) for n in (network, twin))
        assert_close([*flatten(ours), by_input], [*flatten(theirs), expected], "float64")
        network.train_epoch(X, y, fastmlp.SGD(), batch_size, order, weights, seed=2)
    twin.train_epoch(X, y, reference.SGD(), batch_size, order, weights, seed=2)
    assert_close(weights_of(network), weights_of(twin), "float64")


ACTIONS = ["partial_fit", "warm fit", "pickle", "edit", "assign", "rate", "alpha", "refused"]


@seeded
@given(
    solver=st.sampled_from(["SGD", "Adam"]),
    calls=st.lists(st.tuples(st.sampled_from(ACTIONS), st.integers(1, 30), layouts), max_size=10),
)
@pytest.mark.filterwarnings("ignore:batch_size")
def test_sequences_of_calls(solver, calls):
    X, y = make_data(30, [4, 2])
    model = regressor(solver=solver.lower(), shuffle=False, batch_size=8, max_iter=2)
    model.set_params(warm_start=True).partial_fit(X[:1], y[:1], [0])  # only draws the weights
    twin = reference.Network(*copy.deepcopy((model.coefs_, model.intercepts_)), alpha=model.alpha)
    optimizer = getattr(reference, solver)()
    for action, count, layout in calls:
        if action in ("partial_fit", "warm fit"):
            (model.fit if action == "warm fit" else model.partial_fit)(layout(X[:count]), y[:count])
            for _ in range(2 if action == "warm fit" else 1):
                twin.train_epoch(X[:count], y[:count], optimizer, 8)
        elif action == "pickle":
            model = pickle.loads(pickle.dumps(model))
        elif action == "edit":
            model.coefs_[0][count % 4] = twin.coefs[0][count % 4] = 0.25
        elif action == "assign":
            model.coefs_[1], twin.coefs[1] = np.asfortranarray(-model.coefs_[1]), -twin.coefs[1]
        elif action == "rate":
            model.learning_rate_init = optimizer.learning_rate = count / 1000
        elif action == "alpha":
            model.alpha = twin.alpha = count / 10
        else:
            with pytest.raises(ValueError, match="NaN"):
                model.partial_fit(layout(np.vstack([X[: count - 1], X[:1] * np.nan])), y[:count])
        np.testing.assert_allclose(model.predict(layout(X)), twin.predict(X), rtol=0, atol=1e-10)
