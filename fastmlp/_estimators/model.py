"""An MLP estimator as data: its fitted attributes, their stored form, and the engine's view."""

import copy
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import fields
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_classifier
from sklearn.callback import CallbackSupportMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from fastmlp._estimators.features import read_features
from fastmlp._estimators.hooks import WithoutHooks
from fastmlp._estimators.parameters import Parameters, hidden_sizes
from fastmlp._network import Layers, Network, Rows
from fastmlp._network.arrays import (
    realigned,
)
from fastmlp._network.parameters import KINDS
from fastmlp._network.rules import check_precision
from fastmlp._storage.stored import Saved, refuse_unknown
from fastmlp._training.progress import History, Progress
from fastmlp._typing import Array, FloatType, State


class Shape:
    """The fitted attributes that describe inputs, layers and outputs."""

    classes_: Array
    multilabel_: bool
    n_features_in_: int
    feature_names_in_: Array
    n_layers_: int
    n_outputs_: int
    out_activation_: str
    quantiles_: Array


WEIGHTS = tuple(f"{kind.name}_" for kind in KINDS)
ATTRIBUTES = (*WEIGHTS, *Shape.__annotations__, *History.__annotations__)


class Model(Parameters, Shape, WithoutHooks, Saved, CallbackSupportMixin, BaseEstimator):  # type: ignore[misc]
    """All of an estimator that fitting, exporting and storing rely on."""

    coefs_: list[Array]
    intercepts_: list[Array]
    _dtype: FloatType
    _progress: Progress
    _allows_missing_targets = False

    @abstractmethod
    def _learn_targets(self, y: Array, classes: ArrayLike | None) -> None:
        """Set n_outputs_, out_activation_ and what else describes the targets of a new model."""

    @abstractmethod
    def _continue_targets(self, y: Array, classes: ArrayLike | None, *, incremental: bool) -> None:
        """Fill in what a model assembled by hand lacks, and refuse what it cannot carry on with."""

    @abstractmethod
    def _trainable_output(self) -> str:
        """Return the out_activation_ that the loss is written for."""

    @abstractmethod
    def _encode(self, y: Array) -> Array:
        """Return the engine's targets, refusing a y that does not suit the model."""

    @abstractmethod
    def _default_score(
        self, rows: Rows, order: Array | None, targets: Array, weights: Array | None
    ) -> float:
        """Return score() for the rows in `order`, given their encoded targets and weights."""

    _matrix = read_features

    def _weights_dtype(self) -> FloatType:
        """The model's dtype, which follows the weights if those were never trained here."""
        if "_dtype" in self.__dict__:
            return self._dtype
        return np.dtype(np.float32 if np.asarray(self.coefs_[0]).dtype == np.float32 else float)

    def _check_outputs(self) -> None:
        """Refuse an unfitted model, or one assembled by hand whose attributes disagree."""
        state = self.__dict__
        if not ("coefs_" in state and "intercepts_" in state and "out_activation_" in state):
            self._refuse_incomplete("intercepts_", "out_activation_")
        intercepts = state["intercepts_"]
        depth = len(intercepts)
        if state.get("n_layers_", depth + 1) != depth + 1:
            raise ValueError(
                f"n_layers_={self.n_layers_}, but coefs_ and intercepts_ give {depth + 1} layers. "
                "For a hidden layer's values call hidden_activations. To cut a model, slice both "
                "lists, and set n_layers_ and n_outputs_ to match."
            )
        units = len(intercepts[-1]) if depth else 0
        # scikit-learn's regressor, assembled by hand, predicts without n_outputs_.
        if units != state.setdefault("n_outputs_", units):
            raise ValueError(
                f"The last of coefs_ and intercepts_ has {units} units, but n_outputs_="
                f"{self.n_outputs_}. After cutting a model, set n_outputs_ to match."
            )

    def _refuse_incomplete(self, *names: str) -> None:
        check_is_fitted(self, "coefs_")
        if missing := [name for name in names if not hasattr(self, name)]:
            raise NotFittedError(f"The model has coefs_, but needs {' and '.join(missing)} too.")

    def _require_trainable_output(self) -> None:
        if self.out_activation_ != (expected := self._trainable_output()):
            raise ValueError(
                f"Gradients need out_activation_={expected!r} here, not {self.out_activation_!r}, "
                "which serves only for prediction. To train through it, use fastmlp.Network."
            )

    def _layers(self) -> Layers:
        """Bind the weights for prediction. Making a Network would add much to one row's time."""
        self._check_outputs()
        state = self.__dict__
        dtype = state["_dtype"] if "_dtype" in state else self._weights_dtype()
        bfloat16 = self.precision is not None and check_precision(self.precision, dtype)
        return Layers(
            self.coefs_, self.intercepts_, state.get("slopes_", ()), self.activation, dtype, False,
            bfloat16,
        )  # fmt: skip

    def _network(self) -> Network:
        """Return a Network on the model's own lists of arrays."""
        network = Network.__new__(Network)  # its constructor would draw weights
        network.coefs, network.intercepts = self.coefs_, self.intercepts_
        network.slopes, network.dtype = self.__dict__.get("slopes_", []), self._weights_dtype()
        network.activation, network.loss = self.activation, self.loss
        network.precision = self.precision
        network.alpha, network.l1_alpha, network.dropout = self.alpha, self.l1_alpha, self.dropout
        network.label_smoothing, network.quantile = self.label_smoothing, self.quantile
        network.huber_delta, network.n_threads = self.huber_delta, self.n_threads
        if self.loss == "log_loss":
            is_softmax = self.out_activation_ == "softmax"
            network.loss = "softmax_cross_entropy" if is_softmax else "binary_cross_entropy"
        return network

    def _capture(self, attributes: dict[str, Any]) -> State:
        dtype, progress = attributes.pop("_dtype", None), attributes.pop("_progress", None)
        names = [field.name for field in fields(self)]
        return {
            "parameters": {name: attributes.pop(name) for name in names if name in attributes},
            "attributes": {name: attributes.pop(name) for name in ATTRIBUTES if name in attributes},
            "dtype": None if dtype is None else dtype.name,
            "training": None if progress is None else progress.capture(),
        }

    def _for_file(self, state: State) -> State:
        """fit takes any container for these parameters, but a file holds only a few kinds."""
        parameters = dict(state["parameters"])
        for name in parameters.keys() & {"hidden_layer_sizes", "quantile"}:
            value = parameters[name]
            if np.iterable(value) and type(value) not in (list, tuple, np.ndarray, str):
                parameters[name] = tuple(hidden_sizes(value))
        if isinstance(self.class_weight, Mapping):
            parameters["class_weight"] = dict(self.class_weight)
        return state | {"parameters": parameters}

    def _restore(self, state: State) -> None:
        self.__dict__.update(state["parameters"], **state["attributes"])
        if type(self.__dict__.get("coefs_")) is list:
            self.coefs_ = list(map(realigned, self.coefs_))
        if state["dtype"] is not None:
            self._dtype = np.dtype(state["dtype"])
        if state["training"] is not None:
            self._progress = Progress.restored(state["training"])

    def _check_whole(self, state: State) -> None:
        refuse_unknown(state["parameters"], *(field.name for field in fields(self)))
        refuse_unknown(state["attributes"], *ATTRIBUTES)
        self._layers()
        if is_classifier(self):
            shape, outputs = np.shape(self.classes_), self.n_outputs_
            if shape != (outputs,) and (outputs, shape) != (1, (2,)):
                raise ValueError(f"classes_ has shape {shape}, but n_outputs_={outputs}.")
        if np.shape(self.__dict__.get("quantiles_", self.intercepts_[-1])) != (self.n_outputs_,):
            raise ValueError(f"quantiles_ does not match n_outputs_={self.n_outputs_}.")
        if "_progress" in self.__dict__:
            self._progress.check(self._dtype)

    def __copy__(self) -> Self:
        """Share the weights but not the history, so that a callback's snapshot stays one."""
        twin = super().__copy__()
        state = twin.__dict__
        state.update({name: copy.copy(state[name]) for name in state.keys() & vars(History())})
        if "_progress" in state:
            curvature = self._progress.curvature  # large, and never edited
            twin._progress = copy.deepcopy(self._progress, {id(curvature): curvature})
        return twin
