"""What earlier releases stored opens whole, predicts the same and trains on."""

import json

import pytest
import sklearn
import stored
from numpy.testing import assert_allclose
from sklearn.base import clone

import fastmlp

EXPECTED = json.loads((stored.FIXTURES / "0.1.0" / "expected.json").read_text())
EXPECTED_2 = json.loads((stored.FIXTURES / "version_2" / "expected.json").read_text())
beside_its_scikit_learn = pytest.mark.skipif(
    not sklearn.__version__.startswith("1.9."), reason="holds objects of scikit-learn 1.9"
)


@pytest.mark.parametrize(
    ("name", "tolerance"),
    [
        ("regressor", 1e-5),
        ("lbfgs", 1e-9),
        pytest.param("pipeline", 1e-9, marks=beside_its_scikit_learn),
    ],
)
def test_pickled_estimators(name, tolerance):
    results = stored.estimator_results(stored.unpickle(f"0.1.0/{name}"))
    assert_allclose(results, EXPECTED[name], tolerance, tolerance)


@pytest.mark.parametrize(("name", "tolerance"), [("quantiles", 1e-9), ("precision", 1e-5)])
def test_estimators_of_version_2(name, tolerance):
    saved = fastmlp.load(stored.FIXTURES / "version_2" / f"{name}.npz")
    for model in (saved, stored.unpickle(f"version_2/{name}")):
        assert model.precision == ("bfloat16" if name == "precision" else None)
        assert_allclose(stored.estimator_results(model), EXPECTED_2[name], tolerance, tolerance)


def test_a_network_of_version_2():
    saved = fastmlp.load(stored.FIXTURES / "version_2" / "network.npz")
    for network in (saved, stored.unpickle("version_2/network")[0]):
        results = stored.network_results(network, *stored.unpickle("version_2/network")[1:])
        assert_allclose(results, EXPECTED_2["network"], 1e-9, 1e-9)


def test_a_saved_regressor():
    results = stored.estimator_results(fastmlp.load(stored.FIXTURES / "0.1.0" / "regressor.npz"))
    assert_allclose(results, EXPECTED["regressor"], 1e-5, 1e-5)


@pytest.mark.parametrize(("name", "tolerance"), [("network_adam", 1e-9), ("network_sgd", 1e-5)])
def test_networks_with_their_optimizers(name, tolerance):
    network, optimizer, gradients = stored.unpickle(f"0.1.0/{name}")
    assert (type(network), type(gradients)) == (fastmlp.Network, fastmlp.Gradients)
    results = stored.network_results(network, optimizer, gradients)
    assert_allclose(results, EXPECTED[name], tolerance, tolerance)


@beside_its_scikit_learn
@pytest.mark.parametrize("name", ["tabular_classifier", "tabular_regressor"])
def test_tabular_estimators(name):
    model = stored.unpickle(f"0.1.0/{name}")
    assert_allclose(stored.predictions(model, stored.new_table()), EXPECTED[name], 1e-5, 1e-5)
    X, labels, target = stored.table(60)
    y = labels if name == "tabular_classifier" else target
    anew = clone(model).fit(X, y)
    assert_allclose(stored.predictions(model.fit(X, y), X), stored.predictions(anew, X))


@pytest.mark.parametrize("name", ["tabular_classifier", "tabular_regressor"])
def test_tabular_estimators_of_version_2(name):
    expected = json.loads((stored.FIXTURES / "version_2" / "tabular.json").read_text())[name]
    saved = fastmlp.load(stored.FIXTURES / "version_2" / f"{name}.npz")
    for model in (saved, stored.unpickle(f"version_2/{name}")):
        assert [model.column_kinds_[key] for key in ("price", "due", "note")] == [
            "number",
            "date",
            "text",
        ]
        assert_allclose(stored.ensemble_results(model), expected, 1e-5, 1e-5)
