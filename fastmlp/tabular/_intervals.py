"""Prediction intervals: a small network gives each row's spread, and held-out rows its meaning.

The network predicts the middle and the half width of the range that holds most of a row's
residuals. A held-out row's score is its residual's distance from that middle in half widths, and
the quantiles of these scores turn any coverage into two bounds.
"""

from typing import Any

import numpy as np
from scipy.special import ndtri

from fastmlp._network import Network
from fastmlp._typing import Array

SPREAD_SETTINGS: dict[str, Any] = {
    "activation": "silu",
    "loss": "quantile",
    "quantile": 0.92,
    "hidden_layer_sizes": (32, 32),
    "learning_rate_init": 0.02,
    "weight_decay": 0.3,
}
SPREAD_EPOCHS = 0.5  # as a share of the other networks'
BASE_HALF_WIDTH = 0.3  # added to all, in mean absolute residuals, as no row is ever certain

_LEAST_VARIANCE_KEPT = 0.7
_DEVIATES = np.linspace(-5, 5, 201)  # the scores are kept at the levels of these normal deviates


def spread_inputs(plain_inputs: Array, outputs: Array) -> Array:
    return np.concatenate([plain_inputs, outputs], 1, dtype=np.float32)


def spread_targets(residuals: Array, unit: Array) -> Array:
    """A high quantile of the negated residuals is a low one of the residuals themselves."""
    return np.hstack([residuals / unit, -residuals / unit])


def spread_network(fitted: Any, unit: Array) -> Network:
    """Turn a network fitted to `spread_targets` into one that gives (middles, half widths).

    Its last layer is linear, so the change goes into the weights.
    """
    mixture = np.kron([[0.5, 0.5], [-0.5, 0.5]], np.diag(unit))
    coefs, intercepts = list(fitted.coefs_), list(fitted.intercepts_)
    coefs[-1], intercepts[-1] = coefs[-1] @ mixture, intercepts[-1] @ mixture
    return Network.from_weights(coefs, intercepts, activation=fitted.activation, n_threads=1)


def score_quantiles(scores: Array, weights: Array) -> Array:
    """Return one target's scores at the levels of _DEVIATES.

    Among n rows, a new one falls below the k-th with probability k / (n + 1). Past the first and
    the last, the tails are taken as normal.
    """
    known = np.flatnonzero(~np.isnan(scores))
    if len(known) < 2:
        return np.full(len(_DEVIATES), np.nan)
    order = known[scores[known].argsort()]
    scores, weights = scores[order], weights[order] / weights[order].mean()
    deviates = ndtri((weights.cumsum() - weights / 2 + 0.5) / (len(scores) + 1))
    inside = _DEVIATES.clip(deviates[0], deviates[-1])
    slope = np.ptp(scores) / np.ptp(deviates)
    return np.asarray(np.interp(inside, deviates, scores) + slope * (_DEVIATES - inside))


def narrowed(quantiles: Array, excess_variance: Array) -> Array:
    """Take from each target's scores the variance that the whole ensemble will average away."""
    low, median, high = (
        np.array([np.interp(deviate, _DEVIATES, scores) for scores in quantiles])
        for deviate in (-1, 0, 1)
    )
    variance = np.maximum(((high - low) / 2) ** 2, 1e-30)
    factors = np.sqrt(np.maximum(1 - excess_variance / variance, _LEAST_VARIANCE_KEPT))
    return np.asarray(median[:, None] + factors[:, None] * (quantiles - median[:, None]))


def score_bounds(quantiles: Array, coverage: float) -> Array:
    """Return (targets, 2): the scores that leave equal shares of the rows below and above."""
    deviates = ndtri((1 - coverage) / 2) * np.array([1, -1])
    return np.array([np.interp(deviates, _DEVIATES, scores) for scores in quantiles])
