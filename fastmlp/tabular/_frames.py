"""Takes a table apart into columns, whether it is a DataFrame, an array or a list of dicts."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.utils import check_array

from fastmlp._typing import Array


@dataclass(frozen=True)
class Column:
    """One column as the user holds it."""

    name: Any
    values: Array  # (rows,)
    is_categorical: bool = False

    @property
    def is_native(self) -> bool:
        """Whether NumPy itself knows the cells as numbers, durations or dates."""
        return self.values.dtype.kind in "biufmM"

    @cached_property
    def distinct(self) -> tuple[list[Any], Array]:
        """The different cells, and each row's position among them, so that each is read once."""
        if self.is_native:
            cells, positions = np.unique(self.values, return_inverse=True)
            return list(cells), positions
        rows = self.values.tolist()
        try:
            numbering = {cell: position for position, cell in enumerate(dict.fromkeys(rows))}
        except TypeError:
            odd = next((c for c in rows if isinstance(c, Iterable) and type(c) is not str), rows[0])
            raise unusable(self.name, type(odd).__name__) from None
        return list(numbering), np.fromiter(map(numbering.__getitem__, rows), np.intp, len(rows))

    def take(self, rows: Array) -> Self:
        return replace(self, values=self.values[rows])


def unusable(name: Any, content: str) -> TypeError:
    return TypeError(
        f"Column {name!r} holds values of type {content}. Each cell of the X argument must be "
        "a string, a number, a boolean, a date or missing. Convert the column, or pass "
        f"column_kinds={{{name!r}: 'ignore'}}."
    )


def is_records(X: Any) -> bool:
    return isinstance(X, list | tuple) and bool(X) and isinstance(X[0], dict | Mapping)


def as_records(X: Any, names: Sequence[Any]) -> Any:
    """Turn a list of pandas rows or named tuples that have these names into dicts."""
    if not isinstance(X, list | tuple) or not X or is_records(X):
        return X
    for method in "_asdict", "to_dict":
        if all(hasattr(row, method) for row in X) and getattr(X[0], method)().keys() >= set(names):
            return [getattr(row, method)() for row in X]
    return X


def _as_frame(X: Any) -> Any:
    """Return a narwhals frame, or X itself if it is not a table with names."""
    frame = nw.from_native(X, pass_through=True)
    is_arrow_batch = frame is X and hasattr(X, "__arrow_c_array__") and hasattr(X, "schema")
    return nw.from_arrow(X, backend="pyarrow") if is_arrow_batch else frame


def in_order_of(first: Any, second: Any) -> Any:
    """If both are DataFrames with the same columns, order the second's like the first's."""
    model, frame = _as_frame(first), _as_frame(second)
    are_frames = isinstance(model, nw.DataFrame) and isinstance(frame, nw.DataFrame)
    if not are_frames or set(model.columns) != set(frame.columns):
        return second
    return frame[:, [frame.columns.index(name) for name in model.columns]].to_native()


def column_names(X: Any) -> list[Any] | None:
    """Return the names of a DataFrame's columns or of the records' keys, and None for an array."""
    if is_records(X):
        return list(dict.fromkeys(key for record in X for key in record))
    if isinstance(X, Mapping) and not sparse.issparse(X):
        raise TypeError("X is a single dict. Pass a list of dicts, one for each row: [X].")
    frame = _as_frame(X)
    if isinstance(frame, nw.LazyFrame):
        raise TypeError("X is a lazy frame. Collect it first.")
    if not isinstance(frame, nw.DataFrame):
        return None
    if 0 in frame.shape:
        raise ValueError(f"X needs at least one row and one column; got shape {frame.shape}.")
    return frame.columns


def named_columns(X: Any, names: Sequence[Any]) -> list[Column]:
    """Return these columns of a DataFrame or of a list of dicts."""
    if is_records(X):
        return [Column(name, _objects(_cells_of(X, name), len(X))) for name in names]
    frame = _as_frame(X)
    present = set(frame.columns)
    if missing := [name for name in names if name not in present]:
        raise ValueError(f"X lacks columns that were there in fit: {missing}.")
    return [_from_series(frame.get_column(name)) for name in names]


def array_columns(X: Any) -> list[Column]:
    """Return the columns of an array or of a list of rows, named by position."""
    mask = np.ma.getmask(X) if np.ma.isMaskedArray(X) else np.False_
    # As objects, the rows of a list keep their numbers apart from their text.
    dtype = object if isinstance(X, list | tuple) else None
    array = check_array(X, dtype=dtype, ensure_all_finite=False, input_name="X")
    missing = np.broadcast_to(mask, array.shape).T
    return [
        Column(j, _with_gaps(values[~missing[j]], missing[j]) if missing[j].any() else values)
        for j, values in enumerate(array.T)
    ]


def _cells_of(records: Sequence[Mapping[Any, Any]], name: Any) -> Iterable[Any]:
    for number, record in enumerate(records):
        if not isinstance(record, Mapping):
            raise TypeError(f"Record {number} is a {type(record).__name__}, not a dict.")
        if name not in record:
            raise ValueError(f"Record {number} lacks {name!r}. Give None for a missing value.")
        yield record[name]


def _objects(cells: Iterable[Any], count: int) -> Array:
    return np.fromiter(cells, object, count)


def _with_gaps(present: Array, missing: Array) -> Array:
    """Put None among the cells. NaN would turn integers into floats, and round the large ones."""
    values = np.full(len(missing), None)
    values[~missing] = _objects(present, len(present)) if present.dtype.kind in "fmM" else present
    return values


def _from_series(series: nw.Series[Any]) -> Column:
    dtype = series.dtype
    if dtype.is_nested():
        raise unusable(series.name, str(dtype))
    if dtype == nw.Datetime:
        series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
    if dtype in (nw.Int128, nw.UInt128):  # NumPy has no such type
        return Column(series.name, _objects(series.to_list(), len(series)))
    is_categorical = dtype in (nw.Categorical, nw.Enum)
    if (is_categorical or dtype.is_integer()) and (missing := series.is_null()).any():
        values = _with_gaps(series.filter(~missing).to_numpy(), missing.to_numpy())
    else:
        values = series.to_numpy()
    return Column(series.name, values, is_categorical)
