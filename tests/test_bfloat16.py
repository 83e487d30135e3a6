"""Products in bfloat16 against a reference that rounds their operands alike."""

import numpy as np
import pytest
from oracle import make_data
from test_plan import KINDS

import fastmlp
from fastmlp._engine.inference import values
from fastmlp._engine.kernels import runs_bfloat16
from fastmlp._engine.layers import Layers
from fastmlp._engine.rows import Rows
from fastmlp._engine.training import Trainer, backpropagate

needs_bfloat16 = pytest.mark.skipif(not runs_bfloat16(), reason="no fast bfloat16 on this CPU")


def rounded(x):
    """To eight significant bits, with ties to even."""
    fraction, exponent = np.frexp(np.asarray(x, float))
    return np.ldexp(np.rint(fraction * 256), exponent - 8)


def layers_of(network, bfloat16=True):
    return Layers(network.coefs, network.intercepts, [], "relu", network.dtype, True, bfloat16)


@needs_bfloat16
@pytest.mark.parametrize("products", ["auto", "dense", "sparse"], indirect=True)
@pytest.mark.parametrize("axis", range(3), ids=["rows", "inputs", "units"])
def test_all_three_products_at_every_edge(axis, products):
    thin = (16, 17, 31, 33)
    wide = (48, 49, 63, 64, 65, 95, 97, 127, 128, 129, 255, 256, 257, 258, 511, 513, 531)
    for size in thin + wide:
        rows, *sizes = (size if index == axis else (35, 51, 53)[index] for index in range(3))
        network = fastmlp.Network(sizes, dtype="float32", random_state=0)
        network.coefs = [network.coefs[0].copy()]  # no slack to hide an overrun
        X, deltas = (array.astype("float32") for array in make_data(rows, sizes, density=0.3))
        coef, layers = rounded(network.coefs[0]), layers_of(network)
        flat, by_inputs = backpropagate(layers, KINDS, Rows(X), deltas, 0, None, 2)
        for ours, expected in [
            (values(layers, X, 2), rounded(X) @ coef + network.intercepts[0]),
            (flat[: coef.size].reshape(coef.shape), rounded(X).T @ rounded(deltas)),
            (by_inputs, rounded(deltas) @ coef.T),
        ]:
            np.testing.assert_allclose(ours, expected, rtol=0, atol=2e-6 * np.abs(expected).max())


@needs_bfloat16
@pytest.mark.parametrize("units", [*range(17, 290, 16), 16, 256])
def test_skipping_zeros_changes_no_bit(units):
    """Rows run from empty to full, so their non-zeros pair up in every way."""
    rng, rows, features = np.random.default_rng(units), 531, 129
    shares = np.linspace(0, 1, rows)[:, None]
    X, deltas = (
        (rng.normal(size=(rows, n)) * (rng.random((rows, n)) < shares)).astype("float32")
        for n in (features, units)
    )
    network = fastmlp.Network([features, units], dtype="float32", random_state=0)
    results = []
    for products in ("dense", "sparse"):
        with fastmlp.config_context(products=products):
            layers = layers_of(network)
            gradients = backpropagate(layers, KINDS, Rows(X), deltas, 0, None, 1)
            results.append([values(layers, X, 1), *gradients])
    for dense, sparse in zip(*results, strict=True):
        np.testing.assert_array_equal(sparse, dense)
    expected = rounded(X) @ rounded(network.coefs[0]) + network.intercepts[0]
    np.testing.assert_allclose(results[1][0], expected, rtol=0, atol=2e-6 * np.abs(expected).max())


@needs_bfloat16
@pytest.mark.parametrize(
    ("sizes", "batch_size"),
    [([300, 530, 270, 10], 21), ([50, 200, 200, 26], 299), ([90, 600, 600, 3], 600)],
    ids=["slabs", "shards", "wide"],
)
def test_the_same_bits_for_any_thread_count(sizes, batch_size):
    X, y = make_data(2 * batch_size + 3, sizes, density=0.4)
    results = []
    for n_threads, bfloat16 in [(1, False), (1, True), (2, True), (7, True), (64, True)]:
        network = fastmlp.Network(sizes, dtype="float32", alpha=1, random_state=0)
        layers = layers_of(network, bfloat16)
        trainer = Trainer(layers, KINDS, Rows(X), y, None, network, batch_size, 1e9, n_threads)
        results.append(np.append(trainer.epoch(fastmlp.SGD()), values(layers, X, n_threads)))
    exact, first, *others = results
    np.testing.assert_array_equal(others, [first] * 3)
    assert 0 < np.abs(first - exact).max() < 0.02 * np.abs(exact[1:]).max()


@pytest.mark.parametrize(
    ("sizes", "rows", "config"),
    [([99, 99], 99, {"isa": "avx2"}), ([99, 99], 3, {}), ([9, 99, 9], 99, {})],
    ids=["other CPUs", "few rows", "thin layers"],
)
def test_float32_runs_where_bfloat16_would_not_be_faster(sizes, rows, config):
    network, X = fastmlp.Network(sizes, dtype="float32"), make_data(rows, sizes)[0]
    with fastmlp.config_context(**config):
        np.testing.assert_array_equal(values(layers_of(network), X, 1), network.forward(X))
