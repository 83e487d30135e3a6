"""The methods that the classifier and the regressor share."""

import warnings
from abc import abstractmethod
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags

from fastmlp._estimators.datasets import Given, LocalDataset, read_pair
from fastmlp._estimators.fitting import Datasets, Fit, reseed
from fastmlp._estimators.model import Model
from fastmlp._estimators.to_sklearn import to_sklearn
from fastmlp._network import inference
from fastmlp._typing import Array, Data

STOP_WARNINGS = {
    "max_iter": "Training reached max_iter={model.max_iter} before it converged.",
    "max_fun": "L-BFGS reached max_fun={model.max_fun} before it converged.",
    "line_search": "L-BFGS stopped early, as its line search failed. Scaling the data may help.",
    "diverged": (
        "Training diverged in epoch {model.n_iter_}, so epoch {model.best_iteration_} was kept. "
        "Scale the data or lower learning_rate_init."
    ),
}


def can_partial_fit(model: Model) -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
    return True


class BaseMLP(Model):
    """Fits a Model. A subclass whose rows are elsewhere overrides only `_read`."""

    def fit(
        self,
        X: Data,
        y: Data,
        sample_weight: ArrayLike | None = None,
        *,
        X_val: Data = None,
        y_val: Data = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Train until the loss or validation score stops improving, or for ``max_iter``.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,) or (n_samples, n_outputs)
            Their labels or target values. A regressor takes masked entries as missing.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.
        X_val, y_val, sample_weight_val : optional
            Rows for early stopping to judge by, instead of holding out some of X.

        Returns
        -------
        self
        """
        fit, validation = Fit(self, self._settings(), incremental=False), None
        if X_val is not None or y_val is not None or sample_weight_val is not None:
            if X_val is None or y_val is None:
                raise ValueError("Validation data needs both X_val and y_val.")
            if not self.early_stopping or self.solver == "lbfgs":
                raise ValueError("X_val is used only with early_stopping=True and 'adam' or 'sgd'.")
            validation = X_val, y_val, sample_weight_val
        reason = fit.run(lambda: self._read(fit, (X, y, sample_weight), validation))
        completed_schedule = reason == "max_iter" and self.learning_rate == "cosine"
        if reason in STOP_WARNINGS and not completed_schedule:
            warnings.warn(
                STOP_WARNINGS[reason].format(model=self), ConvergenceWarning, stacklevel=2
            )
        return self

    def set_params(self, **params: Any) -> Self:
        """Set parameters. On a fitted model they count from the next call.

        Parameters
        ----------
        **params
            New values, by the names of the constructor's parameters.

        Returns
        -------
        self
        """
        before = self.random_state
        super().set_params(**params)
        # Training notices a new integer itself, but cannot tell one stream from another.
        is_stream = isinstance(self.random_state, np.random.RandomState | None)
        if is_stream and self.random_state is not before and "_progress" in self.__dict__:
            reseed(self)
        return self

    def _partial_fit(
        self, X: Data, y: Data, sample_weight: ArrayLike | None, classes: ArrayLike | None = None
    ) -> Self:
        fit = Fit(self, self._settings().one_epoch, incremental=True)
        if self.early_stopping:
            raise ValueError("partial_fit cannot stop early: set early_stopping=False.")
        if self.learning_rate == "cosine":
            raise ValueError("partial_fit cannot use learning_rate='cosine', which needs an end.")
        fit.run(lambda: self._read(fit, (X, y, sample_weight), None, classes))
        return self

    def _read(
        self, fit: Fit, given: Given, validation: Given | None, classes: ArrayLike | None = None
    ) -> Datasets:
        """Check the data, from which a new model learns its shape. Training finds bad values."""
        matrix, y = read_pair(self, given, reset=fit.fresh)
        self._adapt(fit, matrix.dtype, y, classes)
        data, held = LocalDataset.of(self, given, matrix, y), None
        if given[2] is not None and not data.has_weight():  # training will not visit these rows
            data.rows.check(self._dtype)
        is_whole = data.has_missing and fit.fresh and not fit.incremental and y.ndim == 2
        if is_whole and (empty := np.flatnonzero(np.isnan(data.targets).all(axis=0))).size:
            raise ValueError(f"Every entry in column {empty[0]} of y is masked. Drop that target.")
        if validation:
            held = LocalDataset.of(self, validation, *read_pair(self, validation))
            held.rows.check(self._dtype)
        return data, held

    def _adapt(self, fit: Fit, X_dtype: np.dtype[Any], y: Array, classes: ArrayLike | None) -> None:
        """Settle the dtype and the outputs. A few rows of y will do if they have every label."""
        if fit.fresh:
            inferred = np.float32 if X_dtype == np.float32 or self.precision else np.float64
            self._dtype = np.dtype(inferred if self.dtype is None else self.dtype)
        elif "_dtype" not in self.__dict__:  # the weights were assigned by hand
            self._dtype = self._weights_dtype()
        if fit.fresh:
            self._learn_targets(y, classes)
        else:
            self._continue_targets(y, classes, incremental=fit.incremental)

    def hidden_activations(self, X: Data, layer: int = -1) -> Array:
        """Compute the values of one hidden layer, for example to use them as features.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        layer : int, default=-1
            The hidden layer, from 0, or from the end if negative.

        Returns
        -------
        ndarray of shape (n_samples, n_units)
        """
        self._check_outputs()
        return self._network().hidden_activations(self._matrix(X), layer)

    def input_gradient(self, X: Data, output: int | None = None) -> Array:
        """Compute how one output changes with each feature, at each row.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        output : int, optional
            The column of ``predict_proba``, or of a regressor's ``predict``. By default the only
            output, the second of two classes, or each row's predicted class among more.
            Multilabel and multi-output models have no default.

        Returns
        -------
        ndarray of shape (n_samples, n_features)
        """
        layers, X = self._layers(), self._matrix(X)
        self._require_trainable_output()
        outputs = inference.outputs(layers, X, self.n_threads, self.out_activation_)
        return self._network().backward(X, self._output_gradient(outputs, output))[1]

    @abstractmethod
    def _output_gradient(self, outputs: Array, output: int | None) -> Array:
        """Return the gradient of the chosen output by the logits, (rows, n_outputs_)."""

    def to_sklearn(self) -> Any:
        """Copy the fitted model into scikit-learn's own class, which predicts the same.

        Training settings that scikit-learn lacks, such as ``dropout``, are left out with a
        warning. Further training there starts with a new optimiser.

        Returns
        -------
        sklearn.neural_network.MLPClassifier or sklearn.neural_network.MLPRegressor

        Raises
        ------
        ValueError
            If scikit-learn cannot express the model's activation or labels.

        Examples
        --------
        >>> from fastmlp import MLPClassifier
        >>> model = MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], [5, 7])
        >>> model.to_sklearn().predict([[1]])
        array([7])
        """
        return to_sklearn(self)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags


def one_column(outputs: Array, output: int | None, columns: int) -> Array:
    """Return a (columns,) indicator of the output asked for."""
    if output is None and columns > 1:
        raise ValueError(f"The model has {columns} outputs: choose one with `output`.")
    if not (output is None or (isinstance(output, Integral) and -columns <= output < columns)):
        raise ValueError(f"output must be a column from 0 to {columns - 1}, not {output!r}.")
    return np.asarray(np.arange(columns) == (output or 0) % columns, outputs.dtype)
