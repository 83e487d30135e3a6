"""Reads X for an estimator. Plain input takes a short path, and the rest scikit-learn's checks."""

from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, get_polars
from scipy import sparse
from sklearn.utils.validation import validate_data

from fastmlp._estimators.frames import pandas_values, polars_values
from fastmlp._network import matrix_of, readable_width
from fastmlp._network.arrays import (
    READABLE_DTYPES,
    as_matrix,
    has_mask,
    is_by_column,
    is_readable,
    keeping_gaps,
    refuse_masked,
    refuse_nat,
)
from fastmlp._typing import Array, Data


def read_features(model: Any, X: Data, *, reset: bool = False, by_column: bool = False) -> Data:
    """Check X's features against the model's, or with `reset` note them. The engine checks values.

    Returns rows that the engine reads. With `by_column`, which only prediction can use, it may
    instead return X's columns without a copy: a Fortran-ordered array or a tuple of arrays.
    """
    state = model.__dict__
    names = state.get("feature_names_in_")
    if names is None and (width := readable_width(X)):
        if reset:
            model.n_features_in_ = width
        if width == state.get("n_features_in_"):
            return X
    elif not reset and (plain := plain_values(X, names, by_column)) is not None:
        if type(plain) is tuple:
            if len(plain) == state.get("n_features_in_"):
                return plain
        elif plain.shape[1:] == (state.get("n_features_in_"),) and plain.size:
            if is_readable(plain) or (by_column and is_by_column(plain)):
                return plain
            if plain.dtype.kind in "biuf":
                return as_matrix(plain)
    return validated(model, X, reset)


def validated(model: Any, X: Data, reset: bool) -> Data:
    if sparse.issparse(X) and X.dtype.kind != "c":
        state = model.__dict__
        if "feature_names_in_" not in state and X.shape[1:] == (state.get("n_features_in_"),):
            return as_matrix(X)
        return validate_data(model, as_matrix(X), reset=reset, skip_check_array=True)
    refuse_masked(X, "X")
    X = keeping_gaps(X)
    is_numeric = isinstance(X, np.ndarray) and X.dtype.kind in "biuf"
    if is_numeric and not X.dtype.isnative:
        X = X.astype(X.dtype.newbyteorder("="), order="C")
    X = validate_data(
        model, X, reset=reset, accept_sparse=True, dtype=READABLE_DTYPES, ensure_all_finite=False
    )
    if not is_numeric and isinstance(X, np.ndarray):
        refuse_nat(X, "X")
    return as_matrix(X)


def plain_values(X: Data, names: Array | None, by_column: bool) -> Data:
    """Return X as an array or a tuple of columns, or None if its type or names are unusual."""
    kind = type(X)
    try:
        if kind is list and names is None and (cells := matrix_of(X)) is not None:
            return cells
        if kind in (np.ndarray, list, tuple):
            return np.asarray(X) if names is None and not has_mask(X) else None
        if (pandas := get_pandas()) and kind is pandas.DataFrame:
            if names is None:
                has_the_names = type(X.columns) is pandas.RangeIndex
            else:
                has_the_names = X.columns.tolist() == names.tolist()
            return pandas_values(X, by_column) if has_the_names else None
        if (polars := get_polars()) and kind is polars.DataFrame:
            has_the_names = names is not None and X.columns == names.tolist()
            return polars_values(X, by_column) if has_the_names else None
    except (OverflowError, TypeError, ValueError):  # scikit-learn's checks will name the cause
        pass
    return None
