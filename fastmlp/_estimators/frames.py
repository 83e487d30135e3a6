"""Takes the numbers out of a pandas or Polars frame, by the quickest way for its shape.

The result is an array, a tuple of columns that only prediction can use, or None for a frame that
scikit-learn's checks must read. pandas may hold all columns in one array, or each apart, as after
`read_csv`. Every column held apart then costs time of its own, however few its rows.
"""

import numpy as np
from narwhals.dependencies import get_pandas

from fastmlp._network import matrix_of
from fastmlp._network.arrays import as_matrix, is_readable
from fastmlp._typing import Array, Data

FEW_CELLS = 2048  # making this many dense costs less than making a sparse matrix
FEW_ROWS = 4096  # copying this many costs less than taking each column out of a DataFrame
FEW_COLUMNS = 32  # visiting this many costs no more than asking for their dtypes


def pandas_values(X: Data, by_column: bool) -> Data:
    if (rows := len(X)) > FEW_ROWS:
        return pandas_columns(X) if by_column else None
    if rows == 1:
        row = X.iloc[0].to_numpy()[None]
        if row.dtype == object:  # booleans beside numbers
            return as_matrix(row)
        if row.dtype != bool:  # in which a missing category would have become True
            return row
    return pandas_numbers(X)


def dtypes_of(X: Data) -> set[Data]:
    return set(X.dtypes.tolist())


def pandas_numbers(X: Data) -> Data:
    """Return one array, if every column holds numbers."""
    dtypes = dtypes_of(X)
    if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        return X.to_numpy(np.result_type(*dtypes))
    for dtype in dtypes:
        cells = dtype.categories.dtype if dtype.name == "category" else dtype
        stays_sparse = isinstance(dtype, get_pandas().SparseDtype) and X.size > FEW_CELLS
        if cells.kind not in "biuf" or stays_sparse:
            return None
    return X.to_numpy(np.float64, na_value=np.nan)


def pandas_columns(X: Data) -> Data:
    """Return a view of each column, or of the one array that holds them all."""
    if not X.shape[1]:
        return None
    columns = (column.values for _, column in X.items())
    if not isinstance(first := next(columns), np.ndarray):
        if hasattr(X, "sparse"):
            return None
    elif lies_in_one_array(X, first):
        return X.to_numpy()  # a view
    return as_columns([np.asarray(column) for column in (first, *columns)])


def lies_in_one_array(X: Data, first_column: Array) -> bool:
    """Say whether `to_numpy` gives a view. The last test decides; the others save its cost."""
    rows, width = X.shape
    room = getattr(first_column.base, "size", 0)
    return (
        (room >= rows * width or not first_column.flags.contiguous)
        and (width <= FEW_COLUMNS or len(dtypes_of(X)) == 1)
        and np.may_share_memory(X.iloc[:1].to_numpy(), first_column)
    )


def polars_values(X: Data, by_column: bool) -> Data:
    if len(X) == 1:  # to_numpy would wake Polars's threads
        return matrix_of([list(X.row(0))])
    if len(X) <= FEW_ROWS:
        return X.to_numpy()
    return as_columns([column.to_numpy() for column in X.iter_columns()]) if by_column else None


def as_columns(columns: list[Array]) -> tuple[Array, ...] | None:
    if not all(is_readable(column[:, None]) for column in columns):
        return None
    return tuple(map(np.ascontiguousarray, columns))
