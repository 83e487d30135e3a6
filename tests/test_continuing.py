"""partial_fit, warm starts, and changes to a model between calls."""

import copy
import pickle

import joblib
import numpy as np
import pytest
from models import assert_identical, classifier, regressor, task, weights
from sklearn.neural_network import MLPRegressor

from fastmlp import reference

X, labels, target = task()
SCHEDULES = [
    {},
    {"solver": "sgd"},
    {"solver": "sgd", "learning_rate": "invscaling"},
    {"dropout": 0.3, "activation": "prelu", "dtype": "float32"},
]


@pytest.mark.parametrize("settings", SCHEDULES, ids=str)
@pytest.mark.parametrize("method", ["partial_fit", "fit"])
def test_single_epochs_add_up_to_one_fit_through_pickles(settings, method):
    model = regressor(shuffle=False, max_iter=1, warm_start=True, **settings)
    for _ in range(4):
        model = pickle.loads(pickle.dumps(getattr(model, method)(X, target)))
    assert_identical(model, regressor(shuffle=False, max_iter=4, **settings).fit(X, target))


@pytest.mark.parametrize("seed", [lambda: 0, lambda: None, lambda: np.random.RandomState(0)])
def test_the_random_stream_survives_a_memory_mapped_pickle(seed, tmp_path):
    model = regressor(random_state=seed(), dropout=0.2).partial_fit(X, target)
    joblib.dump(model, tmp_path / "model")
    loaded = joblib.load(tmp_path / "model", mmap_mode="r")
    assert_identical(loaded.partial_fit(X, target), model.partial_fit(X, target))


@pytest.mark.parametrize("method", ["partial_fit", "fit"])
def test_each_call_draws_a_new_order(method):
    model = regressor(solver="sgd", momentum=0, max_iter=1, warm_start=True).fit(X, target)
    start, results = copy.deepcopy((model.coefs_, model.intercepts_)), set()
    for _ in range(3):
        model.coefs_, model.intercepts_ = copy.deepcopy(start)
        results.add(weights(getattr(model, method)(X, target)).tobytes())
    assert len(results) == 3


@pytest.mark.parametrize("rate", ["constant", "adaptive", "cosine"])
def test_a_warm_fit_restarts_patience_and_rate(rate):
    settings = {"solver": "sgd", "momentum": 0, "learning_rate": rate, "shuffle": False}
    settings |= {"max_iter": 40, "tol": 0.01, "n_iter_no_change": 2, "learning_rate_init": 0.01}
    model = regressor(warm_start=True, **settings).fit(X, target / 100)
    assert model.stop_reason_ == ("max_iter" if rate == "cosine" else "no_improvement")
    without_history = regressor(warm_start=True, **settings).set_params(max_iter=1)
    without_history.fit(X, target).set_params(max_iter=40)
    without_history.coefs_ = copy.deepcopy(model.coefs_)
    without_history.intercepts_ = copy.deepcopy(model.intercepts_)
    for each in (model, without_history):
        each.fit(X, target + 3)
    np.testing.assert_array_equal(weights(model), weights(without_history))
    assert model.n_iter_ > 4
    assert model.best_loss_ == min(model.loss_curve_[-model.n_iter_ :])


@pytest.mark.parametrize("seed", [0, None])
def test_warm_fits_keep_the_validation_rows(seed):
    seen = set()

    def scoring(model, X, y):
        seen.add(X.tobytes())
        return 0

    model = classifier(early_stopping=True, warm_start=True, scoring=scoring, random_state=seed)
    for _ in range(3):
        model.fit(X, labels > 0)
    model.set_params(random_state=1).fit(X, labels > 0)
    assert len(seen) == 1
    assert len(model.validation_scores_) == 12


@pytest.mark.parametrize("first_solver", ["sgd", "adam", "lbfgs"])
def test_new_parameters_take_effect(first_solver):
    model = regressor(solver=first_solver, shuffle=False).fit(X, target)
    twin = reference.Network(*copy.deepcopy((model.coefs_, model.intercepts_)), alpha=2)
    model.set_params(solver="sgd", momentum=0, learning_rate_init=0.03, alpha=2, batch_size=25)
    twin.train_epoch(X, target, reference.SGD(0.03, 0), 25)
    np.testing.assert_allclose(model.partial_fit(X, target).predict(X), twin.predict(X).ravel())


@pytest.mark.parametrize("method", ["partial_fit", "fit"])
@pytest.mark.parametrize("pickled", [False, True])
def test_a_new_random_state_takes_effect(method, pickled):
    def carry_on(seed):
        model = regressor(warm_start=True).fit(X, target).set_params(random_state=seed)
        model = pickle.loads(pickle.dumps(model)) if pickled else model
        for _ in range(2):
            getattr(model.set_params(**model.get_params()), method)(X, target)
        return model

    assert_identical(carry_on(np.random.RandomState(5)), carry_on(5))
    assert carry_on(5).loss_ != carry_on(0).loss_


def test_a_regressor_assembled_by_hand_predicts_as_in_scikit_learn():
    source, predictions = regressor().fit(X, target), []
    for model in (regressor(), MLPRegressor()):
        for name in ("coefs_", "intercepts_", "n_layers_", "out_activation_"):
            setattr(model, name, getattr(source, name))
        predictions.append(model.predict(X))
    np.testing.assert_allclose(*predictions, strict=True)


def test_early_stopping_switches_on_and_off():
    model = regressor(warm_start=True).fit(X, target)
    model.set_params(early_stopping=True).fit(X, target)
    assert (len(model.validation_scores_), model.best_loss_, model.t_) == (3, None, 3 * (60 + 54))
    model.set_params(early_stopping=False).fit(X, target)
    assert model.validation_scores_ is model.best_validation_score_ is None
    assert model.best_loss_ == min(model.loss_curve_[-3:])
    model.set_params(early_stopping=True).fit(X, target).set_params(solver="lbfgs").fit(X, target)
    assert model.validation_scores_ is model.best_validation_score_ is None


@pytest.mark.parametrize("warm_start", [False, True])
def test_a_batch_may_hold_only_some_classes(warm_start):
    model = classifier(warm_start=warm_start, learning_rate_init=0.01, batch_size="auto")
    for label in [0, 1, 2] * 100:
        model.partial_fit(X[labels == label], labels[labels == label], classes=[2, 1, 0])
    assert model.score(X, labels) > 0.9


@pytest.mark.parametrize("edit", ["in place", "assigned", "as lists", "pruned"])
def test_edits_count_from_the_next_call(edit):
    model = regressor(solver="sgd", momentum=0, shuffle=False).fit(X, target)
    model.predict(X)
    if edit == "in place":
        model.coefs_[0] *= 2
    elif edit == "assigned":
        model.coefs_[1] = np.asfortranarray(-model.coefs_[1], np.float32)
    elif edit == "as lists":
        model.coefs_ = tuple((2 * coef).tolist() for coef in model.coefs_)
    else:
        model.coefs_[:2] = model.coefs_[0][:, :3], model.coefs_[1][:3]
        model.intercepts_[0], model.hidden_layer_sizes = model.intercepts_[0][:3], (3, 5)
    groups = ([np.array(w, float) for w in group] for group in (model.coefs_, model.intercepts_))
    twin = reference.Network(*groups, alpha=model.alpha)
    np.testing.assert_allclose(model.predict(X), twin.predict(X).ravel())
    twin.train_epoch(X, target, reference.SGD(momentum=0), 16)
    np.testing.assert_allclose(model.partial_fit(X, target).predict(X), twin.predict(X).ravel())


def test_a_random_state_on_another_bit_generator_carries_on():
    fits = []
    for _ in range(2):
        random = np.random.RandomState(np.random.PCG64(0))
        model = classifier(max_iter=2, early_stopping=True, warm_start=True, random_state=random)
        fits.append(model.fit(X, labels).fit(X, labels).loss_curve_)
    assert fits[0] == fits[1]
