"""The estimators fit wherever scikit-learn's do."""

import inspect
import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from models import assert_identical, classifier, regressor, task
from sklearn import neural_network
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale

import fastmlp

X, labels, target = task()


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_signatures_extend_scikit_learns_by_keywords_only(name):
    ours, theirs = getattr(fastmlp, name), getattr(neural_network, name)
    for method in {"__init__", *(method for method in dir(theirs) if method[0] != "_")}:
        given, expected = (
            [p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()]
            for function in (getattr(ours(), method), getattr(theirs(), method))
        )
        assert [p for p in given if p in expected] == expected, method
        assert all(p.kind is p.KEYWORD_ONLY for p in given if p not in expected), method


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
@pytest.mark.parametrize("settings", [{}, {"solver": "lbfgs"}, {"early_stopping": True}], ids=str)
def test_every_fitted_attribute_is_there(name, settings):
    ours, theirs = (
        getattr(package, name)(max_iter=2, **settings).fit(X, labels)
        for package in (fastmlp, neural_network)
    )
    assert {key for key in vars(theirs) if key[0] != "_"} <= set(dir(ours))
    assert hasattr(ours, "partial_fit") == (ours.solver != "lbfgs")


def test_clone_and_pickle():
    model = classifier(activation="prelu", dropout=0.1, dtype="float32").fit(X, labels)
    assert not hasattr(clone(model), "coefs_")
    assert_identical(clone(model).fit(X, labels), model)
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_array_equal(loaded.predict_proba(X), model.predict_proba(X), strict=True)


def test_a_search_over_a_pipeline_scores_as_with_scikit_learn():
    ours, theirs = (
        GridSearchCV(
            make_pipeline(StandardScaler(), package.MLPRegressor(max_iter=3, random_state=0)),
            {"mlpregressor__alpha": [0, 10], "mlpregressor__solver": ["adam", "lbfgs"]},
            cv=2,
        )
        .fit(X, target)
        .cv_results_["mean_test_score"]
        for package in (fastmlp, neural_network)
    )
    np.testing.assert_allclose(ours, theirs, rtol=1e-7)


def test_metadata_routing():
    row_weights = np.linspace(0, 2, len(X))
    with sklearn.config_context(enable_metadata_routing=True):
        scaler = StandardScaler().set_fit_request(sample_weight=False)
        pipeline = make_pipeline(scaler, regressor().set_fit_request(sample_weight=True))
        pipeline.fit(X, target, sample_weight=row_weights)
    expected = regressor().fit(scale(X), target, row_weights)
    np.testing.assert_allclose(pipeline.predict(X), expected.predict(scale(X)))


def test_feature_names_are_checked():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = regressor().fit(frame, target)
    with pytest.raises(ValueError, match="feature names"):
        model.predict(frame[list("dcba")])
    with pytest.warns(UserWarning, match="feature names"):
        model.predict(X)
    assert not hasattr(model.fit(X, target), "feature_names_in_")


def test_a_model_keeps_its_dtype(dtype):
    for model in (regressor(dtype=dtype).fit(X, target), regressor().fit(X.astype(dtype), target)):
        for later in ("float32", "float64", "int8"):
            assert model.partial_fit(X.astype(later), target).predict(X).dtype == dtype
            assert model.coefs_[0].dtype == dtype


@pytest.mark.parametrize(
    ("settings", "reason"),
    [({}, "max_iter"), ({"solver": "lbfgs", "max_fun": 2, "max_iter": 50}, "max_fun")],
)
def test_running_out_warns(settings, reason):
    with pytest.warns(ConvergenceWarning, match=reason):
        assert regressor(**settings).fit(X, target).stop_reason_ == reason


@pytest.mark.parametrize("patience", [1, 4, np.inf])
def test_patience(patience):
    model = regressor(tol=1e9, n_iter_no_change=patience, max_iter=20).fit(X, target)
    assert model.n_iter_ == min(patience + 2, 20)
    assert model.stop_reason_ == ("max_iter" if patience == np.inf else "no_improvement")
