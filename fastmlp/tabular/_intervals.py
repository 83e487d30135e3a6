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
from fastmlp.tabular._number_inputs import quantiles

SPREAD_SETTINGS: dict[str, Any] = {
    "activation": "silu",
    "loss": "quantile",
    "quantile": 0.92,
    "hidden_layer_sizes": (32, 32),
    "learning_rate_init": 0.02,
    "weight_decay": 0.3,
}
SPREAD_EPOCHS = 0.5  # as a share of the other networks'

_BASES = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)  # in mean absolute errors
_LEAST_VARIANCE_KEPT = 0.85  # the correction assumes normal scores, so it is kept small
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


def base_half_width(errors: Array, half_widths: Array, weights: Array) -> float:
    """Return what to add to all of one target's half widths: more, the less they can be trusted.

    `errors` are distances from the middles. The choice has the least pinball loss at 5% and 95%.
    """
    known = ~np.isnan(errors)
    errors, half_widths, weights = errors[known], half_widths[known], weights[known]
    if not errors.any():
        return 0.0
    levels = np.array([0.05, 0.95])

    def loss(base: float) -> float:
        widths = half_widths + base
        misses = errors[:, None] - np.outer(widths, quantiles(errors / widths, weights, levels))
        return float(
            np.average(np.maximum(levels * misses, (levels - 1) * misses).sum(1), 0, weights)
        )

    mean_error = float(np.average(np.abs(errors), 0, weights))
    return min((share * mean_error for share in _BASES), key=loss)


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


def narrowed(by_level: Array, excess_variance: Array) -> Array:
    """Take from each target's scores the variance that the whole ensemble will average away."""
    low, median, high = (
        np.array([np.interp(deviate, _DEVIATES, scores) for scores in by_level])
        for deviate in (-1, 0, 1)
    )
    variance = np.maximum(((high - low) / 2) ** 2, 1e-30)
    factors = np.sqrt(np.maximum(1 - excess_variance / variance, _LEAST_VARIANCE_KEPT))
    return np.asarray(median[:, None] + factors[:, None] * (by_level - median[:, None]))


def score_bounds(by_level: Array, coverage: float) -> Array:
    """Return (targets, 2): the scores that leave equal shares of the rows below and above."""
    deviates = ndtri((1 - coverage) / 2) * np.array([1, -1])
    return np.array([np.interp(deviates, _DEVIATES, scores) for scores in by_level])
