"""Recipes written for scikit-learn's MLP work as they do there, or name our way."""

import copy

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import neural_network
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import LabelBinarizer
from tasks import TARGETS, X, estimator, fitted, outputs

import fastmlp

PRIVATE_METHODS = {
    name
    for cls in (neural_network.MLPClassifier, neural_network.MLPRegressor)
    for base in cls.__mro__
    if "neural_network" in base.__module__
    for name, value in vars(base).items()
    if callable(value) and name[0] == "_" and name[1] != "_"
}
OUR_WAYS = r"init=|callbacks|Network|hidden_activations|Override"


@pytest.mark.parametrize("name", sorted(PRIVATE_METHODS))
def test_no_private_hook_is_silently_ignored(name, monkeypatch):
    model, hook = estimator("regression"), {name: lambda *_: None}
    for bases, namespace in [((), hook), ((type("Mixin", (), hook),), {})]:
        with pytest.raises(TypeError, match=f"{name}.*({OUR_WAYS})"):
            type("Mine", (*bases, fastmlp.MLPClassifier), namespace)
    with pytest.raises(AttributeError, match=OUR_WAYS):
        getattr(model, name)
    with pytest.raises(AttributeError, match=OUR_WAYS):
        setattr(model, name, hook[name])
    monkeypatch.setattr(fastmlp.MLPRegressor, name, hook[name], raising=False)
    with pytest.raises(TypeError, match=OUR_WAYS):
        model.fit(X, TARGETS["regression"])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("function", ["identity", "logistic", "tanh", "relu", "softmax", "exp"])
@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "multioutput"])
def test_an_output_set_by_hand_predicts_as_in_scikit_learn_and_refuses_to_train(task, function):
    ours, theirs = fitted(task), fitted(task, neural_network)
    is_usual = ours.out_activation_ == function
    ours.out_activation_ = theirs.out_activation_ = function
    for model in (ours, fastmlp.from_sklearn(theirs), ours.to_sklearn()):
        assert_allclose(outputs(model), outputs(theirs), atol=1e-9, strict=True)
        assert_allclose(model.score(X, TARGETS[task]), theirs.score(X, TARGETS[task]))
        if task != "multioutput":
            assert_array_equal(model.predict(X), theirs.predict(X))
            assert_allclose(model.predict_log_proba(X), theirs.predict_log_proba(X), atol=1e-6)
    for call in (lambda: ours.partial_fit(X, TARGETS[task]), lambda: ours.input_gradient(X, 0)):
        if not is_usual:
            with pytest.raises(ValueError, match=r"Network|poisson"):
                call()


def test_a_changed_layer_count_names_hidden_activations():
    model = fitted("multioutput")
    model.n_layers_ = 3
    for call in (lambda: model.predict(X), lambda: model.partial_fit(X, TARGETS["multioutput"])):
        with pytest.raises(ValueError, match="hidden_activations"):
            call()
    expected = fitted("multioutput").hidden_activations(X)
    del model.coefs_[-1], model.intercepts_[-1]
    model.n_outputs_, model.out_activation_ = 4, "relu"
    assert_allclose(model.predict(X), expected)


@pytest.mark.parametrize("task", ["binary", "multiclass", "multilabel", "multioutput"])
@pytest.mark.parametrize("method", ["fit", "partial_fit"])
@pytest.mark.parametrize(
    "names",
    [
        "",
        "classes_",
        "out_activation_",
        "classes_ n_layers_ n_outputs_ out_activation_ t_ n_iter_ loss_curve_ best_loss_",
    ],
)
def test_a_federated_client_trains_on_from_the_weights_it_is_given(task, method, names):
    settings = {"solver": "sgd", "momentum": 0, "shuffle": False, "warm_start": True}
    server, client = fitted(task, **settings), estimator(task, **settings)
    for name in vars(server).keys() & {"coefs_", "intercepts_", *names.split()}:
        setattr(client, name, copy.deepcopy(getattr(server, name)))
    needs_classes = method == "partial_fit" and task != "multioutput"
    for model in (server, client):
        getattr(model, method)(
            X, TARGETS[task], **{"classes": server.classes_} if needs_classes else {}
        )
    assert_array_equal(outputs(client), outputs(server))


def test_a_classifier_assembled_by_hand():
    source, model = fitted("multiclass"), estimator("multiclass")
    model.coefs_, model.intercepts_ = source.coefs_, source.intercepts_
    with pytest.raises(NotFittedError, match="out_activation_"):
        model.predict(X)
    model.out_activation_ = "logistic"
    with pytest.raises(NotFittedError, match="classes_"):
        model.predict(X)
    model.classes_ = source.classes_.tolist()
    assert_array_equal(model.predict(X), source.predict(X))
    model.classes_, model._label_binarizer = np.arange(3), LabelBinarizer().fit([0, 1, 2])
    assert_array_equal(source.classes_[model.predict(X)], source.predict(X))


@pytest.mark.parametrize("share", [list, lambda arrays: arrays])
def test_warm_lbfgs_leaves_borrowed_arrays_alone(share):
    server = fitted("regression", solver="lbfgs", activation="prelu", warm_start=True)
    client, before = copy.deepcopy(server), server.predict(X)
    for name in ("coefs_", "intercepts_", "slopes_"):
        setattr(client, name, share(getattr(server, name)))
    assert not np.allclose(client.fit(X, -before).predict(X), before)
    assert_array_equal(server.predict(X), before)


@pytest.mark.parametrize("tie", [np.transpose, np.asarray])
def test_tied_weights_predict_but_are_not_silently_untied(tie):
    rows = np.random.default_rng(0).normal(size=(20, 4))
    model = fastmlp.MLPRegressor(hidden_layer_sizes=4).partial_fit(rows, rows)
    model.coefs_[1] = tie(model.coefs_[0])
    hidden = np.maximum(rows @ model.coefs_[0] + model.intercepts_[0], 0)
    np.testing.assert_allclose(model.predict(rows), hidden @ model.coefs_[1] + model.intercepts_[1])
    with pytest.raises(ValueError, match="tied"):
        model.partial_fit(rows, rows)
    assert np.shares_memory(*model.coefs_)


def test_masked_weights_are_refused():
    network = fastmlp.Network([2, 2])
    network.coefs[0] = np.ma.array(network.coefs[0], mask=np.eye(2))
    with pytest.raises(ValueError, match="masked"):
        network.predict([[1, 1]])
