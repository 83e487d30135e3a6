"""The tabular regressor."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import Tags

from fastmlp._estimators.labels import as_targets
from fastmlp._estimators.scores import d_squared, r_squared
from fastmlp._network.rules import REGRESSION_LOSSES, RULES, number, one_of
from fastmlp._network.targets import as_columns, for_loss, has_target
from fastmlp._storage.stored import public
from fastmlp._typing import Array, Seed
from fastmlp.tabular._base import TabularEnsemble, Targets, row_weights
from fastmlp.tabular._cells import is_null
from fastmlp.tabular._goals import Numbers
from fastmlp.tabular._model import Ensemble, in_blocks

COVERAGE = number(lambda value: 0 < value < 1, "(0, 1)")
_LARGEST_TARGET = 1e250  # times any float32 output, it is still finite


def target_columns(y: Any, *, warn: bool = False) -> Array:
    """Return (rows, targets), with NaN where y is masked, or is missing among several targets."""
    values = as_targets(y, keep_mask=True, warn=warn)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: y must hold real numbers.")
    if values.ndim == 2:
        cells = np.asarray(values)
        missing = np.vectorize(is_null, "?")(cells) if cells.dtype == object else cells != cells
        values = np.ma.masked_where(missing, values)
    columns = as_columns(values, np.float64)
    if (np.abs(columns) > _LARGEST_TARGET).any():
        raise ValueError(
            f"y has values beyond {_LARGEST_TARGET:g}, which could overflow. Scale it."
        )
    return columns


class Amounts(Targets):
    """A row without any target gets no weight."""

    def __init__(self, loss: str, quantile: Any) -> None:
        one_of(*REGRESSION_LOSSES).check("loss", loss)
        RULES["quantile"].check("quantile", quantile)
        if loss != "quantile" and (np.ndim(quantile) or quantile != 0.5):
            raise ValueError(f"quantile is used only with loss='quantile', not {loss!r}.")
        self.goal: Numbers = Numbers(loss, np.asarray(quantile, float).tolist())
        self.lowest: Array | None = None

    def learn(self, y: Any, sample_weight: ArrayLike | None) -> tuple[Array, Array]:
        columns, weights = self.read(y, sample_weight)
        kept = columns[weights > 0]
        if (empty := np.flatnonzero(np.isnan(kept).all(0))).size:
            raise ValueError(f"y has no value of positive weight for target {empty[0]}.")
        # A target that was never negative is not predicted to be, and a rate is above zero.
        least = np.nanmin(kept, 0)
        self.lowest = np.where(least < 0, -np.inf, least / 2)
        if self.goal.loss == "poisson":
            self.lowest = np.maximum(self.lowest, np.finfo(np.float32).tiny)
        return columns, weights

    def read(self, y: Any, sample_weight: ArrayLike | None) -> tuple[Array, Array]:
        columns = target_columns(y, warn=True)
        if self.lowest is not None and columns.shape[1] != len(self.lowest):
            raise ValueError(f"y_val has {columns.shape[1]} targets, but y {len(self.lowest)}.")
        for_loss(columns, self.goal.loss, self.goal.quantile)  # refuses what the loss cannot take
        return columns, row_weights(sample_weight, len(columns)) * has_target(columns)

    def complete(self, ensemble: Ensemble) -> dict[str, Any]:
        ensemble.lowest = self.lowest
        return {}


@public
class TabularRegressor(RegressorMixin, TabularEnsemble):  # type: ignore[misc]
    """An ensemble of MLP regressors that takes a raw table and needs no settings.

    Each validation split fits its own encoders and two networks, kept at their best epochs.
    Their predictions are averaged, with more weight on the encoding that validated better.
    The targets are standardised for training and restored in predictions.

    Parameters
    ----------
    n_splits : int, default=5
        How many validation splits to train on, with two networks each. Time grows in
        proportion. Five make one cross-validation, and more repeat it with new folds.
    loss : str, default="squared_error"
        Or "absolute_error", "huber" (linear past one interquartile range of the target),
        "poisson" (for y >= 0, with positive predictions) or "quantile".
    quantile : float or list of float, default=0.5
        What ``loss="quantile"`` predicts. The quantiles of a list never cross.
    column_kinds : dict, optional
        Overrules how the named columns are read, as in :class:`TabularClassifier`.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, the encoders and the networks.
    n_threads : int or None, default=None
        The most threads to use; by default, the cores this process may use. Splits train side by
        side. The result is the same for any number.
    verbose : bool, default=False
        Whether to print a line per split. ``set_callbacks`` takes a progress bar too.

    Attributes
    ----------
    column_kinds_ : dict
        How each column was read: "number", "date", "category", "text", "ignore" or "empty".
    feature_importances_ : ndarray of shape (n_features_in_,)
        How much the validation loss rises when each column is shuffled, as shares of the total.
    blend_ : ndarray of shape (2,)
        The weights of the networks on scaled numbers and on piecewise-linear numbers.
    networks_ : list of MLPRegressor
        The fitted networks, two per split. They take encoded rows, not raw ones.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in ``fit``, if they were all strings.

    Examples
    --------
    >>> X = [[30, "flat"], [None, "flat"], [120, "house"], [150, "house"]] * 10
    >>> y = [100_000, 150_000, 400_000, 500_000] * 10
    >>> TabularRegressor(random_state=0).fit(X, y).predict([[120, "house"]]).round(-5)
    array([400000.])
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        loss: str = "squared_error",
        quantile: float | Sequence[float] = 0.5,
        column_kinds: Mapping[Any, str] | None = None,
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_splits, column_kinds, random_state, n_threads, verbose)
        self.loss = loss
        self.quantile = quantile

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags

    def _targets(self) -> Amounts:
        return Amounts(self.loss, self.quantile)

    def predict(self, X: Any) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : DataFrame, list of dicts or array-like of shape (n_samples, n_features)
            Raw rows. Named columns are matched by name, and extra ones ignored.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_targets) or (n_samples, n_quantiles)
            In the units of the ``y`` given to ``fit``.
        """
        table, ensemble = self._read(X), self._ensemble
        values = in_blocks(ensemble.values, table, self.n_threads)
        return values[:, 0] if values.shape[1] == 1 and ensemble.quantiles is None else values

    def predict_interval(self, X: Any, coverage: float = 0.9) -> Array:
        """Predict a range for each target, as wide as that row is uncertain.

        The ranges are calibrated on validation rows, so the coverage holds on average over new
        rows that resemble those.

        Parameters
        ----------
        X : DataFrame, list of dicts or array-like of shape (n_samples, n_features)
            Raw rows. Named columns are matched by name, and extra ones ignored.
        coverage : float, default=0.9
            The share of the targets that should lie within their ranges.

        Returns
        -------
        ndarray of shape (n_samples, 2) or (n_samples, n_targets, 2)
            The lower and the upper bounds.
        """
        COVERAGE.check("coverage", coverage)
        table, ensemble = self._read(X), self._ensemble
        bounds = in_blocks(partial(ensemble.intervals, coverage=coverage), table, self.n_threads)
        return bounds[:, 0] if bounds.shape[1] == 1 else bounds

    def score(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute R², averaged over the targets, or for a list of quantiles their mean pinball D².

        Parameters
        ----------
        X : DataFrame, list of dicts or array-like of shape (n_samples, n_features)
            Raw rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets. Missing ones are left out.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight.

        Returns
        -------
        float
        """
        predicted, columns = self.predict(X), target_columns(y)
        predicted, quantiles = predicted.reshape(len(predicted), -1), self._ensemble.quantiles
        expected = predicted.shape if quantiles is None else (len(predicted), 1)
        if columns.shape != expected:
            raise ValueError(f"y has shape {columns.shape}, but X and the model need {expected}.")
        weights, centre = row_weights(sample_weight, len(columns)), self._ensemble.centre
        if not weights[has_target(columns)].any():
            raise ValueError("y has no target of positive weight.")
        centred = predicted - centre, columns - centre, weights  # sums far from zero would round
        return r_squared(*centred) if quantiles is None else d_squared(*centred, quantiles)
