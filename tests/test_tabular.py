"""The tabular estimators, from raw table to prediction."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import monitor_of, scores_of
from numpy.testing import assert_allclose, assert_array_equal
from scipy.optimize import minimize_scalar
from sklearn import config_context
from sklearn.callback import ProgressBar
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import fastmlp
from fastmlp.tabular import TabularClassifier, TabularRegressor, _ensemble, _estimators
from fastmlp.tabular._ensemble import best_blend, validation_masks


def regressor(**params):
    return TabularRegressor(**{"n_splits": 1, "random_state": 0, **params})


def classifier(**params):
    return TabularClassifier(**{"n_splits": 1, "random_state": 0, **params})


def messy_table(n_rows, seed):
    """Five kinds of column that each explain a part of y, and four that explain nothing."""
    rng = np.random.RandomState(seed)
    size, shop = rng.randn(n_rows), rng.randint(60, size=n_rows)
    X = pd.DataFrame(
        {
            "size": np.exp(4 * size) * 1e9,
            "income": np.where(rng.rand(n_rows) < 0.4, np.nan, rng.randn(n_rows)),
            "member": rng.rand(n_rows) < 0.5,
            "shop": [f"shop {number}" for number in shop],
            "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.randint(900, size=n_rows), "D"),
            "id": [f"{seed}-{row}" for row in range(n_rows)],
            "constant": 7,
            "country": "Peru",
            "empty": None,
        }
    )
    y = size / 2 + X.income.isna() + X.member + shop % 2 + (X.day.dt.day_of_week > 4)
    return X, y.to_numpy()


@pytest.fixture(scope="module")
def fitted():
    return regressor().fit(*messy_table(1000, 0))


@parametrize_with_checks(
    [classifier(), regressor()],
    expected_failed_checks=lambda _: {
        "check_sample_weight_equivalence_on_dense_data": "copies of a row fall in different folds"
    },
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr(_ensemble, "_MIN_STEPS", 1)  # the checks make some 150 tiny fits
    if check.func.__name__ == "check_class_weight_classifiers":
        # One split of its 50 noisy rows is too erratic, so this one gets the default ensemble.
        estimator = TabularClassifier()
    check(estimator)


def test_every_kind_of_column_is_learned(fitted):
    # Each informative column carries at least 17% of the variance.
    assert fitted.score(*messy_table(500, 1)) > 0.88


def test_polars_gives_the_same_model(fitted):
    X, y = messy_table(1000, 0)
    frame = pl.DataFrame(X.to_dict("list"))
    assert_array_equal(regressor().fit(frame, pl.Series(y)).predict(frame), fitted.predict(X))


def test_global_settings_do_not_change_the_model(fitted):
    X, y = messy_table(1000, 0)
    with config_context(transform_output="pandas", enable_metadata_routing=True):
        predictions = regressor().fit(X, y).predict(X)
    assert_array_equal(predictions, fitted.predict(X))


def test_columns_are_matched_by_name(fitted):
    X, _ = messy_table(20, 1)
    rearranged = X[X.columns[::-1]].assign(extra=[[1]] * 20)
    assert_array_equal(fitted.predict(rearranged), fitted.predict(X))
    with pytest.raises(ValueError, match="'shop'"):
        fitted.predict(X.drop(columns="shop"))


def test_column_names_may_mix_integers_and_strings():
    X = pd.DataFrame(np.random.RandomState(0).randn(30, 3), columns=[2, "a", 0])
    model = regressor().fit(X, X[2])
    assert_array_equal(model.predict(X[[0, 2, "a"]]), model.predict(X.to_numpy()))


def test_columns_that_never_varied_have_no_effect(fitted):
    X, _ = messy_table(20, 1)
    changed = X.assign(constant=-1e9, country="Chad", empty="text")
    assert_array_equal(fitted.predict(changed), fitted.predict(X))


def test_pickling(fitted):
    X, _ = messy_table(20, 1)
    assert_array_equal(pickle.loads(pickle.dumps(fitted)).predict(X), fitted.predict(X))


def test_a_failed_fit_keeps_the_model(fitted):
    X, _ = messy_table(20, 1)
    before = fitted.predict(X)
    with pytest.raises(ValueError, match="y contains NaN"):
        fitted.fit([[1], [2]], [1, None])
    assert_array_equal(fitted.predict(X), before)


def test_threads_do_not_change_the_result():
    X, y = messy_table(700, 0)
    assert_array_equal(*(regressor(n_threads=n).fit(X, y).predict(X) for n in (1, 2)))


def test_cross_validation():
    X, y = messy_table(600, 0)
    assert cross_val_score(classifier(), X, np.where(y > 1.7, "high", "low"), cv=2).min() > 0.7


def test_targets_are_restored():
    X = np.linspace(0, 1, 100)[:, None]
    y = 1e12 + 1e3 * X[:, 0]
    assert_allclose(regressor().fit(X, y).predict(X), y, rtol=0, atol=50)


@pytest.mark.parametrize("n_rows", [1, 2, 20])
def test_a_constant_target_is_predicted_exactly(n_rows):
    model = regressor().fit(np.arange(n_rows)[:, None], np.full(n_rows, 1e-9))
    assert_allclose(model.predict([[-5], [50]]), 1e-9, rtol=1e-12)


def test_validation_rows_do_not_reach_training(monkeypatch):
    seen = []
    fit = fastmlp.MLPRegressor.fit

    def spy(self, X, y, sample_weight, **validation):
        seen.append(np.column_stack([X, y]))
        return fit(self, X, y, sample_weight, **validation)

    held = np.arange(300) < 60
    monkeypatch.setattr(fastmlp.MLPRegressor, "fit", spy)
    monkeypatch.setattr(_estimators, "validation_masks", lambda *_: iter([held]))
    (X, y), (other_X, other_y) = messy_table(300, 0), messy_table(60, 1)
    regressor().fit(X, y)
    regressor().fit(pd.concat([other_X, X[60:]]), np.r_[100 * other_y, y[60:]])
    assert_array_equal(seen[0], seen[2])
    assert_array_equal(seen[1], seen[3])


def test_folds_validate_each_row_once_and_train_on_every_class():
    strata = np.repeat([0, 1, 2], [20, 2, 1])
    masks = validation_masks(strata, np.random.RandomState(0))
    folds = [next(masks) for _ in range(5)]
    assert_array_equal(np.sum(folds, axis=0), strata != 2)
    assert all(set(strata[~held]) == {0, 1, 2} for held in folds)


def test_one_row_per_class_is_enough():
    assert classifier().fit([[0], [1]], ["a", "b"]).predict([[0], [1]]).tolist() == ["a", "b"]


@pytest.mark.parametrize("overlap", [0.0, 0.5, 2.0])
def test_blend_minimises_the_squared_error(overlap):
    plain, noise = np.random.RandomState(0).randn(2, 50)
    errors = np.stack([plain, overlap * plain + noise / 2])
    best = minimize_scalar(lambda s: np.square([1 - s, s] @ errors).sum(), bounds=(0, 1)).x
    assert_allclose(best_blend(errors @ errors.T), [1 - best, best], atol=1e-4)


def test_weights_set_the_class_odds():
    X, y = np.zeros((200, 1)), np.tile(["a", "a", "a", "b"], 50)
    balanced = classifier(class_weight="balanced").fit(X, y).predict_proba(X[:1])
    weighted = classifier().fit(X, y, np.where(y == "b", 9, 1)).predict_proba(X[:1])
    assert_allclose(balanced, [[0.5, 0.5]], atol=0.02)
    assert_allclose(weighted, [[0.25, 0.75]], atol=0.02)


def test_rows_of_weight_zero_are_left_out():
    X, y = np.random.RandomState(0).randn(90, 2), np.arange(90) % 3
    weighted = classifier(class_weight={0: 0}).fit(X, y).predict_proba(X)
    dropped = classifier().fit(X[y > 0], y[y > 0]).predict_proba(X)
    assert_array_equal(weighted, np.column_stack([np.zeros(90), dropped]))


def test_rows_of_weight_zero_reach_no_encoder():
    X, y = messy_table(200, 0)
    junk = messy_table(20, 1)[0].assign(income="unknown", empty=1.0)
    weights = np.repeat([0, 1], [20, 200])
    weighted = regressor().fit(pd.concat([junk, X]), np.r_[np.full(20, 1e6), y], weights)
    assert_array_equal(weighted.predict(X), regressor().fit(X, y).predict(X))


def test_progress_is_reported(capsys):
    monitor = monitor_of("r2")
    model = regressor(n_splits=2, verbose=True).set_callbacks(ProgressBar(), monitor)
    X, y = messy_table(50, 0)
    model.fit(X, y)
    printed = capsys.readouterr().out
    assert "Split 2 of 2" in printed
    assert "100%" in printed
    scores = [entry["r2"] for entry in scores_of(monitor.get_logs())]
    assert pytest.approx(model.score(X, y)) in scores
