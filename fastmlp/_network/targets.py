"""Targets as the engine takes them, and quantiles as users get them."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastmlp._network.arrays import as_finite, as_present
from fastmlp._typing import Array, Quantile


def as_codes(values: ArrayLike, stop: int, name: str) -> Array:
    """Return a non-empty 1-D array of integers from 0 to stop - 1."""
    codes = as_present(values, name)
    if codes.ndim != 1 or codes.dtype.kind not in "iu" or not codes.size:
        raise ValueError(f"{name} must be a 1-D array of integers, and not empty.")
    if codes.min() < 0 or codes.max() >= stop:
        raise ValueError(f"{name} must hold numbers from 0 to {stop - 1}.")
    return codes


def as_columns(y: Array, dtype: DTypeLike) -> Array:
    """Return (rows, columns) numbers, with NaN where y is masked and nowhere else."""
    if isinstance(y, np.ma.MaskedArray):
        present = ~np.ma.getmaskarray(y)
        targets = np.full(y.shape, np.nan, dtype)
        targets[present] = as_finite(y.data[present], dtype, "y")
    else:
        targets = as_finite(y, dtype, "y")
    return targets[:, None] if targets.ndim == 1 else targets


def for_loss(targets: Array, loss: str, quantile: Quantile) -> Array:
    """Give each quantile of a list its column. Refuse targets for which the loss has no minimum."""
    if loss == "poisson" and (targets < 0).any():
        raise ValueError("The Poisson loss needs y >= 0, but y has negative values.")
    if loss == "binary_cross_entropy" and not ((targets >= 0) & (targets <= 1)).all():
        raise ValueError("The binary cross-entropy needs y from 0 to 1, with none missing.")
    if loss != "quantile" or not np.ndim(quantile):
        return targets
    if targets.shape[1:] != (1,):
        raise ValueError(f"A list of quantiles needs one target, but y has shape {targets.shape}.")
    return targets.repeat(np.size(quantile), axis=1)


def has_target(targets: Array) -> Array:
    """Say for each row whether any of its targets is present."""
    return np.asarray(~np.isnan(targets).all(axis=1))


def ranks_of(values: ArrayLike) -> Array:
    return np.argsort(np.argsort(values, kind="stable"))


def uncrossed(outputs: Array, quantiles: Quantile) -> Array:
    """Put each row's values in the order of the quantiles, which never raises their summed loss."""
    if outputs.shape[1] != np.size(quantiles):
        raise ValueError(f"{outputs.shape[1]} outputs cannot give the quantiles {quantiles}.")
    outputs.sort(axis=1)
    return outputs.take(ranks_of(quantiles), axis=1)
