"""Divergence, saturation and other edges of floating point."""

import pickle

import numpy as np
import pytest
from models import assert_identical, classifier, regressor, task, weights
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning

X, labels, target = task()
TARGETS = {"binary": labels > 0, "multiclass": labels, "multilabel": X[:, :3] > 0}
pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("solver", ["sgd", "adam", "lbfgs"])
@pytest.mark.parametrize("early_stopping", [False, True])
def test_divergence_in_the_first_epoch_gives_no_model(solver, early_stopping, dtype):
    model = regressor(solver=solver, early_stopping=early_stopping, dtype=dtype)
    with pytest.raises(ValueError, match=r"Scale the data.*learning rate"):
        model.fit(X * float(np.finfo(dtype).max) ** 0.75, target)
    assert not hasattr(model, "coefs_")


def test_later_divergence_stops_in_that_epoch(dtype, capsys):
    settings = {"solver": "sgd", "learning_rate_init": 3, "activation": "identity", "dtype": dtype}
    settings |= {"batch_size": 54, "max_iter": 50, "n_iter_no_change": 50}
    with pytest.raises(ValueError, match="diverged"):
        regressor(verbose=True, **settings).fit(X, target)
    lines = capsys.readouterr().out.splitlines()
    assert ["nan" in line for line in lines] == [False] * (len(lines) - 1) + [True]

    with pytest.warns(ConvergenceWarning, match="diverged"):
        model = regressor(early_stopping=True, **settings).fit(X, target)
    assert model.stop_reason_ == "diverged"
    assert np.isnan(model.validation_scores_[-1])
    best = regressor(early_stopping=True, **settings | {"max_iter": model.best_iteration_})
    np.testing.assert_array_equal(weights(model), weights(best.fit(X, target)))


@pytest.mark.parametrize("rows", [10, 60])
def test_a_diverging_partial_fit_keeps_the_weights(rows):
    model = regressor(batch_size=10).fit(X, target)
    before = weights(model)
    with pytest.raises(ValueError, match="diverged"):
        model.partial_fit(np.vstack([X[1:rows], X[:1] * 1e200]), target[:rows])
    np.testing.assert_array_equal(weights(model), before)
    assert np.isfinite(model.partial_fit(X, target).loss_curve_).all()


@pytest.mark.parametrize("kind", TARGETS)
def test_saturated_outputs(kind, dtype):
    model = classifier(dtype=dtype).fit(X, TARGETS[kind])
    np.testing.assert_array_equal(model.predict_log_proba(X), np.log(model.predict_proba(X)))
    model.coefs_[-1] *= 1e5
    model.intercepts_[-1] -= 1e3
    probabilities, logs = model.predict_proba(X), model.predict_log_proba(X)
    assert (probabilities == 0).any()
    assert np.isfinite(logs).all()
    np.testing.assert_allclose(np.exp(logs), probabilities, atol=1e-6)
    assert 100 < model.partial_fit(X, TARGETS[kind]).loss_ < np.inf


def test_batches_without_weight_are_skipped():
    model = regressor(shuffle=False).fit(X, target, np.arange(60) >= 32)
    expected = weights(regressor(shuffle=False).fit(X[32:], target[32:]))
    np.testing.assert_array_equal(weights(model), expected)
    np.testing.assert_array_equal(weights(model.partial_fit(X, target, np.zeros(60))), expected)


def test_a_single_class_has_one_column():
    model = classifier().fit(X, ["only"] * 60)
    assert model.predict_proba(X).tolist() == [[1]] * 60
    assert model.predict_log_proba(X).tolist() == [[0]] * 60
    assert model.predict(X).tolist() == ["only"] * 60


def test_lbfgs_keeps_float32_and_reports(capsys):
    model = regressor(solver="lbfgs", max_iter=6).fit(X.astype(np.float32), target)
    assert weights(model).dtype == np.float32
    assert len(model.loss_curve_) == 6
    assert (np.diff(model.loss_curve_) < 0).all()
    assert not capsys.readouterr().out
    model.set_params(verbose=True).fit(X, target)
    assert len(capsys.readouterr().out.splitlines()) == 6


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 1e39])
@pytest.mark.parametrize("layout", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_values_that_are_not_finite_are_refused_on_every_path(value, layout):
    bad = X.copy()
    bad[-1, -1] = value
    bad, row = layout(bad), layout(bad[-1:])
    model = classifier(dtype="float32").fit(X, labels)
    watched = classifier(dtype="float32", early_stopping=True)
    methods = "predict predict_proba predict_log_proba hidden_activations input_gradient"
    for call in (
        *(lambda name=name: getattr(model, name)(row) for name in methods.split()),
        lambda: model.predict(bad),
        lambda: model.partial_fit(row, labels[:1]),
        lambda: model.fit(bad, labels, np.arange(60) < 30),
        lambda: classifier(dtype="float32", solver="lbfgs").fit(bad, labels),
        lambda: watched.fit(bad, labels),
        lambda: watched.fit(X, labels, X_val=bad, y_val=labels),
    ):
        with pytest.raises(ValueError, match="NaN, infinity or a value too large for float32"):
            call()


@pytest.mark.parametrize("rows", [10, 60])
@pytest.mark.parametrize("size", [1e15, 1e30], ids=["the update", "the loss"])
@pytest.mark.parametrize(
    "settings", [{}, {"random_state": None}, {"dropout": 0.1}, {"solver": "sgd"}], ids=str
)
def test_a_diverging_partial_fit_changes_nothing_at_all(rows, size, settings):
    model = regressor(batch_size=10, dtype="float32", activation="identity", **settings)
    model.fit(X, target).set_params(learning_rate_init=1e15 if model.solver == "sgd" else 0.001)
    before = pickle.dumps(model)
    with pytest.raises(ValueError, match="diverged"):
        model.partial_fit(np.vstack([X[1:rows], X[:1] * size]), target[:rows])
    assert pickle.dumps(model) == before


@pytest.mark.parametrize("settings", [{}, {"solver": "sgd", "learning_rate": "adaptive"}], ids=str)
def test_a_partial_fit_without_weight_records_no_loss(settings):
    model, twin = (regressor(**settings).partial_fit(X, target) for _ in range(2))
    model.partial_fit(X, target, np.zeros(60)).partial_fit(X, np.ma.masked_all(60))
    assert (model.best_loss_, model.loss_) == (twin.best_loss_, twin.loss_)
    assert_identical(model.partial_fit(X, target), twin.partial_fit(X, target))


@pytest.mark.parametrize("kind", TARGETS)
def test_finite_rows_whose_outputs_overflow_get_no_answer(kind, dtype):
    model = classifier(dtype=dtype, activation="identity").fit(X, TARGETS[kind])
    model.coefs_[0][...] = 1
    rows = np.vstack([X, np.full(4, np.finfo(dtype).max)])
    for name in ("predict", "predict_proba", "predict_log_proba", "hidden_activations"):
        with pytest.raises(ValueError, match="overflow"):
            getattr(model, name)(rows)
    with pytest.raises(ValueError, match="overflow"):
        model.input_gradient(rows, 0)
