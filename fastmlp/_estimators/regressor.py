"""The regressor: one or several numeric targets."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils.metaestimators import available_if

from fastmlp._estimators import docs
from fastmlp._estimators.base import BaseMLP, can_partial_fit, one_column
from fastmlp._estimators.parameters import settings_method
from fastmlp._network import Rows, inference
from fastmlp._network.arrays import as_finite
from fastmlp._network.network import check_targets
from fastmlp._storage.stored import public
from fastmlp._typing import Array, Data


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
    quantile : float, default=0.5
        The quantile that ``loss="quantile"`` predicts.
    huber_delta : float, default=1.0
        The error at which ``loss="huber"`` turns from squared to linear.

    Attributes
    ----------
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
    quantile: float = 0.5
    huber_delta: float = 1.0

    @available_if(can_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(self, X: Data, y: Data, sample_weight: ArrayLike | None = None) -> Self:
        """Train for one epoch on these rows, carrying on from earlier calls.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their target values.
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
        ndarray of shape (n_samples,) or (n_samples, n_outputs)
        """
        layers, X = self._layers(), self._matrix(X)
        outputs = inference.outputs(layers, X, self.n_threads, self.out_activation_)
        return outputs.ravel() if self.n_outputs_ == 1 else outputs

    def _learn_targets(self, y: Array, classes: ArrayLike | None) -> None:
        self.n_outputs_ = 1 if y.ndim == 1 else y.shape[1]
        self.out_activation_ = "exp" if self.loss == "poisson" else "identity"

    def _check_continuation(self, y: Array, *, incremental: bool) -> None:
        if (self.loss == "poisson") != (self.out_activation_ == "exp"):
            raise ValueError("A fitted model cannot switch to or from loss='poisson': fit anew.")

    def _encode(self, y: Array) -> Array:
        targets = as_finite(y, self._dtype, "y").reshape(len(y), -1)
        if targets.shape[1] != self.n_outputs_:
            raise ValueError(f"y has {targets.shape[1]} columns, but the model {self.n_outputs_}.")
        check_targets(targets, self.loss)
        return targets

    def _default_score(
        self, rows: Rows, order: Array | None, targets: Array, weights: Array | None
    ) -> float:
        """Return R², averaged over outputs. A constant output scores 1 if matched, else 0."""
        y, weights = targets, np.ones(len(targets)) if weights is None else weights
        layers = self._layers()
        # einsum sums in float64 without a float64 copy, and one buffer serves both differences.
        gaps = inference.outputs(layers, rows, self.n_threads, self.out_activation_, order=order)
        gaps -= y
        error = np.einsum("i,ij,ij->j", weights, gaps, gaps)
        np.subtract(y, np.einsum("i,ij->j", weights, y) / weights.sum(), out=gaps)
        spread = np.einsum("i,ij,ij->j", weights, gaps, gaps)
        return float(1 - np.divide(error, spread, out=np.sign(error), where=spread != 0).mean())

    def _output_gradient(self, outputs: Array, output: int | None) -> Array:
        slopes = outputs if self.out_activation_ == "exp" else np.ones_like(outputs)
        return np.asarray(slopes * one_column(outputs, output, self.n_outputs_))


MLPRegressor._settings = settings_method(MLPRegressor)
docs.complete(MLPRegressor)
