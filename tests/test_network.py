"""The low-level interface."""

import pickle

import numpy as np
import pytest
from models import run_python
from oracle import assert_close, make_data, twins, weights_of
from scipy import sparse

from fastmlp import SGD, Adam, Network, load, reference

SIZES = [4, 6, 3]
X, y = make_data(20, SIZES)


def test_it_works_without_scikit_learn():
    code = """
import sys, fastmlp
network = fastmlp.Network([2, 3, 1])
network.train_epoch([[0, 1], [1, 0]], [0, 1], fastmlp.Adam())
print(network.predict([[1, 1]]).shape, "sklearn" in sys.modules)"""
    assert run_python(code).strip() == "(1, 1) False"


def test_from_weights_copies_and_keeps_the_dtype(dtype):
    source, _ = twins(SIZES, dtype, activation="prelu")
    expected = source.forward(X)
    copy = Network.from_weights(source.coefs, source.intercepts, source.slopes, activation="prelu")
    for array in weights_of(source):
        array[...] = 0
    np.testing.assert_array_equal(copy.forward(X), expected, strict=True)


@pytest.mark.parametrize(
    ("name", "settings"),
    [("SGD", {"momentum": 0}), ("SGD", {"nesterov": False}), ("SGD", {}), ("Adam", {})],
)
@pytest.mark.parametrize("layout", [np.asarray, sparse.csc_array])
def test_a_loop_of_forward_backward_and_step(name, settings, layout):
    network, twin = twins(SIZES, activation="prelu", dropout=0.2)
    ours = {"SGD": SGD, "Adam": Adam}[name](0.01, weight_decay=0.1, **settings)
    theirs = getattr(reference, name)(0.01, weight_decay=0.1, **settings)
    for seed in range(4):
        upstream = network.forward(layout(X), seed=seed) - y
        gradients, by_input = network.backward(layout(X), upstream, seed=seed)
        expected, expected_by_input = twin.backward(X, twin.forward(X, seed=seed) - y, seed=seed)
        assert_close([by_input], [expected_by_input], "float64")
        network.step(ours, gradients)
        twin.step(theirs, expected)
        network, ours = pickle.loads(pickle.dumps((network, ours)))
    assert_close(weights_of(network), weights_of(twin), "float64")


def test_an_epoch_may_repeat_and_skip_rows():
    network, twin = twins(SIZES)
    order = np.array([3, 3, 19, 0, 7] * 5, np.uint8)
    loss = network.train_epoch(X, y, Adam(), 7, order)
    assert loss == pytest.approx(twin.train_epoch(X, y, reference.Adam(), 7, order), rel=1e-12)
    assert_close(weights_of(network), weights_of(twin), "float64")


@pytest.mark.parametrize(
    ("sizes", "settings", "cause"),
    [
        ([3], {}, "sizes"),
        ([3, 0, 1], {}, "sizes"),
        ([3, 2.5], {}, "sizes"),
        ([3, 2**40], {}, "sizes"),
        ([2**20, 2**20], {}, "limit"),
        *(
            (SIZES, {name: value}, name)
            for name, value in {
                "activation": "sine",
                "loss": "hinge",
                "dtype": "float16",
                "init": "zeros",
                "alpha": np.nan,
                "dropout": 1,
                "label_smoothing": 0.1,
                "quantile": 0,
            }.items()
        ),
    ],
)
def test_bad_settings(sizes, settings, cause):
    with pytest.raises(ValueError, match=cause):
        Network(sizes, **settings)


@pytest.mark.parametrize(
    ("coefs", "intercepts", "cause"),
    [
        ([], [], "at least one layer"),
        ([np.ones(3)], [np.ones(3)], r"coefs\[0\]"),
        ([np.ones((2, 3))], [np.ones(2)], r"intercepts\[0\]"),
        ([np.ones((2, 3)), np.ones((4, 1))], [np.ones(3), np.ones(1)], r"coefs\[1\]"),
        ([[[np.inf]]], [[0]], "infinity"),
    ],
)
def test_bad_weights(coefs, intercepts, cause):
    with pytest.raises(ValueError, match=cause):
        Network.from_weights(coefs, intercepts)


def used_elsewhere():
    optimizer = Adam()
    Network([4, 3]).train_epoch(X, y, optimizer)
    return optimizer


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda n: n.forward(X[0]), "2-D"),
        (lambda n: n.forward(X[:0]), "one row"),
        (lambda n: n.forward(X[:, :3]), "features"),
        (lambda n: n.forward(X + 1j), "real"),
        (lambda n: n.forward(X, seed=-1), "seed"),
        (lambda n: n.hidden_activations(X, 1), "layer"),
        (lambda n: n.backward(X, y[:5]), "shape"),
        (lambda n: n.backward(X, y * np.nan), "output_gradient"),
        (lambda n: n.loss_and_gradients(X, y[:, :2]), "shape"),
        (lambda n: n.loss_and_gradients(X, y, [1, 2]), "sample_weight"),
        (lambda n: n.step(SGD(), (n.coefs[::-1], n.intercepts, [])), "shapes"),
        (lambda n: n.step(SGD(), ([w * np.nan for w in n.coefs], n.intercepts, [])), "NaN"),
        (lambda n: n.train_epoch(np.vstack([X[1:], X[:1] * np.nan]), y, SGD(), 2), "NaN"),
        (lambda n: n.train_epoch(X, y, SGD(), 0), "batch_size"),
        (lambda n: n.train_epoch(X, y, SGD(), 1, [0, 20]), "order"),
        (lambda n: n.train_epoch(X, y, SGD(), seed=2**32), "seed"),
        (lambda n: n.train_epoch(X, y, SGD(-1)), "learning_rate"),
        (lambda n: n.train_epoch(X, y, used_elsewhere()), "another size"),
    ],
)
def test_bad_calls_change_nothing(call, cause):
    network, twin = twins(SIZES)
    with pytest.raises(ValueError, match=cause):
        call(network)
    assert all(map(np.array_equal, weights_of(network), weights_of(twin)))


@pytest.mark.parametrize(
    ("loss", "targets"),
    [("softmax_cross_entropy", [3] * 20), ("binary_cross_entropy", y), ("poisson", y)],
)
def test_targets_outside_the_losss_domain(loss, targets):
    with pytest.raises(ValueError, match=r"\by\b"):
        Network(SIZES, loss=loss).loss_and_gradients(X, targets)


def test_divergence_leaves_finite_weights():
    network, _ = twins(SIZES)
    with pytest.raises(ValueError, match="diverged"):
        network.train_epoch(X * 1e40, y, SGD(1), 2)
    assert np.isfinite(np.concatenate(weights_of(network), None)).all()


def test_gradients_add_up_array_by_array():
    network, _ = twins(SIZES, activation="prelu")
    first, second = (network.loss_and_gradients(X[k::2], y[k::2])[1] for k in (0, 1))
    whole = network.loss_and_gradients(X, y)[1]
    for mean in (
        (first + second) / 2,
        sum([first, second]) * 0.5,
        np.float64(0.5) * (tuple(first) + second),
        first - (first - second) / 2,
    ):
        assert type(mean) is type(whole)
        for ours, expected in zip(mean, whole, strict=True):
            assert_close(ours, expected, "float64")
    with pytest.raises(ValueError, match="shapes"):
        first + Network([4, 3]).loss_and_gradients(X, y)[1]


@pytest.mark.parametrize(
    "call",
    [
        lambda n, o, bad: n.train_epoch(bad, y, o, 2),
        lambda n, o, bad: n.train_epoch(bad, y, o),
        lambda n, o, bad: n.step(o, n.loss_and_gradients(X, y)[1] * 1e30),
    ],
)
def test_divergence_changes_neither_weights_nor_optimizer(call):
    network, optimizer = twins(SIZES, "float32")[0], Adam()
    network.train_epoch(X, y, optimizer, 5)
    before = pickle.dumps((network, optimizer))
    with pytest.raises(ValueError, match="diverged"):
        call(network, optimizer, np.vstack([X[1:], X[:1] * 1e15]))
    assert pickle.dumps((network, optimizer)) == before


def test_results_that_overflow_are_refused():
    network, rows = Network([4, 6, 3], activation="identity", dtype="float32"), X * 0 + 3e38
    network.coefs[0][...] = 1
    for call in (network.predict, network.hidden_activations, lambda r: network.backward(r, y)):
        with pytest.raises(ValueError, match="overflow"):
            call(rows)


def test_a_saved_network_returns_whole_and_without_scikit_learn(dtype, tmp_path):
    network, _ = twins(SIZES, dtype, activation="prelu", loss="quantile", quantile=[0.1, 0.5, 0.9])
    network.note = "mine"
    network.save(path := tmp_path / "network.npz")
    np.testing.assert_equal(vars(load(path)), vars(network))
    code = (
        f"import sys, fastmlp; print(fastmlp.load({str(path)!r}).dtype, 'sklearn' in sys.modules)"
    )
    assert run_python(code).split() == [dtype, "False"]
    network.coefs.pop()
    with pytest.raises(ValueError, match="coefs"):
        network.save(path)
