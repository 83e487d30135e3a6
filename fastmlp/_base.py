"""What the classifier and the regressor share: parameters, input checks and fitted attributes."""

import warnings
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from fastmlp._arrays import as_matrix
from fastmlp._dataset import Dataset, Holdout
from fastmlp._engine.layers import Layers
from fastmlp._engine.rows import SOURCE_DTYPES, is_readable
from fastmlp._fitting import reseed, train
from fastmlp._network import Network
from fastmlp._parameters import ParameterCheck
from fastmlp._portable import PortableMixin
from fastmlp._progress import Progress
from fastmlp._typing import Array, Data, FloatType, Init, Seed

# check_array converts every other dtype to the first.
KEPT_DTYPES = [np.dtype(name) for name in ("float64", *SOURCE_DTYPES)]

# For prediction, a loss only has to imply the right output function.
LOSS_FOR_OUTPUT = {
    "softmax": "softmax_cross_entropy",
    "logistic": "binary_cross_entropy",
    "identity": "squared_error",
    "exp": "poisson",
}

STOP_WARNINGS = {
    "max_iter": "Training reached max_iter={model.max_iter} before it converged.",
    "max_fun": "L-BFGS reached max_fun={model.max_fun} before it converged.",
    "line_search": "L-BFGS stopped early, as its line search failed. Scaling the data may help.",
    "diverged": (
        "Training diverged in epoch {model.n_iter_}, so epoch {model.best_iteration_} was kept. "
        "Scale the data or lower learning_rate_init."
    ),
}


def can_partial_fit(model: "BaseMLP") -> bool:
    if model.solver == "lbfgs":
        raise AttributeError("partial_fit needs solver='adam' or 'sgd', not 'lbfgs'.")
    return True


@dataclass(eq=False, repr=False)
class BaseMLP(PortableMixin, CallbackSupportMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """The dataclass writes __init__. Subclasses add the positional parameters and their own."""

    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Seed = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    n_threads: int | None = None
    dtype: Any = None
    dropout: float = 0.0
    l1_alpha: float = 0.0
    weight_decay: float = 0.0
    init: Init = "glorot"
    scoring: Any = None

    _check_parameters: ClassVar[ParameterCheck]

    # Not annotated, so not fields. Each subclass makes some of the first four its parameters.
    loss = "log_loss"
    label_smoothing = 0.0
    quantile = 0.5
    huber_delta = 1.0

    if TYPE_CHECKING:

        def _declare_attributes(self) -> None:
            self.hidden_layer_sizes: int | Sequence[int]
            self.activation: str
            self.coefs_: list[Array]
            self.intercepts_: list[Array]
            self.loss_: float
            self.loss_curve_: list[float]
            self.best_loss_: float | None
            self.validation_scores_: list[float] | None
            self.validation_loss_curve_: list[float] | None
            self.best_validation_score_: float | None
            self.best_iteration_: int | None
            self.stop_reason_: str | None
            self.n_iter_: int
            self.t_: int
            self.n_outputs_: int
            self.out_activation_: str
            self._dtype: FloatType
            self._progress: Progress

    @abstractmethod
    def _learn_targets(self, y: Array, classes: ArrayLike | None) -> None:
        """Set n_outputs_, out_activation_ and what else describes the targets of a new model."""

    @abstractmethod
    def _encode(self, y: Array) -> Array:
        """Return the engine's targets, refusing a y that does not suit the model."""

    def _weigh_classes(self, data: Dataset, held: Dataset | None) -> None:
        """Fold class weights, if the model has any, into the datasets' weights."""

    @abstractmethod
    def _default_score(self, holdout: Holdout) -> float:
        """Return what score() would, without its checks and copies."""

    @abstractmethod
    def _check_continuation(self, y: Array, *, incremental: bool) -> None:
        """Refuse targets or parameters of its own that a fitted model cannot carry on with."""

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
            Their labels or target values.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.
        X_val, y_val, sample_weight_val : optional
            Rows for early stopping to judge by, instead of holding out some of X.

        Returns
        -------
        self
        """
        self._check_parameters(self)
        validation = None
        if X_val is not None or y_val is not None or sample_weight_val is not None:
            if X_val is None or y_val is None:
                raise ValueError("Validation data needs both X_val and y_val.")
            if not self.early_stopping or self.solver == "lbfgs":
                raise ValueError("X_val is used only with early_stopping=True and 'adam' or 'sgd'.")
            validation = X_val, y_val, sample_weight_val
        reason = train(self, (X, y, sample_weight), incremental=False, validation=validation)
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
        if is_stream and self.random_state is not before and "_progress" in vars(self):
            reseed(self)
        return self

    def _partial_fit(
        self, X: Data, y: Data, sample_weight: ArrayLike | None, classes: ArrayLike | None = None
    ) -> Self:
        self._check_parameters(self)
        if self.early_stopping:
            raise ValueError("partial_fit cannot stop early: set early_stopping=False.")
        if self.learning_rate == "cosine":
            raise ValueError("partial_fit cannot use learning_rate='cosine', which needs an end.")
        train(self, (X, y, sample_weight), incremental=True, classes=classes)
        self.stop_reason_ = None
        return self

    def _matrix(self, X: Data, *, reset: bool = False) -> Data:
        """Check X's features, or with `reset` note them. Plain arrays take a short path."""
        state = vars(self)
        if is_readable(X) and X.size and "feature_names_in_" not in state:
            if reset:
                self.n_features_in_ = X.shape[1]
            if X.shape[1] == state.get("n_features_in_"):
                return X
        if sparse.issparse(X) and X.dtype.kind != "c":
            X = as_matrix(X)
            return validate_data(self, X, reset=reset, skip_check_array=True)
        if isinstance(X, np.ndarray) and not X.dtype.isnative:
            X = X.astype(X.dtype.newbyteorder("="), order="C")
        X = validate_data(
            self, X, reset=reset, accept_sparse=True, dtype=KEPT_DTYPES, ensure_all_finite=False
        )
        return as_matrix(X)

    def _weights_dtype(self) -> FloatType:
        return np.dtype(np.float32 if np.asarray(self.coefs_[0]).dtype == np.float32 else float)

    def _network(self) -> Network:
        """Return a Network on the model's own lists of arrays. The parameters are checked."""
        state = vars(self)
        network = Network.__new__(Network)
        network.coefs, network.intercepts = self.coefs_, self.intercepts_
        network.slopes = state.get("slopes_", [])
        network.dtype = self._dtype if "_dtype" in state else self._weights_dtype()
        network.activation, network.n_threads = self.activation, self.n_threads
        network.loss = (
            self.loss if self.loss != "log_loss" else LOSS_FOR_OUTPUT[self.out_activation_]
        )
        network.alpha, network.l1_alpha, network.dropout = self.alpha, self.l1_alpha, self.dropout
        network.label_smoothing, network.quantile = self.label_smoothing, self.quantile
        network.huber_delta = self.huber_delta
        return network

    def _check_outputs(self) -> None:
        units = len(self.intercepts_[-1]) if len(self.intercepts_) else 0
        try:
            expected = self.n_outputs_
        except AttributeError:  # assembled by hand; scikit-learn's regressor predicts without it
            expected = self.n_outputs_ = units
        if units != expected:
            raise ValueError(
                f"The last of coefs_ and intercepts_ must have n_outputs_={expected} units."
            )

    def _fitted_matrix(self, X: Data) -> Data:
        if "coefs_" not in vars(self):
            check_is_fitted(self, "coefs_")
        self._check_outputs()
        return self._matrix(X)

    def _infer(self, function: Any, X: Data, *arguments: Any) -> Array:
        """Call the engine directly: making a Network would add much to a single row's time."""
        X, state = self._fitted_matrix(X), vars(self)
        dtype = self._dtype if "_dtype" in state else self._weights_dtype()
        layers = Layers(
            self.coefs_, self.intercepts_, state.get("slopes_", []), self.activation, dtype, False
        )
        result: Array = function(layers, X, self.n_threads, *arguments)
        return result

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
        X = self._fitted_matrix(X)
        return self._network().hidden_activations(X, layer)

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
        X = self._fitted_matrix(X)
        network = self._network()
        network.loss = LOSS_FOR_OUTPUT[self.out_activation_]
        network.label_smoothing = 0
        return network.backward(X, self._output_gradient(network.predict(X), output))[1]

    @abstractmethod
    def _output_gradient(self, outputs: Array, output: int | None) -> Array:
        """Return the gradient of the chosen output by the logits, (rows, n_outputs_)."""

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
