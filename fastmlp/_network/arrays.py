"""Brings the user's arrays into a form that the engine reads, copying only when it must."""

import copy
import math
from collections import deque

import numpy as np
from narwhals.dependencies import get_pandas
from numpy.typing import ArrayLike, DTypeLike
from scipy import sparse

from fastmlp._engine.rows import SOURCE_DTYPES
from fastmlp._engine.rows import is_readable as is_readable
from fastmlp._typing import Array, Data, FloatType

# scikit-learn's check_array converts every other dtype to the first.
READABLE_DTYPES = [np.dtype(name) for name in ("float64", *SOURCE_DTYPES)]
NAT_AS_NUMBER = float(np.iinfo(np.int64).min)  # what a cast makes of a missing date or duration


def holds_any(values: Data, kinds: type | tuple[type, ...]) -> bool:
    """Say whether this is a list, or the like, with an item of one of these types."""
    if isinstance(values, (list, tuple, deque)):
        for kind in set(map(type, values)):
            if issubclass(kind, kinds):
                return True
    return False


def has_mask(values: Data) -> bool:
    """Say whether this is a masked array, or a list of them, in which any entry is masked."""
    if isinstance(values, np.ma.MaskedArray):
        return np.ma.is_masked(values)
    return holds_any(values, np.ma.MaskedArray) and any(map(np.ma.is_masked, values))


def as_masked(values: Data) -> Array:
    """Join the masks of a sequence's items, which NumPy does only for lists and tuples."""
    return np.ma.asarray(list(values) if isinstance(values, deque) else values)


def refuse_masked(values: Data, name: str) -> None:
    """NumPy's conversions would read the values under the mask."""
    if has_mask(values):
        raise ValueError(f"{name} has masked entries, which are missing values. Fill or drop them.")


def refuse_nat(numbers: Array, name: str) -> None:
    """Check floats that were cast from dates, durations or objects."""
    if NAT_AS_NUMBER in numbers:
        raise ValueError(f"{name} contains NaT, a missing date or duration. Fill or drop it.")


def keeping_gaps(values: Data) -> Data:
    """Return a pandas frame with a missing category as objects with NaN, and all else as it is.

    If the other columns hold integers, pandas would convert that gap to some integer.
    """
    if (pandas := get_pandas()) and isinstance(values, pandas.DataFrame):
        for position, dtype in enumerate(values.dtypes.tolist()):
            if isinstance(dtype, pandas.CategoricalDtype) and values.iloc[:, position].hasnans:
                return values.astype(object).mask(values.isna(), np.nan)
    return values


def as_present(values: Data, name: str) -> Array:
    if type(values) is np.ndarray:
        return values
    refuse_masked(values, name)
    array = np.asarray(keeping_gaps(values))
    if array.dtype.kind in "US" and holds_any(values, (float, np.floating, list, tuple)):
        cells = np.array(values, object)  # as text, NaN has become "nan"
        if (cells != cells).any():
            raise ValueError(f"{name} has NaN, a missing value, among its text. Fill or drop it.")
    return array


def is_by_column(X: Data) -> bool:
    """Say whether X has contiguous columns, which prediction reads in place."""
    return type(X) is np.ndarray and is_readable(X.T)


def as_matrix(X: Data, *, by_column: bool = False) -> Data:
    """Return X as a readable array or a CSR matrix. The engine checks the values."""
    if is_readable(X):
        return X
    matrix: Data = as_csr(X) if sparse.issparse(X) else as_present(X, "X")
    if matrix.ndim != 2:
        raise ValueError(f"X must be 2-D, with one row for each sample, not {matrix.ndim}-D.")
    if matrix.dtype.kind not in "biufO":
        raise ValueError(f"X must hold real numbers, not {matrix.dtype}.")
    if matrix.dtype.kind == "O" or matrix.dtype.itemsize > 8:
        if sparse.issparse(matrix):  # its own astype would sum duplicates in the caller's arrays
            matrix = copy.copy(matrix)
            matrix.data = matrix.data.astype(np.float64)
        else:
            matrix = as_finite(matrix, np.float64, "X")
    if sparse.issparse(matrix) or is_readable(matrix) or (by_column and is_by_column(matrix)):
        return matrix
    return np.require(matrix, matrix.dtype.newbyteorder("="), ["C", "A"])


def as_csr(X: Data) -> Data:
    """Convert any sparse format. The engine checks a CSR matrix as it reads it."""
    return X if X.format == "csr" else well_formed(X).tocsr()


def well_formed(X: Data) -> Data:
    """Return a sparse matrix that is safe for SciPy's conversions, which trust the indices."""
    try:
        if X.format in ("csr", "csc", "bsr"):
            X = copy.copy(X)  # the check rebinds the arrays
            X.check_format(full_check=True)
            if X.indptr[-1] <= 0 and X.indptr.any():  # SciPy looks no further if it seems empty
                raise ValueError("its indptr decreases")
        elif X.format == "coo":
            X = sparse.coo_array((X.data, X.coords), shape=X.shape)
        elif X.format == "dia":
            X = sparse.dia_array((X.data, X.offsets), shape=X.shape)
        elif X.format == "lil" and not (
            len(X.rows) == X.shape[0] and list(map(len, X.rows)) == list(map(len, X.data))
        ):
            raise ValueError("its rows and data differ in length")
    except ValueError as error:
        raise ValueError(f"The sparse matrix is malformed: {error}") from error
    return X


def as_finite(values: ArrayLike, dtype: DTypeLike, name: str) -> Array:
    """Return a C-ordered array of `dtype`, refusing values that are not finite in it."""
    array = as_present(values, name)
    kind = array.dtype.kind
    if kind == "c":
        raise ValueError(f"{name} must hold real numbers, not {array.dtype}.")
    if array.dtype != dtype or not (array.flags.c_contiguous and array.flags.aligned):
        try:
            with np.errstate(over="ignore"):
                array = array.astype(dtype, order="C")
        except (TypeError, ValueError) as error:
            raise ValueError(f"{name} must hold numbers, with none missing: {error}") from error
        if kind in "mMO":
            refuse_nat(array, name)
    if 0 in np.isfinite(array).tobytes():  # on a mini-batch, far quicker than all()
        raise ValueError(f"{name} contains NaN, infinity or a value too large for {array.dtype}.")
    return array


def as_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array | None:
    """Return one float64 weight for each row, or None."""
    if sample_weight is None:
        return None
    weights = as_finite(sample_weight, np.float64, "sample_weight")
    if weights.ndim == 0:
        return np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}, but X has {n_rows} rows.")
    return weights


def aligned_empty(shape: tuple[int, ...], dtype: FloatType) -> Array:
    """Start at a cache line, so that vector loads do not straddle two."""
    size = math.prod(shape)
    memory = np.empty(size + 64 // dtype.itemsize, dtype)
    start = -memory.ctypes.data % 64 // dtype.itemsize
    return memory[start : start + size].reshape(shape)


def realigned(coef: Data) -> Data:
    """Copy weights to the start of a cache line. Memory maps stay shared between processes."""
    if not (type(coef) is np.ndarray and coef.flags.writeable and coef.dtype.kind == "f"):
        return coef
    aligned = aligned_empty(coef.shape, coef.dtype)
    aligned[...] = coef
    return aligned
