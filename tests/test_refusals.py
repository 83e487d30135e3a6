"""Bad input gets an error that names the cause, and leaves a fitted model as it was."""

import copy

import numpy as np
import pandas as pd
import pytest
from models import assert_identical, classifier, regressor, task
from scipy import sparse

from fastmlp import MLPClassifier, MLPRegressor, Network

X, labels, target = task()


def malformed(kind, name, place, value):
    matrix = sparse.coo_array(X).asformat(kind)
    getattr(matrix, name)[place] = value
    return matrix


def with_last(array, value):
    changed = array.astype(type(value))
    changed[-1] = value
    return changed


def failing_scorer(model, X, y):
    if model.n_iter_ == 2:
        raise ValueError("the scorer failed")
    return 0


def assert_refused_without_trace(model, y, call, cause, **parameters):
    untouched = copy.deepcopy(model)
    model.set_params(**parameters)
    with pytest.raises(ValueError, match=cause):
        call(model)
    model.set_params(**untouched.get_params())
    assert vars(model).keys() == vars(untouched).keys()
    for name in vars(model):
        if name.endswith("_"):
            np.testing.assert_equal(getattr(model, name), getattr(untouched, name))
    for each in (model, untouched):
        each.partial_fit(X, y).set_params(warm_start=True, early_stopping=True).fit(X, y)
    assert_identical(model, untouched)


BAD_DATA = [
    ((with_last(X, np.nan), labels), "NaN"),
    ((pd.DataFrame(with_last(X, np.nan)).convert_dtypes(), labels), "NaN"),
    ((X[:0], labels[:0]), "0 sample"),
    ((X[:, 0], labels), "2D"),
    ((X + 1j, labels), "Complex"),
    ((X, labels[1:]), "rows"),
    ((X, with_last(labels, np.nan)), "NaN|nan"),
    ((X, np.array([*labels[1:], None])), "missing|None|NaN"),
    ((with_last(X, np.nan), labels, np.zeros(60)), "NaN"),
    ((X, labels, np.ones(5)), "sample_weight"),
    ((X, labels, with_last(labels, np.inf)), "sample_weight"),
    ((malformed("csr", "indices", -1, 4), labels), "malformed"),
]


@pytest.mark.parametrize(("data", "cause"), BAD_DATA)
@pytest.mark.parametrize("make", [classifier, regressor])
@pytest.mark.parametrize(("method", "warm"), [("fit", False), ("fit", True), ("partial_fit", True)])
def test_bad_data(data, cause, make, method, warm):
    model = make(warm_start=warm).fit(X, labels)
    assert_refused_without_trace(model, labels, lambda m: getattr(m, method)(*data), cause)


@pytest.mark.parametrize(
    ("call", "cause", "parameters"),
    [
        (lambda m: m.partial_fit(X[:, :3], labels), "features", {}),
        (lambda m: m.partial_fit(X, labels + 1), "label 3", {}),
        (lambda m: m.partial_fit(X, labels.astype(str)), "label '", {}),
        (lambda m: m.partial_fit(X, labels, classes=[0, 1]), "classes", {}),
        (lambda m: m.partial_fit(X, X > 0), "shape", {}),
        (lambda m: m.fit(X, labels > 0), "classes", {}),
        (lambda m: m.fit(X, target), "continuous", {"warm_start": False}),
        (lambda m: m.fit(X, labels, np.zeros(60)), "zero", {}),
        (lambda m: m.fit(X, labels, np.arange(60) == 0), "zero", {"early_stopping": True}),
    ],
)
def test_data_that_does_not_suit_the_model(call, cause, parameters):
    model = classifier(warm_start=True).fit(X, labels)
    assert_refused_without_trace(model, labels, call, cause, **parameters)


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"hidden_layer_sizes": (7, 6)}, "hidden_layer_sizes"),
        ({"dtype": "float32"}, "dtype"),
        ({"loss": "poisson"}, "poisson"),
        ({"activation": "prelu"}, "prelu"),
        ({"early_stopping": True, "validation_fraction": 0.001}, "validation_fraction"),
        ({"early_stopping": True, "scoring": failing_scorer}, "scorer failed"),
        ({"solver": "sgd", "learning_rate_init": 1e100}, "diverged"),
        ({"warm_start": False, "hidden_layer_sizes": (10**6, 10**6)}, "limit"),
        ({"warm_start": False, "init": lambda *_: np.ones(2)}, "init"),
    ],
)
def test_parameters_that_cannot_be_obeyed(parameters, cause):
    model = regressor(warm_start=True).fit(X, labels)
    assert_refused_without_trace(model, labels, lambda m: m.fit(X, labels), cause, **parameters)


@pytest.mark.parametrize("estimator", [MLPClassifier, MLPRegressor])
@pytest.mark.parametrize("value", ["nonsense", np.nan, -1.5, iter([3])])
def test_every_parameter_is_checked(estimator, value):
    for name in estimator().get_params():
        with pytest.raises(ValueError, match=name):
            estimator(**{name: value}).fit(X, labels)


@pytest.mark.parametrize(
    "matrix",
    [
        *(
            malformed(kind, *damage)
            for kind in ("csr", "csc", "bsr")
            for damage in [
                ("indices", 0, -1),
                ("indices", -1, 10**9),
                ("indptr", 1, 10**9),
                ("indptr", -1, 10**9),
                ("indptr", slice(-2, None), [10**9, 0]),
            ]
        ),
        malformed("coo", "row", 0, 10**9),
        malformed("coo", "col", 0, -1),
        malformed("lil", "rows", 0, [0]),
        malformed("lil", "rows", 0, [0, 1, 2, 10**9]),
    ],
    ids=lambda matrix: matrix.format,
)
def test_malformed_sparse_matrices(matrix):
    for call in (
        lambda: regressor().fit(matrix, target),
        lambda: regressor().fit(X, matrix),
        lambda: regressor().fit(X, target).predict(matrix),
        lambda: Network([4, 1]).loss_and_gradients(matrix, target),
    ):
        with pytest.raises(ValueError, match="malformed"):
            call()


@pytest.mark.parametrize("name", ["coefs_", "intercepts_"])
@pytest.mark.parametrize("layer", [0, 1, 2])
@pytest.mark.parametrize("damage", [lambda w: w[1:], lambda w: w[..., 1:], lambda w: w[None]])
def test_wrongly_shaped_weights(name, layer, damage):
    model = classifier().fit(X, labels)
    getattr(model, name)[layer] = damage(getattr(model, name)[layer])
    for call in (lambda: model.predict(X), lambda: model.partial_fit(X, labels)):
        with pytest.raises(ValueError, match=r"coefs|intercepts"):
            call()


def test_errors_name_classes_as_the_user_does():
    with pytest.raises(ValueError, match="rare"):
        classifier(early_stopping=True).fit(X, ["rare"] + ["common"] * 59)
    with pytest.raises(ValueError, match="one class"):
        classifier().partial_fit(X, labels, classes=[])
