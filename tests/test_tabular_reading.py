"""Raw columns are read alike however they are held or written, or else named in an error."""

import io
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from fastmlp.tabular._levels import FIRST_LEVEL, MISSING, OTHER
from fastmlp.tabular._reader import Reader

RANDOM = np.random.RandomState(0)
AMOUNTS = np.r_[RANDOM.lognormal(7, 2, 40).round(2), -1234.5, -0.25, 1_234_567.0]
MOMENTS = pd.Timestamp("2023-06-01") + pd.to_timedelta(RANDOM.randint(10**6, size=40), "min")


def learn(X, weight=2.0, **column_kinds):
    """At the weight of two rows, one row is enough for a level."""
    return Reader.learn(X, np.full(len(X), weight), column_kinds)[0]


def read(X, fitted_on=None, **column_kinds):
    return learn(X if fitted_on is None else fitted_on, **column_kinds).read(X).values


def column(cells):
    return pd.DataFrame({"x": cells})


def through_csv(cells, sep=","):
    """Returns a column as pandas reads it back from a file."""
    text = column(cells).assign(other=0).to_csv(index=False, sep=sep)
    return pd.read_csv(io.StringIO(text), sep=sep)[["x"]]


def seconds(moments):
    return np.asarray((moments - pd.Timestamp(0)).total_seconds())


def holders(cells, pandas_dtypes, polars_dtypes):
    return [
        [[cell] for cell in cells],
        [{"x": cell} for cell in cells],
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
        pa.table({"x": pa.array(["b", None, "a"]).dictionary_encode()}),
        pa.table({"x": pa.array(["b", None, "a"]).dictionary_encode("encode")}),
        pa.table({"x": pa.array([2**60 + 1, None, 2**60]).dictionary_encode()}),
        pa.table({"x": pa.array(["b", None, "a"]).dictionary_encode()}).to_pandas(
            types_mapper=pd.ArrowDtype
        ),
        pd.DataFrame({"x": pd.Categorical.from_codes([1, -1, 0], [2**60, 2**60 + 1])}),
        *holders([2**60 + 1, None, 2**60], ["Int64"], [pl.Int64]),
        np.ma.masked_equal([[2**60 + 1], [9], [2**60]], 9),
        pd.DataFrame({"x": pd.cut([5, np.nan, 1], [0, 2, 9])}),
    ],
)
def test_categories(X):
    assert_array_equal(read(X), [[FIRST_LEVEL + 1], [MISSING], [FIRST_LEVEL]])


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
    codes = read(pd.DataFrame({"x": [20.0, np.nan, 30.0]}), train)
    assert_array_equal(codes, [[FIRST_LEVEL + 1], [MISSING], [OTHER]])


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


def swap_marks(text):
    return text.translate(str.maketrans(",.", ".,"))


@pytest.mark.parametrize(
    "spell",
    [
        "{:,.2f}".format,
        "${:,.2f}".format,
        " {:+.2f} ".format,
        "USD {:,.2f}".format,
        "R$ {:,.2f}".format,
        "${:.2f} USD".format,
        "'{}".format,
        '="{}"'.format,
        lambda x: swap_marks(f"{x:.2f}"),
        lambda x: swap_marks(f"{x:,.2f} €"),
        lambda x: swap_marks(f"{x:.9E}"),
        lambda x: swap_marks(f"{x:,.2f}").replace(".", "\N{NARROW NO-BREAK SPACE}"),
        lambda x: f"CHF {x:,.2f}".replace(",", "'"),
        lambda x: f"{x:,.2f}".replace("-", "\N{MINUS SIGN}"),
        lambda x: f"£{x:,.2f}" if x > 0 else f"(£{-x:,.2f})",
        lambda x: f"${x:,.2f}" if x > 0 else f"-${-x:,.2f}",
        lambda x: f"{x:.2f}" if x > 0 else f"{-x:.2f}-",
        lambda x: f"₹{x:,.2f}".replace("1,234,567", "12,34,567"),
    ],
)
def test_numbers_as_people_write_them(spell):
    X = through_csv([*map(spell, AMOUNTS), "?"], sep=";")
    assert_array_equal(read(X)[:, 0], [*AMOUNTS, np.nan])
    assert_array_equal(read(X, column(AMOUNTS))[:, 0], [*AMOUNTS, np.nan])
    assert_array_equal(read(column(AMOUNTS), X)[:, 0], AMOUNTS)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,200", "950", "12,345"], [1200, 950, 12345]),
        (["1.200", "950", "12.345", "?"], [1200, 950, 12345, np.nan]),
        (["1,200", "0,5"], [1.2, 0.5]),
        (["1.234", "2.5", "-"], [1.234, 2.5, np.nan]),
        (["1.234", "5.678", "-"], [1.234, 5.678, np.nan]),
        (["1.234 €", "5.678 €"], [1234, 5678]),
        (["$ 5.00", "$ -"], [5, 0]),
        (["12,-", "7,50"], [12, 7.5]),
        (["1:30 PM", "00:00:10", "12:05 am", "1 days 01:00:00"], [48_600, 10, 300, 90_000]),
    ],
)
def test_the_column_settles_what_one_cell_leaves_open(cells, values):
    assert_array_equal(read(through_csv(cells))[:, 0], values)
    assert_array_equal(read([{"x": cells[0]}], through_csv(cells)), [[values[0]]])


def test_the_training_values_settle_a_later_separator():
    assert read(column(["1,234"]), column([900, 20_000])) == 1234
    assert read(column(["1.234"]), column([900, 20_000])) == 1234
    assert read(column(["1,234"]), column([0.5, 20])) == 1.234
    with pytest.raises(ValueError, match=r"'x'.*'1,234' may be 1\.234 or 1234"):
        read(column(["1,234"]), column([0.5, 20_000]))
    with pytest.raises(ValueError, match=r"'x'.*2\.5 has decimals"):
        read(column([2.5]), column(["1,234", "5,678"]))


@pytest.mark.parametrize(
    "placeholder", ["?", " ", "n/a", "-", "0000-00-00", "0000-00-00 00:00:00", "#DIV/0!", "Unknown"]
)
@pytest.mark.parametrize("clean", [AMOUNTS, MOMENTS])
def test_a_placeholder_is_missing(placeholder, clean):
    dirty, expected = through_csv([placeholder, *clean]), read(column([None, *clean]))
    assert_array_equal(read(dirty), expected)
    assert_array_equal(read(dirty, column(clean)), expected)


@pytest.mark.parametrize(
    "layout",
    [
        "%m/%d/%Y %H:%M",
        "%d/%m/%Y %I:%M %p",
        "%d.%m.%Y, %H:%M",
        "%d-%m-%y %H:%M",
        "%y-%m-%d %H:%M",
        "%H:%M %m/%d/%y",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%d %H:%M:%S UTC",
        "%Y-%m-%dT%H:%M:%S.000Z",
        "%d-%b-%y %H:%M",
        "%d %m %Y %H:%M",
        "%Y年%m月%d日%H:%M",
        "%B %d, %Y at %I:%M %p",
        "%a, %d %b %Y %H:%M:%S +0000",
    ],
)
def test_dates_as_people_write_them(layout):
    X = through_csv(MOMENTS.strftime(layout))
    reader = learn(X)
    assert_array_equal(reader.read(X).values[:, 0], seconds(MOMENTS))
    alone = [reader.read([record]).values[0, 0] for record in X.to_dict("records")]
    assert_array_equal(alone, seconds(MOMENTS))


@pytest.mark.parametrize(
    ("cell", "moment"),
    [
        ("3. März 2024", "2024-03-03"),
        ("1st Feb 2024", "2024-02-01"),
        ("Mar-24", "2024-03-01"),
        ("2024-03", "2024-03-01"),
        ("2024Q2", "2024-04-01"),
        ("2024-01-05 10:00 EST", "2024-01-05 15:00"),
        ("Fri Jan 05 2024 10:00:00 GMT+0100 (Central European Time)", "2024-01-05 09:00"),
    ],
)
def test_other_dates(cell, moment):
    assert read(column([cell]))[0, 0] == pd.Timestamp(moment).timestamp()


def test_day_against_month_is_never_guessed():
    X = column(["01/02/2024", "03/04/2024"])
    for fitted_on in X, column(MOMENTS):
        with pytest.raises(ValueError, match=r"'x'.*'01/02/2024'.*'date_dmy'.*column_kinds"):
            read(X, fitted_on)
    assert read(X, x="date_dmy")[0, 0] == pd.Timestamp("2024-02-01").timestamp()
    assert read(X, x="date_mdy")[0, 0] == pd.Timestamp("2024-01-02").timestamp()
    with pytest.raises(ValueError, match=r"'x'.*'12/25/2024'.*order"):
        read(column(["12/25/2024"]), column(["25/12/2024"]))
    with pytest.raises(ValueError, match=r"Column 'x'"):
        read(column(["12/25/2024", "25/12/2024", "01/02/2024"]))


@pytest.mark.parametrize(
    ("clean", "kind", "fault"),
    [(AMOUNTS, "number", "<5"), (AMOUNTS, "number", "ask"), (MOMENTS, "date", "2024-02-30")],
)
def test_a_stray_cell_is_shown_until_the_kind_is_declared(clean, kind, fault):
    X = through_csv([*clean, fault])
    with pytest.raises(ValueError, match=f"'x'.*'{fault}'.*column_kinds={{'x': '{kind}'}}"):
        read(X)
    assert_array_equal(read(X, x=kind), read(column([*clean, None])))


def test_a_unit_is_read_only_if_the_column_had_it_in_training():
    X = column([f"{amount} kg" for amount in AMOUNTS])
    assert_array_equal(read(X)[:, 0], AMOUNTS)
    for fitted_on in X, column(AMOUNTS):
        with pytest.raises(ValueError, match=r"'x'.*'5 lb'"):
            read(column(["5 lb"]), fitted_on)


def test_thousands_that_pandas_took_for_decimals_are_named():
    X = through_csv([swap_marks(f"{count:,}") for count in range(7, 5000, 41)], sep=";")
    with pytest.raises(ValueError, match=r"'x'.*1\.032 may be 1032.*thousands='\.'"):
        read(X)
    assert_array_equal(read(X, x="number"), X)


def test_percentages_are_shares_and_a_bare_percentage_is_named():
    shares, written = column([0.125, 0.5]), column(["12,5 %", "50%"])
    for X, fitted_on in (written, written), (written, shares), (shares, written):
        assert_array_equal(read(X, fitted_on), shares)
    for X, fitted_on in (100 * shares, written), (written, 100 * shares):
        with pytest.raises(ValueError, match=r"'x'.*percent sign"):
            read(X, fitted_on)


@pytest.mark.parametrize(
    "cells",
    [
        [f"{x / 1000:.1f}k" if x > 100 else f"{x:.0f}" for x in AMOUNTS],
        [f"ca. {x}" for x in AMOUNTS],
        MOMENTS.strftime("%d-%b"),
    ],
)
def test_quantities_that_cannot_be_read_are_never_dropped_as_rare_levels(cells):
    with pytest.raises(ValueError, match=r"Column 'x': the cell .* is not a"):
        learn(column(cells), weight=1.0)


@pytest.mark.parametrize("layout", ["{0:%Y%m%d}", "{0.day}.{0.month}.{0:%y}"])
@pytest.mark.parametrize("gap", [None, "?", "0"])
def test_days_that_resemble_numbers_or_versions(layout, gap):
    X = through_csv([*map(layout.format, MOMENTS), gap])
    assert_array_equal(read(X)[:, 0], [*seconds(MOMENTS.normalize()), np.nan])


def test_two_currencies_are_not_one_column():
    with pytest.raises(ValueError, match=r"'x'.*'€2\.50'"):
        read(column(["$1.50", "$3.00", "€2.50"]))


@pytest.mark.parametrize(
    "cells",
    [
        ["1", "2", "3+"],
        ["36 months", "60 months"],
        ["May", "June", "Mon"],
        ["1-5", "6-10", "11-15"],
        ["1.2.10", "1.3.11", "2.0.1"],
        ["+", "-", "++"],
        [str(2**60 + number) for number in range(4)],
        [f"shop {number}" for number in range(30)],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABCD"],
    ],
)
def test_levels_that_resemble_numbers_or_dates(cells):
    assert learn(column(cells * 5)).kinds == {"x": "category"}
    assert len(np.unique(read(column(cells * 5)))) == len(cells)


@pytest.mark.parametrize(
    ("then", "now"),
    [
        (["New York", "Zürich"], [" new\N{NO-BREAK SPACE} york", "ZU\N{COMBINING DIAERESIS}RICH "]),
        (["02134", "10001"], [2134, 10001]),
        (["02134", "10001"], [2134.0, 10001.0]),
        (["yes", "no"], [True, False]),
        (["Acme Inc.", "other"], ["acme inc", "Other."]),
        (["Y", "N"], ["TRUE", "false"]),
        (["yes", "no", "maybe"], [True, False, "Maybe"]),
        (["a", "None"], ["a", None]),
        (["a", None], ["a", "?"]),
        (pd.Categorical([0.1, 0.7]), np.float32([0.1, 0.7])),
        (pd.Categorical([10**17 + 1, 2 * 10**17 + 1]), [1e17, 2e17]),
        (pd.Categorical(MOMENTS[:2].as_unit("ns")), MOMENTS[:2].as_unit("s")),
        (pd.Categorical(MOMENTS[:2]), MOMENTS[:2].astype(str)),
        (pd.Categorical(pd.to_timedelta([1, 2], "min")), np.array([1, 2], "m8[m]")),
    ],
)
def test_a_level_is_found_in_another_spelling(then, now):
    expected = read(column(then))
    assert len(np.unique(expected)) == len(then)
    assert_array_equal(read(column(now), column(then)), expected)
    assert_array_equal(read(column(now).to_dict("records"), column(then)), expected)


def test_levels_that_a_float_has_merged_are_named():
    with pytest.raises(ValueError, match=r"'x'.*nullable integers"):
        read(column([2.0**60, np.nan]), column(pd.Categorical([2**60, 2**60 + 1])))


def test_yes_and_no_read_as_booleans_do():
    assert_array_equal(read(through_csv(["Yes", "no", "?"])), read(column([True, False, None])))


def test_a_word_for_nothing_stays_apart_from_missing_cells():
    assert len(np.unique(read(column(["none", "unknown", None, "gas"])))) == 4


def test_declared_kinds():
    X = pd.DataFrame({"zip": [10, 20], "day": [20240131, 20240201], "notes": [[1], [2]]})
    reader = learn(X, zip="category", day="date", notes="ignore")
    assert reader.kinds == {"zip": "category", "day": "date", "notes": "ignore"}
    assert reader.read(X).values[0, 1] == pd.Timestamp("2024-01-31").timestamp()
    values = reader.read([{"zip": "20", "day": "2024-01-31"}]).values
    assert_array_equal(values[0, :2], [FIRST_LEVEL + 1, pd.Timestamp("2024-01-31").timestamp()])


@pytest.mark.parametrize(
    ("kinds", "message"),
    [
        ({"y": "number"}, r"lacks: \['y'\]"),
        ({"x": "numeric"}, "must be one of"),
        ({"x": "number"}, "'x' is declared as 'number'.*'a'"),
        ({"x": "ignore"}, "no column"),
    ],
)
def test_bad_declarations(kinds, message):
    with pytest.raises(ValueError, match=message):
        learn(column(["a", "b"]), **kinds)


@pytest.mark.parametrize("count", [1, 20])
def test_a_record_needs_every_column(count):
    with pytest.raises(ValueError, match="Record 0 lacks 'x'"):
        read([{"y": 1}] * count, column([1, 2]))
    with pytest.raises(TypeError, match="list of dicts"):
        read({"x": 1}, column([1, 2]))
