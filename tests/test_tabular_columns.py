"""Raw columns are read alike however they are held, and encoded into bounded inputs."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import robust_scale

from fastmlp.tabular import _encoding
from fastmlp.tabular._columns import TableReader, split_columns
from fastmlp.tabular._encoding import PiecewiseLinearEncoder, SmoothScaler, TableEncoder


def read(X, fitted_on=None):
    reader = TableReader(split_columns(X if fitted_on is None else fitted_on))
    return reader.read(split_columns(X))


def holders(cells, pandas_dtypes, polars_dtypes):
    return [
        [[cell] for cell in cells],
        np.array([[pd.NA if cell is None else cell] for cell in cells], dtype=object),
        *(pd.DataFrame({"x": pd.Series(cells, dtype=dtype)}) for dtype in pandas_dtypes),
        *(pl.DataFrame({"x": pl.Series(cells, dtype=dtype)}) for dtype in polars_dtypes),
    ]


@pytest.mark.parametrize(
    "X",
    [
        *holders([1, None, 0], [object, "float32", "Int8", "boolean"], [pl.Int8, pl.Float32]),
        *holders([True, None, False], [object], [pl.Boolean]),
        *holders([Decimal(1), None, Decimal(0)], [object], [pl.Decimal]),
        *holders([timedelta(seconds=1), None, timedelta()], ["m8[ns]"], [pl.Duration]),
        *holders([time(0, 0, 1), None, time()], [object], [pl.Time]),
        *holders(["1.0", None, " 0e3"], [object, "string"], [pl.String]),
        *holders([1, None, "0"], [object], []),
        pl.DataFrame({"x": pl.Series([1, None, 0], dtype=pl.Int128)}),
        np.array([["1.0"], [""], ["0"]]),
        np.array([[b"1.0"], [b"nan"], [b"0"]]),
        np.ma.masked_equal([[1], [9], [0]], 9),
        pd.DataFrame({"x": pd.arrays.SparseArray([1, np.nan, 0])}),
    ],
)
def test_numbers(X):
    assert_array_equal(read(X), [[1], [np.nan], [0]])


@pytest.mark.parametrize(
    "X",
    [
        *holders(
            ["b", None, "a"],
            [object, "string", "category"],
            [pl.String, pl.Categorical, pl.Enum(["b", "a"])],
        ),
        *holders(["b", None, 7], [object], []),
        *holders(["10001", None, "02134"], ["string"], [pl.String]),
        pd.DataFrame({"x": pd.Categorical(["2", None, "1"])}),
        np.array([["b"], [""], ["a"]]),
        pd.DataFrame({"x": pd.Categorical([20, None, 10])}),
        pd.DataFrame({"x": pd.cut([5, np.nan, 1], [0, 2, 9])}),
    ],
)
def test_categories(X):
    assert_array_equal(read(X), [[1], [-1], [0]])


@pytest.mark.parametrize(
    "X",
    [
        *holders([datetime(1970, 1, 3), None], [object, "M8[s]", "M8[ns]"], [pl.Datetime]),
        *holders([date(1970, 1, 3), None], [object], [pl.Date]),
        *holders(["1970-01-03", None], ["string"], [pl.String]),
        [["1970-01-03T02:00+02:00"], [None]],
        pd.DataFrame({"x": pd.PeriodIndex(["1970-01-03", None], freq="D")}),
        pd.DataFrame({"x": pd.to_datetime(["1970-01-03T02:00+02:00", None])}),
    ],
)
def test_dates(X):
    angles = 2 * np.pi * np.array([0, 2 / 7, 2 / 365.2425])
    assert_allclose(read(X), [[2 * 86_400, *np.sin(angles), *np.cos(angles)], [np.nan] * 7])


def test_levels_survive_a_change_of_dtype():
    train = pd.DataFrame({"x": pd.Categorical([10, 20])})
    assert_array_equal(read(pd.DataFrame({"x": [20.0, np.nan, 30.0]}), train), [[1], [-1], [-2]])


@pytest.mark.parametrize("cell", [1.5, "a", date(2020, 1, 1)])
@pytest.mark.parametrize("missing", [None, np.nan, pd.NaT])
def test_a_lone_missing_value_fits_any_kind(cell, missing):
    train = pd.DataFrame({"x": [cell, None]})
    assert_array_equal(read(pd.DataFrame({"x": [missing]}), train), read(train)[1:])


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"odd": [[1], [2, 3]]}),
        pd.DataFrame({"odd": [1j, 2j]}),
        pd.DataFrame({"odd": [np.ones(2), np.ones(3)]}),
        pl.DataFrame({"odd": [[1], [2, 3]]}),
        pl.DataFrame({"odd": [{"a": 1}, {"a": 2}]}),
    ],
)
def test_an_unusable_column_is_named(X):
    with pytest.raises(TypeError, match="Column 'odd'"):
        read(X)


@pytest.mark.parametrize(
    ("before", "after"), [(1.0, "many"), (1.0, datetime(2020, 1, 1)), (date(2020, 1, 1), 1.0)]
)
def test_a_column_that_changed_kind_is_named(before, after):
    with pytest.raises(ValueError, match="Column 'x'"):
        read(pd.DataFrame({"x": [after]}), pd.DataFrame({"x": [before]}))


@pytest.mark.parametrize("unit", [1e-200, 1.0, 1e200])
def test_scaler_is_smoothly_clipped_robust_scaling(unit):
    X = np.random.RandomState(0).standard_cauchy((200, 1))
    z = robust_scale(X)
    assert_allclose(SmoothScaler().fit_transform(X * unit), z / np.sqrt(1 + (z / 3) ** 2))


def test_ramps_interpolate_between_quantiles():
    X = np.random.RandomState(0).exponential(size=(200, 1))
    edges = np.quantile(X, [0, 0.25, 0.5, 0.75, 1])
    ramps = np.hstack([np.interp(X, edges[i : i + 2], [0, 1]) for i in range(4)])
    assert_allclose(PiecewiseLinearEncoder(4).fit_transform(X), ramps - ramps.mean(axis=0))


def test_extreme_values_give_bounded_inputs():
    rng = np.random.RandomState(0)
    extremes = np.tile([[np.inf], [-np.inf], [1.7e308], [-1.7e308], [np.nan]], 3)
    X = np.vstack([rng.randn(100, 3) * [1, 1e-30, 0], extremes])
    encoder = TableEncoder([False] * 3, False, seed=0)
    assert np.abs(encoder.fit_transform(X, rng.randn(105))).max() < 6


def test_batches_do_not_change_the_inputs(monkeypatch):
    rng = np.random.RandomState(0)
    X, y = np.column_stack([rng.randn(200), rng.randint(50, size=200)]), rng.randn(200)
    whole = TableEncoder([False, True], False, seed=0).fit_transform(X, y)
    monkeypatch.setattr(_encoding, "BATCH_ROWS", 64)
    assert_allclose(TableEncoder([False, True], False, seed=0).fit_transform(X, y), whole)


def test_target_means_exclude_a_rows_own_target():
    y = np.random.RandomState(0).randn(2000)
    levels = np.arange(2000.0)[:, None] // 2
    inputs = TableEncoder([True], False, seed=0).fit_transform(levels, y)
    # With its own target in a mean of two, an input would correlate at 0.7.
    assert max(abs(np.corrcoef(column, y)[0, 1]) for column in inputs.T) < 0.1
