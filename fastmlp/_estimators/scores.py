"""The regressor's scores, on checked arrays in which NaN is a missing target."""

import numpy as np
from sklearn.metrics import d2_pinball_score

from fastmlp._network.targets import has_target
from fastmlp._typing import Array


def r_squared(predicted: Array, y: Array, weights: Array | None) -> float:
    """Average R² over outputs, overwriting `predicted`. A constant one scores 1 if matched."""
    weights = np.ones(len(y)) if weights is None else weights
    if (missing := np.isnan(y)).any():
        scores = [
            r_squared(predicted[rows, column, None], y[rows, column, None], weights[rows])
            for column, rows in enumerate(~missing.T)
            if weights[rows].sum()
        ]
        return float(np.mean(scores))
    # einsum sums in float64 without a float64 copy, and one buffer serves both differences.
    gaps = np.subtract(predicted, y, out=predicted)
    error = np.einsum("i,ij,ij->j", weights, gaps, gaps)
    np.subtract(y, np.einsum("i,ij->j", weights, y) / weights.sum(), out=gaps)
    spread = np.einsum("i,ij,ij->j", weights, gaps, gaps)
    return float(1 - np.divide(error, spread, out=np.sign(error), where=spread != 0).mean())


def d_squared(predicted: Array, y: Array, weights: Array | None, quantiles: Array) -> float:
    """Average, over the quantiles, the share of the pinball loss that the model explains."""
    rows = has_target(y)
    weights = None if weights is None else weights[rows]
    scores = [
        d2_pinball_score(y[rows], column, sample_weight=weights, alpha=float(quantile))
        for column, quantile in zip(predicted[rows].T, quantiles, strict=True)
    ]
    return float(np.mean(scores))
