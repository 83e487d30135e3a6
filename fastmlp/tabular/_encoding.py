"""Turn a table's numbers and category codes into a network's inputs."""

from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder

Floats = NDArray[np.floating[Any]]

_LARGEST = 1e300  # the difference of two such numbers is still finite
_CLIP = 3.0  # in interquartile ranges
_MAX_LEVELS = 32
_MIN_LEVEL_ROWS = 2
_MAX_BINS = 48
_TOTAL_BINS = 384
_RELEVANCE_ROWS = 4_000
_RELEVANCE_FLOOR = 0.01  # of the mean, so that no column is switched off


def _finite_values(column: Floats) -> Floats:
    values = column[np.abs(column) < _LARGEST]
    return values if len(values) else np.zeros(1)


class SmoothScaler(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Scale one column by median and interquartile range, then clip it smoothly.

    Missing values become the median, with a flag if the training rows had any.
    """

    def fit(self, X: Floats, y: object = None) -> Self:
        """Learn the centre and the spread of X, (n_rows, 1)."""
        low, q1, self.median_, q3, high = np.quantile(_finite_values(X), [0, 0.25, 0.5, 0.75, 1])
        # A constant column teaches nothing: an infinite spread maps all its values to zero.
        self.spread_ = (q3 - q1) or (high - low) / 2 or np.inf
        self.flags_missing_ = bool(np.isnan(X).any() and not np.isnan(X).all())
        return self

    def transform(self, X: Floats) -> Floats:
        """Return (n_rows, 1), or (n_rows, 2) with the flag."""
        centred = np.nan_to_num(np.clip(X, -_LARGEST, _LARGEST) - self.median_)
        clipped = _CLIP * (centred / np.hypot(_CLIP * self.spread_, centred))
        return np.hstack([clipped, np.isnan(X)]) if self.flags_missing_ else clipped


class PiecewiseLinearEncoder(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Encode one column as one centred ramp per quantile bin (Gorishniy et al., 2022)."""

    def __init__(self, n_bins: int) -> None:
        self.n_bins = n_bins

    def fit(self, X: Floats, y: object = None) -> Self:
        """Learn the bins of X, (n_rows, 1). Tied quantiles merge."""
        values = _finite_values(X)
        edges = np.unique(np.quantile(values, np.linspace(0, 1, self.n_bins + 1)))
        self.edges_ = edges if len(edges) > 2 else edges[:1]  # one ramp is only the column again
        self.centres_ = self._ramps(values[:, None]).mean(axis=0)
        return self

    def transform(self, X: Floats) -> Floats:
        """Return (n_rows, n_ramps), all zero for a missing value."""
        # Neighbouring ramps move together, so many of them would drown the other inputs.
        height = 3 / np.sqrt(max(len(self.centres_), 9))
        encoded: Floats = height * (self._ramps(X) - self.centres_)
        encoded[np.isnan(X[:, 0])] = 0
        return encoded

    def _ramps(self, X: Floats) -> Floats:
        low, high = self.edges_[:-1], self.edges_[1:]
        ramps: Floats = (np.clip(X, low, high) - low) / (high - low)
        return ramps


def _category_encoder(codes: Floats, is_classification: bool, seed: int) -> Any:
    """One-hot encode the common levels; with more levels than that, add target means."""
    one_hot = OneHotEncoder(
        sparse_output=False,
        dtype=np.float32,
        handle_unknown="infrequent_if_exist",
        min_frequency=_MIN_LEVEL_ROWS,
        max_categories=_MAX_LEVELS,
    )
    if len(np.unique(codes)) <= _MAX_LEVELS:
        return one_hot.set_output(transform="default")
    target_means = TargetEncoder(
        target_type="auto" if is_classification else "continuous",
        cv=KFold(shuffle=True, random_state=seed),
    )
    both = make_union(one_hot, make_pipeline(target_means, StandardScaler(with_std=False)))
    return both.set_output(transform="default")


def _relevance(
    blocks: list[Floats], y: NDArray[Any], weights: Floats, is_classification: bool, seed: int
) -> Floats:
    """Score each block of inputs by a small forest's importances. The mean square is one."""
    rows = np.random.RandomState(seed).permutation(len(y))[:_RELEVANCE_ROWS]
    labels = np.unique(y[rows])
    # Any two labels need only one indicator.
    targets = y[rows, None] == labels if is_classification and len(labels) > 2 else y[rows]
    forest = ExtraTreesRegressor(16, min_samples_leaf=5, max_features=0.5, random_state=seed)
    forest.fit(np.hstack([block[rows] for block in blocks]), targets, weights[rows])
    owners = np.repeat(np.arange(len(blocks)), [block.shape[1] for block in blocks])
    importance = np.bincount(owners, forest.feature_importances_).clip(min=0)
    importance += _RELEVANCE_FLOOR / len(blocks)
    relevance: Floats = np.sqrt(importance / importance.mean())
    return relevance


class TableEncoder:
    """All the encoders of one training fold.

    The first `n_plain` inputs are the scaled numbers and the categories; the ramps of the
    numbers follow. Every input is multiplied by its column's relevance, which lets a network
    pass over useless columns as trees do.
    """

    def __init__(self, is_category: list[bool], is_classification: bool, seed: int) -> None:
        self.is_category = is_category
        self.is_classification = is_classification
        self.seed = seed

    def fit_transform(self, X: Floats, y: NDArray[Any], weights: Floats) -> NDArray[np.float32]:
        """Fit and encode the training rows. No row's target means include its own target."""
        self.steps: list[tuple[int, Any]] = [
            (j, _category_encoder(X[:, j], self.is_classification, self.seed))
            if is_category
            else (j, SmoothScaler())
            for j, is_category in enumerate(self.is_category)
        ]
        with config_context(enable_metadata_routing=False):  # or TargetEncoder demands groups
            plain = [step.fit_transform(X[:, [j]], y) for j, step in self.steps]
        self.n_plain = self.n_inputs = sum(block.shape[1] for block in plain)
        self.relevance = _relevance(plain, y, weights, self.is_classification, self.seed)

        # The bins are a fixed budget, shared out by relevance, so wide tables stay affordable.
        numbers = np.flatnonzero(np.logical_not(self.is_category))
        shares = self.relevance[numbers] / self.relevance[numbers].sum()
        for j, share in zip(numbers, shares, strict=True):
            ramps = PiecewiseLinearEncoder(min(int(share * _TOTAL_BINS), _MAX_BINS)).fit(X[:, [j]])
            self.steps.append((int(j), ramps))
            self.n_inputs += len(ramps.centres_)
        return self._assemble(X, plain)

    def transform(self, X: Floats) -> NDArray[np.float32]:
        """Encode other rows. Returns (n_rows, n_inputs)."""
        return self._assemble(X, [])

    def _assemble(self, X: Floats, known_blocks: list[Floats]) -> NDArray[np.float32]:
        inputs = np.empty((len(X), self.n_inputs), dtype=np.float32)
        start = 0
        for index, (j, step) in enumerate(self.steps):
            block = known_blocks[index] if index < len(known_blocks) else step.transform(X[:, [j]])
            inputs[:, start : start + block.shape[1]] = block * self.relevance[j]
            start += block.shape[1]
        return inputs
