"""Calls on lists, DataFrames and Fortran arrays, with text labels."""

from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import polars as pl

MANY_ROWS = "predict, 15,000 rows"
CALLS = {
    "predict, 1 row": 1,
    "partial_fit, 32 rows": 32,
    "score, 2,000 rows": 2000,
    MANY_ROWS: 15_000,
}
SHAPES = {"12-100-3": (12, 100, 3), "60-64-32-5": (60, 64, 32, 5), "784-100-10": (784, 100, 10)}


def _columns(X: np.ndarray) -> dict[str, np.ndarray]:
    return {f"feature {index}": column.copy() for index, column in enumerate(X.T)}


def _mixed(X: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(_columns(X)).astype({"feature 1": int, "feature 2": bool})


# name -> how it holds X, and how it holds y
HOLDERS: dict[str, tuple[Callable[..., Any], Callable[..., Any]]] = {
    "array": (np.asarray, np.asarray),
    "Fortran order": (np.asfortranarray, np.asarray),
    "list": (np.ndarray.tolist, np.ndarray.tolist),
    "pandas": (lambda X: pd.DataFrame(_columns(X)), pd.Series),
    "pandas of mixed types": (_mixed, pd.Series),
    "Polars": (lambda X: pl.DataFrame(_columns(X)), pl.Series),
}


def prepare(library: ModuleType, call: str, holder: str, shape: str) -> Callable[[], Any]:
    """Fit the library's classifier, and return the call."""
    (features, *hidden, classes), rows = SHAPES[shape], CALLS[call]
    X = np.random.default_rng(0).normal(size=(max(rows, 400), features))
    y = np.char.add("class ", X[:, :classes].argmax(axis=1).astype(str))
    hold_rows, hold_labels = HOLDERS[holder]
    model = library.MLPClassifier(tuple(hidden), max_iter=1, random_state=0)
    model.fit(hold_rows(X[:400]), y[:400])
    name = call.split(",")[0]
    labels = () if name == "predict" else (hold_labels(y[:rows]),)
    return partial(getattr(model, name), hold_rows(X[:rows]), *labels)
