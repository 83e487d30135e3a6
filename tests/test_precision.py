"""The precision keyword. test_bfloat16.py holds the kernels to a reference."""

import numpy as np
import pytest
from models import assert_identical, regressor, task

import fastmlp
from fastmlp import Network
from fastmlp._engine.kernels import runs_bfloat16

X, _, target = task(400, 400)
WIDE = {"hidden_layer_sizes": (400,), "batch_size": 200, "max_iter": 2}


def assert_rounded(predicted, exact):
    assert predicted.dtype == np.float32
    assert np.abs(predicted - exact).max() < 0.02 * np.abs(exact).max()
    assert np.array_equal(predicted, exact) != runs_bfloat16()


def test_it_implies_float32_and_is_stored(tmp_path):
    model = regressor(precision="bfloat16", **WIDE).fit(X, target)
    model.save(tmp_path / "model.npz")
    loaded = fastmlp.load(tmp_path / "model.npz")
    np.testing.assert_array_equal(loaded.predict(X), model.predict(X))
    exact = regressor(dtype="float32", **WIDE).fit(X, target)
    assert_rounded(model.set_params(precision=None).predict(X), exact.predict(X))


def test_it_can_be_switched_on_for_a_fitted_float32_model():
    model = regressor(dtype="float32", **WIDE).fit(X, target)
    exact = model.predict(X)
    assert_rounded(model.set_params(precision="bfloat16").predict(X), exact)


def test_a_network():
    rounded, exact = (
        Network([400, 400, 1], random_state=0, **setting)
        for setting in ({"precision": "bfloat16"}, {"dtype": "float32"})
    )
    assert_rounded(rounded.predict(X), exact.predict(X))
    assert_rounded(*(each.loss_and_gradients(X, target)[1].coefs[1] for each in (rounded, exact)))


def test_lbfgs_trains_in_float32():
    settings = {"solver": "lbfgs", "dtype": "float32", **WIDE}
    rounded = regressor(precision="bfloat16", **settings).fit(X, target)
    assert_identical(rounded, regressor(**settings).fit(X, target))


def test_float64_and_other_names_are_refused():
    double = regressor().fit(X, target).set_params(precision="bfloat16")
    single = regressor(dtype="float32").fit(X, target).set_params(precision="float16")
    for call in (
        lambda: double.predict(X),
        lambda: double.partial_fit(X, target),
        lambda: single.predict(X),
        lambda: regressor(dtype="float64", precision="bfloat16").fit(X, target),
        lambda: Network([2, 1], dtype="float64", precision="bfloat16"),
    ):
        with pytest.raises(ValueError, match="precision"):
            call()
