"""Lazy prediction over a Dask collection, by any fitted model."""

import copy
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from fastmlp._typing import Array, Data
from fastmlp.dask._reading import is_collection, partitions_of

# Dask does not track a DataFrame's lengths. Those that a fit makes carry them under this name.
KNOWN_LENGTHS = "_fastmlp_lengths"


def predict(model: Any, X: Data, method: str = "predict", **arguments: Any) -> da.Array:
    """Apply a fitted model to each partition of X, lazily.

    Parameters
    ----------
    model : estimator
        A fitted MLP or Tabular estimator. Later changes to it do not reach the result.
    X : dask.array.Array or dask.dataframe.DataFrame
        The rows.
    method : str, default="predict"
        Or another that gives an array with a row for each of X, such as "predict_proba" or
        "predict_interval".
    **arguments
        For the method.

    Returns
    -------
    dask.array.Array
        With a chunk for each partition. Those of a DataFrame have unknown lengths.
    """
    if not is_collection(X):
        raise TypeError(f"X must be a Dask array or DataFrame, not {type(X).__name__}.")
    if X.ndim != 2:
        raise ValueError(f"X must be 2-D, with one row for each sample, not {X.ndim}-D.")
    model = model.to_local() if hasattr(model, "to_local") else copy.deepcopy(model)
    # One blank row finds the result's shape and dtype, and refuses wrong columns at once.
    width = model.n_features_in_ if np.isnan(X.shape[1]) else X.shape[1]
    blank: Data = np.full((1, width), np.nan if get_tags(model).input_tags.allow_nan else 0.0)
    if isinstance(X, dd.DataFrame):
        blank = pd.DataFrame(blank, columns=X.columns)
    empty = getattr(model, method)(blank, **arguments)[:0]

    runs, shared = partitions_of(X), dask.delayed(model, traverse=False)
    unknown = [np.nan] * len(runs)
    lengths = X.chunks[0] if isinstance(X, da.Array) else getattr(X, KNOWN_LENGTHS, unknown)
    blocks = [
        da.from_delayed(
            dask.delayed(apply)(shared, run, method, arguments, empty),
            (length, *empty.shape[1:]),
            meta=empty,
        )
        for run, length in zip(runs, lengths, strict=True)
    ]
    return da.concatenate(blocks)


def apply(model: Any, X: Data, method: str, arguments: dict[str, Any], empty: Array) -> Data:
    return getattr(model, method)(X, **arguments) if X.shape[0] else empty
