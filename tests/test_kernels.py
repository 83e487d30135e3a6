"""The kernels against the reference, on every instruction set and around every edge."""

import numpy as np
import pytest
from oracle import assert_close, assert_same_pass, flatten, make_data, twins, weights_of
from scipy import sparse

import fastmlp
from fastmlp import reference
from fastmlp._engine.kernels import ACTIVATIONS, LOSSES

VECTOR_EDGES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33]
# Register tiles, one-row tiles, k-blocks, pieces of columns and blocks of C, for all vector widths.
TILE_EDGES = [23, 24, 25, 47, 48, 49, 51, 52, 53, 63, 64, 65, 103, 104, 105, 127, 128, 129]
BLOCK_EDGES = [255, 256, 257, 511, 512, 513]
OPTIMIZERS = [
    ("SGD", {"momentum": 0}),
    ("SGD", {"nesterov": False}),
    ("SGD", {"weight_decay": 0.5}),
    ("Adam", {"epsilon": 1e-3}),
    ("Adam", {"epsilon": 1e-3, "beta_2": 0.9, "weight_decay": 0.5}),
]


@pytest.mark.usefixtures("isa", "products")
@pytest.mark.parametrize("axis", ["inputs", "units", "outputs", "rows"])
def test_products_at_every_edge(axis, dtype):
    for size in VECTOR_EDGES + TILE_EDGES + BLOCK_EDGES:
        shape = {"inputs": 19, "units": 21, "outputs": 5, "rows": 13} | {axis: size}
        rows, *sizes = (shape[name] for name in ("rows", "inputs", "units", "outputs"))
        network, twin = twins(sizes, dtype, alpha=0.1)
        assert_same_pass(network, twin, *make_data(rows, sizes, density=0.5))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 5, 40])
@pytest.mark.parametrize("density", [0, 0.05, 0.3, 0.6, 0.9, 1])
def test_both_sides_of_the_density_and_few_rows_thresholds(rows, density, dtype):
    sizes = [150, 100, 70, 1]
    assert_same_pass(*twins(sizes, dtype), *make_data(rows, sizes, density=density))


@pytest.mark.usefixtures("isa")
def test_csr_at_every_edge(dtype):
    for units in VECTOR_EDGES + TILE_EDGES + BLOCK_EDGES:
        sizes = [40, units, 3]
        X, y = make_data(21, sizes, density=0.2)
        assert_same_pass(*twins(sizes, dtype), sparse.csr_array(X), y)


@pytest.mark.usefixtures("isa")
def test_skipping_zeros_changes_no_bit(dtype):
    sizes = [150, 100, 70, 9]
    X, y = make_data(50, sizes, density=0.3)
    network, _ = twins(sizes, dtype)
    results = []
    for products in ("dense", "sparse"):
        with fastmlp.config_context(products=products):
            results.append(flatten(network.loss_and_gradients(X, y)[1]))
    np.testing.assert_equal(*results)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("dropout", [0, 0.3])
def test_activations(activation, dropout, dtype):
    for units in VECTOR_EDGES:
        sizes = [6, units, 11, 2]
        network, twin = twins(sizes, dtype, activation=activation, dropout=dropout)
        X, y = make_data(9, sizes)
        assert_same_pass(network, twin, 3 * X, y, seed=7)
        assert_close([network.forward(X, seed=7)], [twin.forward(X, seed=7)], dtype)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("activation", sorted(set(ACTIVATIONS) - {"prelu"}))
def test_activations_are_accurate_over_the_whole_range(activation, dtype):
    magnitudes = np.concatenate([np.geomspace(1e-20, 1e15, 500), np.linspace(0, 30, 1000)])
    z = np.concatenate([magnitudes, -magnitudes]).astype(dtype)[:, None]
    network = fastmlp.Network.from_weights(
        [[[1]], [[1]]], [[0], [0]], activation=activation, dtype=dtype
    )
    expected, _ = reference.ACTIVATIONS[activation](z.astype(float), None)
    limits = np.finfo(dtype)
    # GELU's tail is exp(-z^2 / 2), which magnifies the rounding of z^2.
    ulps = 4 + (np.minimum(z, 0).clip(-40) ** 2 if activation == "gelu" else 0)
    error = np.abs(network.hidden_activations(z) - expected)
    assert (error <= ulps * limits.eps * np.abs(expected) + 1e3 * limits.tiny).all()


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("loss", LOSSES)
def test_losses(loss, dtype):
    settings = {"quantile": 0.8, "huber_delta": 0.7}
    for index, outputs in enumerate(VECTOR_EDGES):
        sizes, rows = [5, 6, outputs], (1, 63, 64, 65, 150)[index % 5]
        smoothing = 0.2 * (index % 2) * loss.endswith("cross_entropy")
        network, twin = twins(
            sizes, dtype, loss=loss, alpha=0.1, label_smoothing=smoothing, **settings
        )
        assert_same_pass(network, twin, *make_data(rows, sizes, loss), np.linspace(0.5, 2, rows))


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_optimizers(name, settings, dtype):
    for units in [*VECTOR_EDGES, 129, 257, 261, 513]:
        sizes = [3, units, 2]
        X, y = make_data(12, sizes)
        network, twin = twins(sizes, dtype, activation="prelu", alpha=0.1, l1_alpha=0.01)
        loss = network.train_epoch(X, y, getattr(fastmlp, name)(0.01, **settings), batch_size=4)
        expected = twin.train_epoch(X, y, getattr(reference, name)(0.01, **settings), batch_size=4)
        assert_close([loss], [expected], dtype)
        assert_close(weights_of(network), weights_of(twin), dtype)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("epsilon", [1e-30, 1e-8, 1e3])
def test_adam_is_accurate_over_the_whole_range(epsilon, dtype):
    magnitudes = np.geomspace(1e-15, 1e15, 2000)
    gradient = np.concatenate([magnitudes, [0], -magnitudes]).astype(dtype)
    zeros = np.zeros_like(gradient)
    network = fastmlp.Network.from_weights([zeros[None]], [zeros], dtype=dtype)
    adam = fastmlp.Adam(1, beta_1=0, beta_2=0.75, epsilon=epsilon)
    network.step(adam, fastmlp.Gradients([zeros[None]], [gradient], []))
    half = gradient.astype(np.longdouble) / 2
    expected = -half / (np.abs(half) + epsilon)
    np.testing.assert_allclose(network.intercepts[0], expected, rtol=3 * np.finfo(dtype).eps)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("layout", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
def test_both_sides_of_the_fused_update_thresholds(name, settings, layout, dtype):
    widths = [(units, 3, 0.7) for units in (15, 16, 17, 31, 32, 33, *TILE_EDGES[9:], 513)]
    terms = [(rows, 1) for rows in range(1, 20)] + [(rows, 0.05) for rows in (25, 26, 50, 51, 300)]
    for units, rows, density in widths + [(400, *pair) for pair in terms]:
        sizes = [9, units, 1]
        X, y = make_data(2 * rows, sizes, density=density)
        network, twin = twins(sizes, dtype, alpha=0.1)
        loss = network.train_epoch(layout(X), y, getattr(fastmlp, name)(0.001, **settings), rows)
        expected = twin.train_epoch(X, y, getattr(reference, name)(0.001, **settings), rows)
        assert_close([loss], [expected], dtype)
        assert_close(weights_of(network), weights_of(twin), dtype)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize(("name", "settings"), OPTIMIZERS)
@pytest.mark.parametrize("weight", [1e-20, 1e14, 1e15, 1e35])
def test_the_scale_of_sample_weights_does_not_matter(name, settings, weight, dtype):
    sizes = [5, 130, 1]
    X, y = make_data(8, sizes)
    network, twin = twins(sizes, dtype, alpha=0)
    network.train_epoch(X, y, getattr(fastmlp, name)(0.001, **settings), 2, None, [weight] * 8)
    twin.train_epoch(X, y, getattr(reference, name)(0.001, **settings), 2)
    assert_close(weights_of(network), weights_of(twin), dtype)


@pytest.mark.usefixtures("isa")
def test_a_fused_update_takes_any_number_of_duplicate_indices(dtype):
    """A column then has more terms than the batch has rows."""
    X = sparse.csr_array(
        (np.full(380, 2.0**-9), np.zeros(380, int), [0, 380, *[380] * 39]), (40, 300)
    )
    network, twin = twins([300, 130, 1], dtype)
    network.train_epoch(X, np.ones((40, 1)), fastmlp.SGD(0.1), 40)
    twin.train_epoch(X.toarray(), np.ones((40, 1)), reference.SGD(0.1), 40)
    assert_close(weights_of(network), weights_of(twin), dtype)


@pytest.mark.usefixtures("isa")
@pytest.mark.parametrize("name", ["SGD", "Adam"])
@pytest.mark.parametrize("units", [1, 20, 150])
def test_an_overflowing_step_stores_nothing_that_is_not_finite(name, units, dtype):
    huge = float(np.finfo(dtype).max) ** 0.3
    for unit in range(units):
        network = fastmlp.Network.from_weights(
            [np.zeros((2, units))], [np.zeros(units)], dtype=dtype
        )
        with pytest.raises(ValueError, match="diverged"):
            network.train_epoch(
                [[huge**2.5, 1]], np.eye(units)[[unit]] * huge, getattr(fastmlp, name)(), 1
            )
        assert np.isfinite(network.coefs[0]).all()


@pytest.mark.usefixtures("isa")
def test_every_float16_converts_exactly(dtype):
    X = np.arange(2**16, dtype=np.uint16).view(np.float16)
    X = X[np.isfinite(X)][:, None]
    identity = fastmlp.Network.from_weights([[[1]]], [[0]], dtype=dtype)
    np.testing.assert_array_equal(identity.forward(X), X.astype(dtype))


def test_batches_without_weight_do_not_lower_the_mean_loss():
    (X, y), (network, twin) = make_data(12, [3, 1]), twins([3, 1])
    expected = np.mean((network.forward(X[4:8]) - y[4:8]) ** 2) / 2
    weights = np.repeat([0, 1, 0], 4)
    ours = network.train_epoch(X, y, fastmlp.SGD(), 4, None, weights)
    assert [ours, twin.train_epoch(X, y, reference.SGD(), 4, None, weights)] == pytest.approx(
        [expected] * 2
    )


@pytest.mark.parametrize("intercept", [-0.0, 1e-40])
def test_a_row_of_zeros_gets_the_same_bits_whether_or_not_they_are_skipped(intercept):
    network = fastmlp.Network([40, 40], dtype="float32", random_state=0)
    network.intercepts[0][:] = intercept
    results = set()
    for products in ("dense", "sparse"):
        with fastmlp.config_context(products=products):
            results.add(network.forward(np.zeros((8, 40))).tobytes())
    assert len(results) == 1


@pytest.mark.parametrize("precision", [None, "bfloat16"])
@pytest.mark.parametrize("rows", [100, 333, 1300])
@pytest.mark.parametrize("sizes", [[129, 517], [530, 97], [300, 3], [67, 19]], ids=str)
def test_a_gradient_has_the_same_bits_when_the_deltas_zeros_are_skipped(sizes, rows, precision):
    """Dense inputs with sparse or few deltas are multiplied the other way round."""
    rng = np.random.default_rng(0)
    X, deltas = (rng.normal(size=(rows, size)).astype("float32") for size in sizes)
    deltas *= rng.random(deltas.shape) < 0.15
    network = fastmlp.Network(sizes, dtype="float32", precision=precision, random_state=0)
    gradient = network.backward(X, deltas)[0].coefs[0]
    with fastmlp.config_context(products="dense"):
        np.testing.assert_array_equal(gradient, network.backward(X, deltas)[0].coefs[0])
    exact = X.astype(float).T @ deltas
    assert np.abs(gradient - exact).max() < (1e-2 if precision else 1e-5) * np.abs(exact).max()
