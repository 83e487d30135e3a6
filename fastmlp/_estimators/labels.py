"""Class labels of any type, to and from integer codes, and their weights."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from narwhals.dependencies import get_pandas, get_polars
from scipy import sparse
from sklearn.utils import column_or_1d
from sklearn.utils.class_weight import compute_class_weight

from fastmlp._network import positions_in
from fastmlp._network.arrays import as_finite, as_masked, as_present, has_mask, well_formed
from fastmlp._typing import Array, Data


def as_dense(y: Data) -> Array:
    """Return a sparse y as an array, with one byte for each entry of an indicator matrix."""
    y = well_formed(well_formed(y).tocsr())
    if y.ndim == 2 and y.shape[1] > 1 and y.has_canonical_format and (y.data == 1).all():
        y = sparse.csr_array((np.ones(len(y.data), np.int8), y.indices, y.indptr), y.shape)
    return np.asarray(y.toarray())


def is_series(y: Data) -> bool:
    pandas, polars = get_pandas(), get_polars()
    return bool(
        (pandas and isinstance(y, pandas.Series)) or (polars and isinstance(y, polars.Series))
    )


def as_targets(y: Data, *, keep_mask: bool = False, warn: bool = True) -> Array:
    """Return y as a 1-D array, or a 2-D one with several columns. It is masked only if need be."""
    targets: Array = y
    if type(y) is not np.ndarray:
        if keep_mask and has_mask(y):
            targets = as_masked(y)
        elif is_series(y):
            targets = y.to_numpy()  # asarray is slower, and would pad Polars's text to one width
        else:
            targets = as_dense(y) if sparse.issparse(y) else as_present(y, "y")
    if targets.ndim == 1 or (targets.ndim == 2 and targets.shape[1] > 1):
        return targets
    column_or_1d(np.empty(targets.shape, bool), warn=warn)  # warns of one column, refuses the rest
    return targets[:, 0]


def as_indicators(y: Array) -> Array:
    """Return a multilabel target as (rows, labels) booleans."""
    if y.dtype.kind in "biu" and y.itemsize == 1 and y.view(np.uint8).max() <= 1:
        return np.ascontiguousarray(y).view(bool)
    values = y if y.dtype.kind in "biu" else as_finite(y, np.float64, "A 2-D y")
    indicators = np.ascontiguousarray(values == 1)
    if np.count_nonzero(values) != np.count_nonzero(indicators):
        raise ValueError(
            "Unknown label type: a y with several columns is multilabel and must hold only 0 and "
            "1. For several multiclass outputs, use MultiOutputClassifier."
        )
    return indicators


def small_span(labels: Array) -> int | None:
    """Return max + 1 for many small non-negative integers, which tables handle far quicker."""
    if (
        labels.size < 1000
        or labels.dtype.kind not in "iu"
        or not np.can_cast(labels.dtype, np.intp)
    ):
        return None
    span = int(labels.max()) + 1
    return span if span <= labels.size and labels.min() >= 0 else None


def find_classes(labels: Array) -> Array:
    """Return the sorted distinct labels."""
    if not labels.size:
        raise ValueError("There must be at least one class.")
    if labels.dtype.kind in "OT":  # hashing is far quicker than sorting Python objects
        try:
            classes = np.array(sorted(set(labels.tolist())))
        except TypeError as error:
            raise ValueError(f"y has missing labels or mixes their types: {error}") from error
    elif (span := small_span(labels)) is not None:
        classes = np.flatnonzero(np.bincount(labels, minlength=span)).astype(labels.dtype)
    else:
        classes = np.unique(labels)
    if classes.ndim != 1 or classes.dtype.kind == "c":
        raise ValueError("Unknown label type: each label must be one real number, string or such.")
    if classes.dtype.kind == "f" and (as_finite(classes, np.float64, "y") % 1).any():
        raise ValueError("Unknown label type: y is continuous. Use MLPRegressor to predict it.")
    if (classes != classes).any() or (classes.dtype == object and None in classes.tolist()):
        raise ValueError("y has missing labels.")
    return classes


def encode(labels: Array, classes: Array) -> Array:
    """Return each label's position in `classes`, as int32."""
    kinds = labels.dtype.kind + classes.dtype.kind
    if labels.dtype != classes.dtype and (
        kinds in ("UU", "SS", "MM", "mm") or not kinds.strip("biuf")
    ):
        common = np.result_type(labels, classes)
        if common.kind != "f" or "f" in kinds:  # floats would merge large integers
            labels, classes = labels.astype(common, copy=False), classes.astype(common, copy=False)
    if kinds[0] not in "OT" and (codes := positions_in(classes, labels)) is not None:
        return codes
    positions = {label: code for code, label in enumerate(classes.tolist())}
    try:
        return np.fromiter(map(positions.__getitem__, labels.tolist()), np.int32, len(labels))
    except KeyError as error:
        raise ValueError(
            f"y has the label {error.args[0]!r}, which is not among the classes {classes}."
        ) from None


def class_factors(class_weight: Mapping[Any, float] | str, classes: Array, totals: Array) -> Array:
    """Return what class_weight multiplies each class by, given the classes' total weights."""
    if isinstance(class_weight, str):
        share = totals.sum() / len(totals)
        return np.asarray(np.divide(share, totals, out=np.zeros(len(totals)), where=totals != 0))
    given = compute_class_weight(dict(class_weight), classes=classes, y=classes)
    if ((factors := as_finite(given, np.float64, "class_weight")) < 0).any():
        raise ValueError(f"class_weight must not be negative: {class_weight}.")
    return factors
