"""The regressor: one or several numeric targets."""

import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.metaestimators import available_if

from fastmlp._estimators import docs
from fastmlp._estimators.base import BaseMLP, can_partial_fit, one_column
from fastmlp._estimators.features import read_features
from fastmlp._estimators.labels import as_targets
from fastmlp._estimators.parameters import settings_method
from fastmlp._estimators.scores import d_squared, r_squared
from fastmlp._network import Rows, inference
from fastmlp._network.arrays import as_weights
from fastmlp._network.targets import as_columns, for_loss, has_target, ranks_of, uncrossed
from fastmlp._storage.stored import public
from fastmlp._typing import Array, Data, Quantile


@public
@dataclass(eq=False, repr=False)
class MLPRegressor(RegressorMixin, BaseMLP):  # type: ignore[misc]
    """A multi-layer perceptron for one or several numeric targets.

    It replaces ``sklearn.neural_network.MLPRegressor``, and gives the same model for the same
    seed.

    Parameters
    ----------
    loss : str, default="squared_error"
        Or "poisson" (for y >= 0, predicted through exp), "absolute_error", "huber" or "quantile".
    {parameters}
    quantile : float or list of float, default=0.5
        What ``loss="quantile"`` predicts. A list gives a column for each, and they never cross.
    huber_delta : float, default=1.0
        The error at which ``loss="huber"`` turns from squared to linear.

    Attributes
    ----------
    quantiles_ : ndarray of shape (n_quantiles,)
        The quantile of each column of ``predict``; only if ``quantile`` was a list.
    {attributes}

    Examples
    --------
    >>> X = np.linspace(-2, 2, 400)[:, None]
    >>> model = MLPRegressor(learning_rate_init=0.01, random_state=0).fit(X, X[:, 0] ** 2)
    >>> model.predict([[1.0]]).round(1)
    array([1.])
    """

    loss: str = "squared_error"
    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    quantile: Quantile = 0.5
    huber_delta: float = 1.0

    _allows_missing_targets = True

    @available_if(can_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Data, y: Data, sample_weight: ArrayLike | None = None) -> Self:
        """Train for one epoch on these rows, carrying on from earlier calls.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their target values, of which masked ones are missing.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.

        Returns
        -------
        self
        """
        return self._partial_fit(X, y, sample_weight)

    def predict(self, X: Data) -> Array:
        """Predict the targets.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,), (n_samples, n_outputs) or (n_samples, n_quantiles)
        """
        layers, X = self._layers(), read_features(self, X, by_column=True)
        outputs = inference.outputs(layers, X, self.n_threads, self.out_activation_)
        if "quantiles_" in self.__dict__:
            return uncrossed(outputs, self.quantiles_)
        return outputs.ravel() if self.n_outputs_ == 1 else outputs

    def score(self, X: Data, y: Data, sample_weight: ArrayLike | None = None) -> float:
        """Compute R², averaged over the outputs, or for a list of quantiles their mean pinball D².

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their target values. Masked ones are left out.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.

        Returns
        -------
        float
        """
        predicted = np.array(self.predict(X), np.float64)
        predicted = predicted.reshape(len(predicted), -1)
        y = as_columns(as_targets(y, keep_mask=True, warn=False), np.float64)
        is_list = "quantiles_" in self.__dict__
        if y.shape != (expected := (len(predicted), 1) if is_list else predicted.shape):
            raise ValueError(f"y has shape {y.shape}, but X and the model need {expected}.")
        weights, known = as_weights(sample_weight, len(y)), has_target(y)
        if not (known if weights is None else weights[known]).sum():
            raise ValueError("There is nothing to score: no row has both a target and a weight.")
        if is_list:
            return d_squared(predicted, y, weights, self.quantiles_)
        if known.sum() < 2:  # scikit-learn warns that R² is undefined
            return float(r2_score([0], [0]))
        if math.isnan(score := r_squared(predicted, y, weights)):
            raise ValueError("The sums of squares in R² overflow. Scale y and sample_weight.")
        return score

    def _learn_targets(self, y: Array, classes: ArrayLike | None) -> None:
        self._note_quantiles()
        self.n_outputs_ = np.size(self.quantile) * (1 if y.ndim == 1 else y.shape[1])
        self.out_activation_ = self._trainable_output()

    def _continue_targets(self, y: Array, classes: ArrayLike | None, *, incremental: bool) -> None:
        state = self.__dict__
        if "out_activation_" not in state or "n_outputs_" not in state:
            state.setdefault("out_activation_", self._trainable_output())
            self._check_outputs()
        if (self.loss == "poisson") != (self.out_activation_ == "exp"):
            raise ValueError("A fitted model cannot switch to or from loss='poisson': fit anew.")
        self._note_quantiles()

    def _note_quantiles(self) -> None:
        if self.loss == "quantile" and np.ndim(self.quantile):
            self.quantiles_ = np.array(self.quantile, np.float64)
        elif "quantiles_" in self.__dict__:
            del self.quantiles_

    def _trainable_output(self) -> str:
        return "exp" if self.loss == "poisson" else "identity"

    def _encode(self, y: Array) -> Array:
        targets = for_loss(as_columns(y, self._dtype), self.loss, self.quantile)
        if targets.shape[1] != self.n_outputs_:
            raise ValueError(
                f"The model has {self.n_outputs_} outputs, but y's columns and quantile ask for "
                f"{targets.shape[1]}. Fit anew to change their number."
            )
        return targets

    def _default_score(
        self, rows: Rows, order: Array | None, targets: Array, weights: Array | None
    ) -> float:
        layers, function = self._layers(), self.out_activation_
        outputs = inference.outputs(layers, rows, self.n_threads, function, order=order)
        return r_squared(outputs, targets, weights)

    def _output_gradient(self, outputs: Array, output: int | None) -> Array:
        chosen = one_column(outputs, output, self.n_outputs_)
        if "quantiles_" in self.__dict__:  # the logit that sorting moves to the chosen column
            places = outputs.argsort(axis=1).argsort(axis=1)
            return np.asarray(places == ranks_of(self.quantiles_) @ chosen, outputs.dtype)
        slopes = outputs if self.out_activation_ == "exp" else np.ones_like(outputs)
        return np.asarray(slopes * chosen)


MLPRegressor._settings = settings_method(MLPRegressor)
docs.complete(MLPRegressor)
