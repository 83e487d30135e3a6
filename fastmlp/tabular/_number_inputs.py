"""Learns the inputs that stand for one number."""

import numpy as np

from fastmlp._typing import Array
from fastmlp.tabular._inputs import Ramps, Scaled, bend

LARGEST = 1e300  # the difference of two such numbers is still finite
SATURATED = 1e6  # in spreads; the bent tail is level long before
BEND = 3.0  # in spreads
MAX_BINS = 32
_FEW_VALUES = 16
_SCALED_DEVIATION = 0.7  # for a feature of average importance
_RAMPS_HEIGHT = 4.0  # the root of the sum of their squares, likewise
_NARROWEST = 1e-300  # its inverse is still finite


def quantiles(values: Array, weights: Array, levels: Array | list[float]) -> Array:
    return np.asarray(np.quantile(values, levels, weights=weights, method="inverted_cdf"))


def centre_and_spread(values: Array, weights: Array) -> tuple[float, float]:
    """Return the median and the interquartile range.

    Where most values are one, the spread is the typical distance of the others from it. The range
    would let one large value shrink all the rest.
    """
    first, median, third = quantiles(values, weights, [0.25, 0.5, 0.75])
    differs = values != median
    if third > first or not differs.any():
        return median, third - first
    return median, quantiles(np.abs(values[differs] - median), weights[differs], [0.5])[0]


def _distinct(feature: Array) -> Array:
    """Values that differ only by rounding, as 0.1 + 0.2 and 0.3 do, count as one."""
    values = np.unique(feature)
    if len(values) < 2:
        return values
    sizes = np.maximum(np.abs(values[1:]), np.median(np.abs(values)))
    return np.asarray(values[np.r_[True, np.diff(values) > 1e-10 * sizes.clip(max=np.ptp(values))]])


class Number:
    """A feature's different values in the training rows, with their weights."""

    def __init__(self, source: int, feature: Array, weights: Array) -> None:
        self.source = source
        is_finite = np.abs(feature) < LARGEST
        self.values = _distinct(feature[is_finite])
        self.weights = np.bincount(self.ranks(feature[is_finite]), weights[is_finite])
        self.has_gaps = len(self.values) > 0 and bool(np.isnan(feature).any())

    def ranks(self, feature: Array) -> Array:
        """Return each row's position among the values, which float32 holds well, or -1."""
        return np.where(np.isnan(feature), -1, self.values[1:].searchsorted(feature, "right"))

    def scaled(self, height: float) -> Scaled:
        """Values beyond the training range count as its ends, so a sentinel does no harm."""
        median, spread = map(float, centre_and_spread(self.values, self.weights))
        others = self.values != median
        if len(self.values) > _FEW_VALUES and self.weights[~others].sum() > self.weights.sum() / 4:
            # In a count or an amount that is often zero, leaving zero is most of the news.
            near = quantiles(np.abs(self.values[others] - median), self.weights[others], [0.25])[0]
            spread = min(spread, float(near) / BEND)
        spread = max(spread, _NARROWEST)
        low = max(float(self.values[0]), median - SATURATED * spread)
        high = min(float(self.values[-1]), median + SATURATED * spread)
        slope = 1 / (BEND * spread)
        bent = bend((self.values.clip(low, high) - median) * slope)
        variance = np.average((bent - np.average(bent, 0, self.weights)) ** 2, 0, self.weights)
        height *= _SCALED_DEVIATION / max(float(np.sqrt(variance)), 0.1 / BEND)
        return Scaled(*(np.array([x]) for x in (self.source, low, high, slope, median, height)))

    def ramps(self, n_bins: int, gains: Array, height: float) -> Ramps:
        """`gains` says for each value how much the forest gains by a cut just below it."""
        edges = self._edges(min(n_bins, MAX_BINS), gains)
        low, high = self.values[edges[:-1]], self.values[edges[1:]]
        widths = np.maximum(high - low, _NARROWEST)
        shares = self.weights / self.weights.sum()
        means = [
            np.sum((self.values.clip(start, stop) - start) * shares)
            for start, stop in zip(low, high, strict=True)
        ]
        # Neighbouring ramps move together, so many of them would drown the other inputs. Those
        # that the forest cuts are taller.
        bin_gains = np.diff(gains.cumsum()[edges])
        heights = np.cbrt(bin_gains / (bin_gains.mean() or 1) + 0.1)
        heights *= height * _RAMPS_HEIGHT / np.sqrt(max(len(low), 9) * np.mean(heights**2))
        slopes = heights / widths
        return Ramps(np.full(len(low), self.source), low, high, slopes, slopes * means)

    def _edges(self, n_bins: int, gains: Array) -> Array:
        """Return positions among the values: half at quantiles, and half around the best cuts."""
        if len(self.values) <= n_bins + 1:
            return np.arange(len(self.values))
        # A value that many rows share would otherwise take most of the quantiles.
        totals = np.minimum(self.weights, self.weights.sum() / n_bins).cumsum()
        spaced = totals.searchsorted(np.linspace(0, totals[-1], n_bins // 2 + 1)[1:-1])
        cuts = np.flatnonzero(gains[1:]) + 1
        best = cuts[np.argsort(-gains[cuts], kind="stable")[: n_bins // 4]]
        return np.unique(np.r_[0, spaced, best - 1, best, len(self.values) - 1])
