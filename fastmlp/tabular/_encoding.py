"""Turn a table's numbers and category codes into a network's inputs."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import config_context
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.model_selection import KFold
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, StandardScaler, TargetEncoder
from sklearn.utils import gen_batches

Floats = NDArray[np.floating[Any]]

_LARGEST = 1e300  # the difference of two such numbers is still finite
_CLIP = 3.0  # in interquartile ranges
_MAX_LEVELS = 32
_MIN_LEVEL_ROWS = 2
_MAX_BINS = 48
_TOTAL_BINS = 384  # shared by the numbers, so that wide tables stay affordable
BATCH_ROWS = 16_384  # encoded at a time, which bounds the float64 intermediates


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
        batches = gen_batches(len(values), BATCH_ROWS)
        totals = [self._ramps(values[rows, None]).sum(axis=0) for rows in batches]
        self.centres_ = np.sum(totals, axis=0) / len(values)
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
    n_levels = len(np.unique(codes))
    if n_levels == 1:
        return SmoothScaler()  # zero for any level, as for a constant number
    one_hot = OneHotEncoder(
        sparse_output=False,
        dtype=np.float32,
        handle_unknown="infrequent_if_exist",
        min_frequency=_MIN_LEVEL_ROWS,
        max_categories=_MAX_LEVELS,
    )
    if n_levels <= _MAX_LEVELS:
        return one_hot.set_output(transform="default")
    target_means = TargetEncoder(
        target_type="auto" if is_classification else "continuous",
        cv=KFold(shuffle=True, random_state=seed),
    )
    both = make_union(one_hot, make_pipeline(target_means, StandardScaler(with_std=False)))
    return both.set_output(transform="default")


class TableEncoder:
    """All the encoders of one training fold.

    The first `n_plain` inputs are the scaled numbers and the categories; the ramps of the
    numbers follow.
    """

    def __init__(self, is_category: list[bool], is_classification: bool, seed: int) -> None:
        self.is_category = is_category
        self.is_classification = is_classification
        self.seed = seed

    def fit_transform(self, X: Floats, y: NDArray[Any]) -> NDArray[np.float32]:
        """Fit and encode the training rows. No row's target means include its own target."""
        self.steps: list[tuple[int, Any]] = [
            (j, _category_encoder(X[:, j], self.is_classification, self.seed))
            if is_category
            else (j, SmoothScaler())
            for j, is_category in enumerate(self.is_category)
        ]
        with config_context(enable_metadata_routing=False):  # or TargetEncoder demands groups
            plain = [step.fit_transform(X[:, [j]], y).astype(np.float32) for j, step in self.steps]
        self.n_plain = self.n_inputs = sum(block.shape[1] for block in plain)

        numbers = [j for j, is_category in enumerate(self.is_category) if not is_category]
        for j in numbers:
            n_bins = min(_TOTAL_BINS // len(numbers), _MAX_BINS)
            ramps = PiecewiseLinearEncoder(n_bins).fit(X[:, [j]])
            self.steps.append((j, ramps))
            self.n_inputs += len(ramps.centres_)
        return self._assemble(X, plain)

    def transform(self, X: Floats) -> NDArray[np.float32]:
        """Encode other rows. Returns (n_rows, n_inputs)."""
        return self._assemble(X, [])

    def _assemble(self, X: Floats, known_blocks: Sequence[Floats]) -> NDArray[np.float32]:
        inputs = np.empty((len(X), self.n_inputs), dtype=np.float32)
        for rows in gen_batches(len(X), BATCH_ROWS):
            blocks = [block[rows] for block in known_blocks]
            blocks += [step.transform(X[rows, j, None]) for j, step in self.steps[len(blocks) :]]
            np.concatenate(blocks, axis=1, out=inputs[rows])
        return inputs
