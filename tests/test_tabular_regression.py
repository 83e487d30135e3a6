"""TabularRegressor's losses, several and missing targets, and intervals."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.metrics import r2_score

from fastmlp import TabularRegressor


def regressor(**params):
    return TabularRegressor(**{"n_splits": 1, "random_state": 0, **params})


def skewed(n_rows, seed):
    """Exponential noise, whose scale grows with the first column."""
    random = np.random.RandomState(seed)
    X = random.rand(n_rows, 2)
    return X, 5 * X[:, 1] - 10 + (0.2 + 2 * X[:, 0]) * random.exponential(size=n_rows)


def true_quantiles(X, levels):
    return stats.expon.ppf(levels, 5 * X[:, [1]] - 10, 0.2 + 2 * X[:, [0]])


@pytest.fixture(scope="module")
def fitted():
    return regressor(n_splits=5).fit(*skewed(2000, 0))


@pytest.mark.parametrize("loss", ["absolute_error", "huber"])
def test_robust_losses_ignore_outliers(loss):
    X = np.random.RandomState(0).rand(600, 1)
    y = X[:, 0] + 1e6 * (np.arange(600) % 30 == 0)
    assert np.abs(regressor(loss=loss).fit(X, y).predict(X) - X[:, 0]).mean() < 0.05


def test_poisson_predicts_positive_rates():
    random = np.random.RandomState(0)
    X = random.uniform(-1, 1, (2000, 1))
    rates = np.exp(5 * X[:, 0] - 1)
    model = regressor(loss="poisson").fit(X, random.poisson(rates))
    assert model.predict(X).min() > 0
    assert r2_score(rates, model.predict(X)) > 0.98
    assert model.predict_interval(X).min() == 0


@pytest.mark.parametrize("quantile", [0.9, [0.9], [0.1, 0.5, 0.9]])
def test_quantiles_are_the_true_ones_and_never_cross(quantile):
    model, X = (
        regressor(loss="quantile", quantile=quantile).fit(*skewed(3000, 0)),
        skewed(500, 1)[0],
    )
    predictions = model.predict(X)
    assert predictions.shape == (500, *np.shape(quantile))
    predictions = predictions.reshape(500, -1)
    assert np.abs(predictions - true_quantiles(X, quantile)).mean() < 0.25
    assert (np.diff(predictions) >= 0).all()


@pytest.mark.parametrize("loss", ["squared_error", "poisson", "huber"])
def test_several_targets_with_gaps(loss):
    random = np.random.RandomState(0)
    X = random.rand(600, 2)
    truth = np.column_stack([1e6 * X[:, 0], 1e-3 * X[:, 1] ** 2, X.sum(1)])
    y = np.where(random.rand(600, 3) < 0.4, np.nan, truth)
    model = regressor(loss=loss).fit(X, y)
    assert r2_score(truth, model.predict(X), multioutput="raw_values").min() > 0.98
    assert model.score(X, y) > 0.98
    assert model.predict_interval(X).shape == (600, 3, 2)


def test_gaps_may_be_masked_or_null():
    X = np.random.RandomState(0).rand(40, 2)
    y = np.where(X < 0.3, np.nan, X)
    expected = regressor().fit(X, y).predict(X)
    for form in np.ma.masked_less(X, 0.3), pd.DataFrame(y).astype("Float64"):
        assert_array_equal(regressor().fit(X, form).predict(X), expected)
    kept = X[:, 0] >= 0.3
    masked = regressor().fit(X, np.ma.masked_less(X[:, 0], 0.3))
    assert_array_equal(masked.predict(X), regressor().fit(X[kept], X[kept, 0]).predict(X))


def test_a_target_known_in_one_row_is_predicted():
    X = np.arange(20.0)[:, None]
    y = np.column_stack([X, np.r_[7, [np.nan] * 19]])
    assert_array_equal(regressor(n_splits=5).fit(X, y).predict(X)[:, 1], 7)


@pytest.mark.parametrize(
    ("params", "y", "message"),
    [
        ({"loss": "log_loss"}, [1, 2], "loss must be"),
        ({"loss": "poisson"}, [1, -2], "y >= 0"),
        ({"quantile": 0.9}, [1, 2], "only with loss='quantile'"),
        ({"loss": "quantile", "quantile": 1}, [1, 2], "quantile must be"),
        ({"loss": "quantile", "quantile": [0.1, 0.9]}, [[1, 2], [3, 4]], "one target"),
        ({}, [[1, np.nan], [2, np.nan]], "target 1"),
        ({}, [[1, np.inf], [2, 3]], "infinity"),
    ],
)
def test_refusals(params, y, message):
    with pytest.raises(ValueError, match=message):
        regressor(**params).fit([[1], [2]], y)


@pytest.mark.parametrize("coverage", [0.5, 0.8, 0.9, 0.95])
def test_intervals_cover_what_was_asked(fitted, coverage):
    X, y = skewed(20_000, 1)
    low, high = fitted.predict_interval(X, coverage).T
    assert np.mean((low <= y) & (y <= high)) == pytest.approx(coverage, abs=0.03)


def test_intervals_follow_each_rows_noise(fitted):
    X = skewed(500, 1)[0]
    bounds, truth = fitted.predict_interval(X), true_quantiles(X, [0.05, 0.95])
    assert np.corrcoef(np.diff(bounds).ravel(), np.diff(truth).ravel())[0, 1] > 0.9
    assert np.abs(bounds - truth).mean() < 0.3
    assert (np.diff(fitted.predict_interval(X, 0.99) - bounds) > 0).all()
    assert_allclose(fitted.predict_interval(X[:1]), bounds[:1], atol=1e-4)


def test_intervals_are_calibrated_on_the_given_validation_rows():
    random = np.random.RandomState(0)
    X, noise = random.rand(3000, 1), random.randn(3000) * np.repeat([1, 3], [500, 2500])
    model = regressor(n_splits=2).fit(X[:500], noise[:500], X_val=X[500:], y_val=noise[500:])
    assert_allclose(model.predict_interval(X).mean(0), stats.norm.interval(0.9, 0, 3), atol=0.5)


def test_intervals_know_that_customers_are_new():
    """With a customer's rows on both sides, the members would seem to know every target."""
    random = np.random.RandomState(0)
    customers = np.arange(1500) // 10
    X, y = random.randn(150, 5)[customers], random.randn(150)[customers]
    bounds = (
        regressor(n_splits=5).fit(X, y, groups=customers).predict_interval(random.randn(500, 5))
    )
    assert np.diff(stats.norm.cdf(bounds)).mean() == pytest.approx(0.9, abs=0.07)


@pytest.mark.parametrize("coverage", [0, 1, 90, "0.9", np.nan])
def test_coverage_is_a_share(fitted, coverage):
    with pytest.raises(ValueError, match="coverage must be"):
        fitted.predict_interval([[0, 0]], coverage)


def test_rows_of_little_weight_do_not_widen_the_intervals():
    random = np.random.RandomState(0)
    X, is_wild = random.randn(300, 1), np.arange(300) >= 200
    y = np.where(is_wild, 1e6, X[:, 0] + 0.2 * random.randn(300))
    model = TabularRegressor(1, random_state=0).fit(X, y, np.where(is_wild, 1e-12, 1))
    assert np.ptp(model.predict_interval(X), axis=1).mean() < 1.5  # the noise alone needs 0.66
