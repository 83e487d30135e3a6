"""Read a DataFrame or an array of mixed columns into one float64 matrix.

Only types and spellings are settled here. Statistics are left to the per-fold encoders.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any, Literal

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import NDArray
from sklearn.utils import check_array

Kind = Literal["number", "date", "category", "empty"]

_NUMBERS = (Real, Decimal, np.bool_)
_DURATIONS_AND_CLOCK_TIMES = (timedelta, np.timedelta64, time)
_DATES = (date, np.datetime64)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ][\d:.+\-Z]+)?")
# Digits after a leading zero, as in the postcode 02134, are a code and not a number.
_NUMERAL = re.compile(
    r"\s*[+-]?(((0|[1-9]\d*)(\.\d*)?|\.\d+)(e[+-]?\d+)?|inf|infinity|nan)\s*", re.I | re.ASCII
)
_DAY = 86_400.0
_DATE_CYCLES = (_DAY, 7 * _DAY, 365.2425 * _DAY)
_MISSING_CODE, _UNSEEN_CODE = -1, -2


@dataclass(frozen=True)
class Column:
    """One input column. `values` is a native NumPy array, or objects with None for missing."""

    name: Any
    values: NDArray[Any]  # (n_rows,)
    is_categorical: bool = False


def column_names(X: Any) -> list[Any] | None:
    """Return a DataFrame's column names, and None for anything else."""
    frame = nw.from_native(X, pass_through=True)
    return frame.columns if isinstance(frame, nw.DataFrame) else None


def split_columns(X: Any, names: list[Any] | None = None) -> list[Column]:
    """Take a table apart: a DataFrame's columns `names` (by default all), or an array's."""
    frame = nw.from_native(X, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    if isinstance(frame, nw.DataFrame):
        if 0 in frame.shape:
            raise ValueError(f"X needs at least one row and one column; got shape {frame.shape}.")
        present = set(frame.columns)
        if missing := [name for name in names or () if name not in present]:
            raise ValueError(f"X lacks columns that were there in fit: {missing}.")
        return [_from_series(frame.get_column(name)) for name in names or frame.columns]
    if np.ma.isMaskedArray(X):
        X = np.where(X.mask, np.array(None), X.data)
    # As objects, the rows of a list keep their numbers apart from their text.
    dtype = object if isinstance(X, list | tuple) else None
    array = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
    return [Column(index, _plain_values(values)) for index, values in enumerate(array.T)]


def _from_series(series: nw.Series[Any]) -> Column:
    if series.dtype.is_nested():
        raise _unusable(series.name, str(series.dtype))
    if series.dtype == nw.Datetime:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if series.dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        series = series.cast(nw.Float64)
    is_categorical = series.dtype in (nw.Categorical, nw.Enum)
    return Column(series.name, _plain_values(series.to_numpy()), is_categorical)


def _plain_values(values: NDArray[Any]) -> NDArray[Any]:
    if values.dtype.kind in "biufmM":
        return values
    return np.fromiter(map(_plain_cell, values), dtype=object, count=len(values))


def _plain_cell(cell: Any) -> Any:
    if _is_missing(cell):
        return None
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return cell.start_time if type(cell).__name__ == "Period" else cell


def _is_missing(cell: Any) -> bool:
    if isinstance(cell, str | bytes):
        return not cell
    if isinstance(cell, Iterable):
        return False
    try:
        return bool(cell is None or cell != cell)
    except TypeError:  # pandas.NA has no truth value
        return True


def _unusable(name: Any, content: str) -> TypeError:
    return TypeError(
        f"Column {name!r} holds values of type {content}. Each cell of the X argument must be "
        "a string, a number, a boolean, a date or missing. Convert or drop the column."
    )


def _infer_kind(column: Column) -> Kind:
    values = column.values
    if values.dtype != object:
        if np.isnan(values).all():
            return "empty"
        if column.is_categorical:
            return "category"
        return "date" if values.dtype.kind == "M" else "number"
    cells = [cell for cell in values if cell is not None]
    if not cells:
        return "empty"
    if column.is_categorical:
        return "category"
    types = set(map(type, cells))
    quantities = _NUMBERS + _DURATIONS_AND_CLOCK_TIMES
    for cell_type in types:
        if not issubclass(cell_type, (str, *quantities, *_DATES)):
            raise _unusable(column.name, cell_type.__name__)
    if all(
        _NUMERAL.fullmatch(cell) if isinstance(cell, str) else isinstance(cell, quantities)
        for cell in cells
    ):
        return "number"
    return "date" if all(map(_is_date, set(cells))) else "category"


def _is_date(cell: Any) -> bool:
    if isinstance(cell, str) and _ISO_DATE.fullmatch(cell):
        try:
            cell = datetime.fromisoformat(cell)
        except ValueError:
            return False
    return isinstance(cell, _DATES)


def _as_number(cell: Any) -> float:
    if isinstance(cell, timedelta | np.timedelta64):
        return float(np.timedelta64(cell) / np.timedelta64(1, "s"))
    if isinstance(cell, time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    return float(cell)


def _as_timestamp(cell: Any) -> float:
    if isinstance(cell, str):
        cell = datetime.fromisoformat(cell)
    if not isinstance(cell, _DATES):
        raise TypeError(f"{cell!r} is not a date")
    if isinstance(cell, datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(UTC).replace(tzinfo=None)
    return _as_number(np.datetime64(cell, "us") - np.datetime64(0, "us"))


def _read_quantity(column: Column, kind: Kind) -> NDArray[np.float64]:
    """Return numbers as they are, durations in seconds and dates in seconds since 1970 UTC."""
    values = column.values
    if values.dtype == object:
        convert = _as_timestamp if kind == "date" else _as_number
        return np.array([np.nan if cell is None else convert(cell) for cell in values])
    if (values.dtype.kind == "M") != (kind == "date") and not np.isnan(values).all():
        raise TypeError(f"its type is {values.dtype}")
    if values.dtype.kind == "M":
        values = values.astype("datetime64[us]") - np.datetime64(0, "us")
    if values.dtype.kind == "m":
        values = values / np.timedelta64(1, "s")
    return values.astype(np.float64)


def _read_labels(column: Column) -> list[str | None]:
    """Spell out each level. One missing value turns a column's 1 into 1.0, so they read alike."""
    return [
        None
        if _is_missing(cell)
        else str(int(cell) if isinstance(cell, float | np.floating) and cell.is_integer() else cell)
        for cell in column.values
    ]


class TableReader:
    """Remember the training table's columns, and read any table with them as a matrix.

    A number gives one feature, NaN where missing. A category gives one feature of integer
    codes. A date gives its timestamp and its phase in the day, the week and the year.
    """

    def __init__(self, columns: list[Column]) -> None:
        self.kinds = {column.name: _infer_kind(column) for column in columns}
        self.codes: dict[Any, dict[str | None, int]] = {}
        for column in columns:
            if self.kinds[column.name] == "category":
                levels = sorted(label for label in set(_read_labels(column)) if label is not None)
                self.codes[column.name] = {level: code for code, level in enumerate(levels)}
                self.codes[column.name][None] = _MISSING_CODE

    @property
    def is_category(self) -> list[bool]:
        """For each feature of the matrix, whether it holds codes."""
        return [
            kind == "category"
            for kind in self.kinds.values()
            for _ in range(1 + 2 * len(_DATE_CYCLES) if kind == "date" else 1)
        ]

    def read(self, columns: list[Column]) -> NDArray[np.float64]:
        """Read columns that are in the training order. Returns (n_rows, n_features)."""
        features = []
        for (name, kind), column in zip(self.kinds.items(), columns, strict=True):
            try:
                features += self._features(name, kind, column)
            except (TypeError, ValueError, OverflowError) as error:
                raise ValueError(f"Column {name!r} cannot be read as {kind}s: {error}.") from error
        return np.column_stack(features)

    def _features(self, name: Any, kind: Kind, column: Column) -> list[NDArray[np.float64]]:
        if kind == "empty":
            return [np.full(len(column.values), np.nan)]
        if kind == "category":
            codes = [self.codes[name].get(label, _UNSEEN_CODE) for label in _read_labels(column)]
            return [np.array(codes, dtype=np.float64)]
        values = _read_quantity(column, kind)
        if kind == "number":
            return [values]
        angles = [2 * np.pi * (values % cycle) / cycle for cycle in _DATE_CYCLES]
        return [values, *np.sin(angles), *np.cos(angles)]
