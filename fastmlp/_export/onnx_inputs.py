"""A graph's inputs, from a sample of the user's rows."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from fastmlp._estimators.datasets import take_rows
from fastmlp._typing import Array, Data, FloatType

SAMPLE_ROWS = 100

Feed = dict[str, Array]  # each input's name and values, (rows, columns); text is of dtype object


def first_rows(X: Data) -> Data:
    rows = slice(SAMPLE_ROWS)
    return X.tocsr()[rows].toarray() if sparse.issparse(X) else take_rows(X, rows)


def values_of(column: Any) -> Array:
    """Return a narwhals column's first rows, in the dtype that the whole column needs."""
    dtype = column.to_numpy().dtype
    if dtype.kind not in "biuf":
        dtype = np.array(column.drop_nulls().to_list()).dtype
    if dtype.kind not in "biufU":
        raise TypeError(f"ONNX has no input for the column {column.name!r}, of {column.dtype}.")
    if dtype.kind != "U" and column.null_count():
        column, dtype = column.cast(nw.Float64), dtype if dtype.kind == "f" else np.dtype(float)
    return np.asarray(column.head(SAMPLE_ROWS).to_numpy(), object if dtype.kind == "U" else dtype)


def feed_of(X: Data, dtype: FloatType) -> Feed:
    """A DataFrame has an input for each column. An array's unusual numbers become `dtype`."""
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return {str(each.name): values_of(each)[:, None] for each in frame.iter_columns()}
    array = np.asarray(first_rows(X))
    if array.dtype.kind == "U" or isinstance(array.flat[0], str):
        return {"X": array.astype(object)}
    return {"X": array if array.dtype in (np.float32, np.float64) else array.astype(dtype)}


def signatures(feed: Feed) -> dict[str, tuple[Any, list[int | None]]]:
    return {name: (values.dtype, [None, *values.shape[1:]]) for name, values in feed.items()}
