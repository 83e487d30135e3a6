"""What an ensemble is to predict: all that differs between classes and numbers in training."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import xlogy

from fastmlp._estimators.classifier import MLPClassifier
from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._typing import Array
from fastmlp.tabular._number_inputs import centre_and_spread

_MAX_SUMMARIES = 16  # more targets or classes are mixed at random into so many for the encoders
_FAR = 5.0  # in spreads; under a robust loss the encoders see no target beyond


def _mixture(n_columns: int, random: np.random.RandomState) -> Array:
    if n_columns <= _MAX_SUMMARIES:
        return np.eye(n_columns)
    return random.normal(size=(n_columns, _MAX_SUMMARIES))


def _standardised(summaries: Array, weights: Array) -> Array:
    centred = summaries - np.average(summaries, 0, weights)
    return np.asarray(centred / (np.sqrt(np.average(centred**2, 0, weights).mean()) or 1))


@dataclass
class Classes:
    """The targets are codes from 0, of shape (rows,), and every code occurs."""

    n_classes: int
    has_intervals = False

    def network(self, **settings: Any) -> MLPClassifier:
        return MLPClassifier(**settings)

    def strata(self, y: Array) -> Array:
        return y

    def unlearned(self, y: Array, train: Array) -> Array:
        """Return a row for each class that the training rows lack."""
        first_rows = np.unique(y, return_index=True)[1]
        return np.asarray(first_rows[np.bincount(y[train], minlength=self.n_classes) == 0])

    def scaling(self, y: Array, weights: Array) -> tuple[Array, Array]:
        return np.zeros(1), np.ones(1)

    def scaled(self, y: Array, centre: Array, scale: Array) -> Array:
        return y

    def summaries(self, y: Array, weights: Array, random: np.random.RandomState) -> Array:
        mixture = _mixture(self.n_classes, random)[:, int(self.n_classes == 2) :]
        return _standardised(mixture[y], weights)

    def losses(self, outputs: Array, y: Array) -> Array:
        """Each row's Brier score, which a few rows cannot dominate as they can the log loss."""
        errors = outputs.astype(float)
        errors[np.arange(len(y)), y] -= 1
        return np.asarray(np.einsum("ij,ij->i", errors, errors))


@dataclass
class Numbers:
    """The targets have the shape (rows, targets), with NaN for a missing one."""

    loss: str
    quantile: Any = 0.5

    @property
    def has_intervals(self) -> bool:
        return np.ndim(self.quantile) == 0

    @property
    def is_robust(self) -> bool:
        return self.loss not in ("squared_error", "poisson")

    def network(self, **settings: Any) -> MLPRegressor:
        return MLPRegressor(self.loss, quantile=self.quantile, **settings)

    def strata(self, y: Array) -> Array:
        return np.zeros(len(y), int)

    def unlearned(self, y: Array, train: Array) -> Array:
        """Return a row for each target that the training rows lack."""
        known = ~np.isnan(y)
        return np.asarray(known.argmax(0)[~known[train].any(0)])

    def scaling(self, y: Array, weights: Array) -> tuple[Array, Array]:
        """Return each target's centre and scale. A constant has scale 0, and so is exact."""
        known = ~np.isnan(y.T)
        pairs = [self._scaling(t[rows], weights[rows]) for t, rows in zip(y.T, known, strict=True)]
        centre, scale = np.array(pairs).T.copy()
        return centre, scale

    def _scaling(self, y: Array, weights: Array) -> tuple[float, float]:
        if self.is_robust:
            return centre_and_spread(y, weights)
        shares = weights / weights.sum()
        if self.loss == "poisson":
            return 0.0, np.sum(y * shares)
        # Differences from one target keep their precision far from zero, and ratios to the
        # largest difference can be squared.
        centre = y[0] + np.sum((y - y[0]) * shares)
        size = np.abs(y - centre).max() or 1
        return centre, size * np.sqrt(np.sum(((y - centre) / size) ** 2 * shares))

    def scaled(self, y: Array, centre: Array, scale: Array) -> Array:
        scaled = (y - centre) / np.where(scale > 0, scale, np.inf)
        return np.asarray(scaled.clip(-1e15, 1e15))  # float32 can square these

    def summaries(self, y: Array, weights: Array, random: np.random.RandomState) -> Array:
        y = np.nan_to_num(y, nan=float(self.loss == "poisson"))  # the centre
        y = y.clip(-_FAR, _FAR) if self.is_robust else y
        return _standardised(np.einsum("ij,jk->ik", y, _mixture(y.shape[1], random)), weights)

    def losses(self, outputs: Array, y: Array) -> Array:
        """Each row's loss, summed over its known targets."""
        errors = y - outputs
        if self.loss == "squared_error":
            losses = errors**2
        elif self.loss == "poisson":
            losses = xlogy(y, y / np.maximum(outputs, 1e-30)) - errors
        elif self.loss == "huber":
            losses = np.where(np.abs(errors) < 1, errors**2 / 2, np.abs(errors) - 0.5)
        else:  # the median's loss is half the absolute error
            quantile = np.asarray(self.quantile)
            losses = np.maximum(quantile * errors, (quantile - 1) * errors)
        return np.asarray(np.nansum(losses, 1))


Goal = Classes | Numbers
