"""Models move from and to scikit-learn, and ours can stand under its names."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from tasks import TARGETS, X, estimator, fitted, outputs

import fastmlp

THEIRS = neural_network.MLPClassifier, neural_network.MLPRegressor
SETTINGS = [
    {"activation": "relu"},
    {"activation": "tanh", "solver": "lbfgs"},
    {"activation": "logistic", "solver": "sgd", "early_stopping": True},
    {"activation": "identity", "hidden_layer_sizes": ()},
]


def assert_predicts_the_same(a, b, rows=X, tolerance=1e-12):
    assert_allclose(outputs(a, rows), outputs(b, rows), tolerance, tolerance, strict=True)
    if hasattr(a, "classes_"):
        assert_array_equal(a.predict(rows), b.predict(rows), strict=True)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("task", TARGETS)
def test_from_sklearn(task, settings, tmp_path):
    theirs = fitted(task, neural_network, **settings)
    ours, before = fastmlp.from_sklearn(theirs), outputs(theirs)
    assert type(ours) is type(estimator(task))
    assert theirs.get_params().items() <= ours.get_params().items()
    assert_predicts_the_same(ours, theirs)
    ours.save(tmp_path / "model.npz")
    assert_predicts_the_same(fastmlp.load(tmp_path / "model.npz"), theirs)
    ours.set_params(warm_start=True).fit(X, TARGETS[task])
    assert not np.array_equal(outputs(ours), before)
    assert_array_equal(outputs(theirs), before)


@pytest.mark.parametrize("settings", SETTINGS)
@pytest.mark.parametrize("task", TARGETS)
def test_to_sklearn(task, settings):
    ours = fitted(task, **settings)
    theirs, before = ours.to_sklearn(), outputs(ours)
    assert type(theirs) in THEIRS
    assert theirs.get_params().items() <= ours.get_params().items()
    assert b"fastmlp" not in pickle.dumps(theirs)
    assert_predicts_the_same(theirs, ours)
    assert_predicts_the_same(fastmlp.from_sklearn(theirs), ours)
    theirs.set_params(warm_start=True).fit(X, TARGETS[task])
    assert not np.array_equal(outputs(theirs), before)
    assert_array_equal(outputs(ours), before)


def test_both_sides_train_on_alike_after_a_conversion():
    theirs = fitted("multiclass", shuffle=False).to_sklearn()
    ours = fastmlp.from_sklearn(theirs)
    for model in (ours, theirs, ours, theirs):
        model.partial_fit(X, TARGETS["multiclass"])
    assert_predicts_the_same(ours, theirs, tolerance=1e-9)


def test_float32_and_feature_names_cross():
    frame = pd.DataFrame(X.astype(np.float32), columns=list("abcde"))
    ours = estimator("multiclass").fit(frame, TARGETS["multiclass"])
    theirs = ours.to_sklearn()
    for model in (theirs, fastmlp.from_sklearn(theirs)):
        assert_predicts_the_same(model, ours, frame, 1e-5)
        with pytest.raises(ValueError, match="feature names"):
            model.predict(frame[list("edcba")])


@pytest.mark.parametrize(
    ("task", "setting"),
    [
        ("binary", {"dropout": 0.1}),
        ("binary", {"class_weight": "balanced"}),
        ("regression", {"loss": "huber"}),
        ("regression", {"learning_rate": "cosine"}),
    ],
)
def test_training_settings_that_sklearn_lacks_are_left_out_with_a_warning(task, setting):
    ours = fitted(task, **setting)
    with pytest.warns(UserWarning, match=next(iter(setting))):
        theirs = ours.to_sklearn()
    assert_predicts_the_same(theirs, ours)
    assert clone(theirs).fit(X, TARGETS[task]).n_iter_ == 5


def test_what_cannot_be_converted_is_refused():
    with pytest.raises(ValueError, match="activation='gelu'"):
        fitted("binary", activation="gelu").to_sklearn()
    with pytest.raises(ValueError, match="labels"):
        estimator("binary").fit(X[:20], np.array([2**70, 2**71] * 10)).to_sklearn()
    with pytest.raises(NotFittedError):
        estimator("binary").to_sklearn()
    with pytest.raises(NotFittedError):
        fastmlp.from_sklearn(estimator("binary", neural_network))
    with pytest.raises(TypeError, match="Pipeline"):
        fastmlp.from_sklearn(make_pipeline(fitted("binary", neural_network)))


@pytest.fixture
def patch():
    yield fastmlp.patch_sklearn
    fastmlp.unpatch_sklearn()


def test_patching_twice_is_undone_at_once(patch):
    patch()
    patch()
    from sklearn.neural_network import MLPClassifier, MLPRegressor

    assert (MLPClassifier, MLPRegressor) == (fastmlp.MLPClassifier, fastmlp.MLPRegressor)
    ours = fitted("binary", neural_network)
    data = pickle.dumps(ours)
    fastmlp.unpatch_sklearn()
    assert (neural_network.MLPClassifier, neural_network.MLPRegressor) == THEIRS
    assert type(pickle.loads(data)) is fastmlp.MLPClassifier


@pytest.mark.parametrize("task", ["multiclass", "regression"])
def test_sklearn_models_load_train_pickle_and_convert_while_patched(task, patch):
    theirs = fitted(task, neural_network)
    data = pickle.dumps(theirs)
    patch()
    loaded = pickle.loads(pickle.dumps(pickle.loads(data)))
    assert type(loaded) in THEIRS
    assert_array_equal(outputs(loaded), outputs(theirs))
    assert_array_equal(outputs(clone(loaded).fit(X, TARGETS[task])), outputs(theirs))
    back = fastmlp.from_sklearn(fastmlp.from_sklearn(loaded)).to_sklearn()
    assert type(back) in THEIRS
    assert_predicts_the_same(back, theirs)


def test_a_pickled_subclass_of_sklearns_predicts_once_its_base_is_ours(patch, monkeypatch):
    def define():
        cls = type("Mine", (neural_network.MLPClassifier,), {"__module__": __name__})
        monkeypatch.setitem(globals(), "Mine", cls)
        return cls

    theirs = define()(max_iter=3, random_state=0).fit(X, TARGETS["multiclass"])
    data = pickle.dumps(theirs)
    patch()
    define()
    loaded = pickle.loads(data)
    assert isinstance(loaded, fastmlp.MLPClassifier)
    assert_predicts_the_same(loaded, theirs)


def test_importing_fastmlp_leaves_sklearn_until_it_is_needed(tmp_path):
    script = (
        "import sys, fastmlp; fastmlp.reference.Network; assert 'sklearn' not in sys.modules; "
        "[getattr(fastmlp, name) for name in fastmlp.__all__]; "
        "assert not {'skl2onnx', 'matplotlib'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", script], check=True, cwd=tmp_path)
