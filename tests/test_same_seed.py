"""The same seed gives scikit-learn's model."""

import itertools

import numpy as np
import pytest
from scipy import sparse
from sklearn import neural_network

import fastmlp

TASKS = ["binary", "multiclass", "multilabel", "regression", "multioutput", "poisson"]
SOLVERS = {
    "adam": {},
    "nesterov": {"solver": "sgd", "learning_rate_init": 0.02},
    "momentum": {"solver": "sgd", "nesterovs_momentum": False},
    "plain": {"solver": "sgd", "momentum": 0},
    "invscaling": {"solver": "sgd", "learning_rate": "invscaling", "learning_rate_init": 0.02},
    "adaptive": {"solver": "sgd", "learning_rate": "adaptive", "tol": 0.1, "n_iter_no_change": 1},
    "impatient": {"tol": 0.03, "n_iter_no_change": 2, "shuffle": False},
    "lbfgs": {"solver": "lbfgs"},
}


def make_task(task, rows=230):
    rng = np.random.default_rng(1)
    X = rng.normal(size=(rows, 9)) * (rng.random((rows, 9)) < 0.6)
    scores = X @ rng.normal(size=(9, 3)) / 3 + rng.normal(size=(rows, 3))
    return X, {
        "binary": np.where(scores[:, 0] > 0.5, "yes", "no"),
        "multiclass": scores.argmax(axis=1) * 5 - 3,
        "multilabel": (scores > 0).astype(int),
        "regression": scores[:, 0],
        "multioutput": scores,
        "poisson": rng.poisson(np.exp(scores[:, 0] / 2)),
    }[task]


def fit_both(task, X, y, weights=None, **parameters):
    name = "MLPClassifier" if task in TASKS[:3] else "MLPRegressor"
    parameters = {"max_iter": 10, "random_state": 0, "alpha": 0.1, "batch_size": 50} | parameters
    if task == "poisson":
        parameters["loss"] = "poisson"
    return [
        getattr(package, name)(**parameters).fit(X, y, sample_weight=weights)
        for package in (fastmlp, neural_network)
    ]


def assert_same_model(ours, theirs, X, tolerance=1e-7):
    def same(a, b):
        np.testing.assert_allclose(a, b, rtol=tolerance, atol=tolerance)

    for a, b in zip(
        ours.coefs_ + ours.intercepts_, theirs.coefs_ + theirs.intercepts_, strict=True
    ):
        same(a, b)
    for name in ("n_iter_", "t_", "n_layers_", "n_outputs_", "out_activation_", "n_features_in_"):
        assert getattr(ours, name) == getattr(theirs, name)
    for name in (
        "loss_",
        "loss_curve_",
        "validation_scores_",
        "best_loss_",
        "best_validation_score_",
    ):
        if getattr(theirs, name, None) is not None:
            same(getattr(ours, name), getattr(theirs, name))
        elif hasattr(theirs, name):
            assert getattr(ours, name) is None
    if hasattr(theirs, "classes_"):
        np.testing.assert_array_equal(ours.classes_, theirs.classes_, strict=True)
        np.testing.assert_array_equal(ours.predict(X), theirs.predict(X), strict=True)
        same(ours.predict_proba(X), theirs.predict_proba(X))
    else:
        same(ours.predict(X), theirs.predict(X))


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("activation", ["identity", "logistic", "tanh", "relu"])
def test_tasks_solvers_and_activations(task, solver, activation):
    X, y = make_task(task)
    settings = {"hidden_layer_sizes": (11, 7), "activation": activation, **SOLVERS[solver]}
    assert_same_model(*fit_both(task, X, y, **settings), X)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("solver", ["adam", "adaptive", "lbfgs"])
def test_weights_sparse_input_and_early_stopping(task, solver):
    X, y = make_task(task)
    for weighted, layout, early_stopping in itertools.product(
        [False, True], [np.asarray, sparse.csr_matrix], [False, True]
    ):
        weights = np.linspace(0.1, 3, len(X)) if weighted else None
        settings = {"hidden_layer_sizes": 12, "early_stopping": early_stopping, **SOLVERS[solver]}
        assert_same_model(*fit_both(task, layout(X), y, weights, **settings), layout(X))


@pytest.mark.parametrize("task", TASKS)
def test_no_hidden_layer(task):
    X, y = make_task(task)
    assert_same_model(*fit_both(task, X, y, hidden_layer_sizes=()), X)


@pytest.mark.parametrize("task", TASKS)
@pytest.mark.parametrize("solver", ["adam", "nesterov"])
def test_float32(task, solver):
    X, y = make_task(task)
    X = X.astype(np.float32)
    ours, theirs = fit_both(task, X, y, max_iter=1, batch_size=len(X), **SOLVERS[solver])
    assert ours.coefs_[0].dtype == np.float32
    assert_same_model(ours, theirs, X, tolerance=1e-5)
    ours, theirs = fit_both(task, X, y, **SOLVERS[solver])
    assert ours.loss_ == pytest.approx(theirs.loss_, rel=1e-3)
    assert ours.score(X, y) == pytest.approx(theirs.score(X, y), abs=0.01)
