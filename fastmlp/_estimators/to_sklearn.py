"""Copies a fitted model into scikit-learn's class, through its documented attributes alone."""

import copy
import math
import warnings
from typing import Any

import numpy as np
from sklearn import neural_network
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastmlp._estimators.model import ATTRIBUTES, Model
from fastmlp._estimators.parameters import OWN_LOSSES
from fastmlp._storage.stored import is_public
from fastmlp._training.progress import History

# Taken before patch_sklearn can replace them.
ORIGINALS = {name: getattr(neural_network, name) for name in ("MLPClassifier", "MLPRegressor")}
SKLEARN_ACTIVATIONS = ("identity", "logistic", "tanh", "relu")
OUR_ATTRIBUTES = ("validation_loss_curve_", "best_iteration_", "stop_reason_", "multilabel_")
OUR_VALUES = {"learning_rate": ("cosine",), "loss": OWN_LOSSES}


def shared_attributes(model: Any) -> dict[str, Any]:
    names = [name for name in ATTRIBUTES if name not in OUR_ATTRIBUTES and hasattr(model, name)]
    return {name: copy.deepcopy(getattr(model, name)) for name in names}


def to_sklearn(model: Model) -> Any:
    check_is_fitted(model, "coefs_")
    if not is_public(model):
        raise TypeError(f"scikit-learn has no counterpart of the subclass {type(model).__name__}.")
    if model.activation not in SKLEARN_ACTIVATIONS:
        raise ValueError(
            f"scikit-learn has no activation={model.activation!r}, only {SKLEARN_ACTIVATIONS}. "
            "fastmlp.to_onnx exports every activation."
        )
    if hasattr(model, "quantiles_"):
        raise ValueError("scikit-learn cannot keep a list of quantiles from crossing. Use to_onnx.")
    theirs = primed(model)
    theirs.set_params(**shared_parameters(model))
    blank = {name: value for name, value in vars(History()).items() if name not in OUR_ATTRIBUTES}
    vars(theirs).update(blank | shared_attributes(model))
    theirs.n_features_in_, theirs.n_layers_ = len(model.coefs_[0]), len(model.coefs_) + 1
    # scikit-learn ties its records to private counters and weights, so it must set new ones.
    if model.early_stopping:
        theirs.validation_scores_ = theirs.validation_scores_ or []
        theirs.best_validation_score_ = -math.inf
    else:
        theirs.best_loss_ = math.inf
    return theirs


def primed(model: Model) -> Any:
    """Return scikit-learn's estimator after a token fit, which sets up its private label coding."""
    if not is_classifier(model):
        y = np.zeros(1)
    elif model._is_multilabel():
        y = np.ones((1, model.n_outputs_), int)
    else:
        y = model.classes_
    # L-BFGS leaves no optimiser behind, and a fixed seed leaves NumPy's global stream alone.
    theirs = ORIGINALS[type(model).__name__](
        hidden_layer_sizes=(), solver="lbfgs", max_iter=1, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        try:
            return theirs.fit(np.zeros((len(y), 1)), y)
        except (TypeError, ValueError) as error:
            raise ValueError(f"scikit-learn cannot take the labels {y}: {error}") from error


def shared_parameters(model: Model) -> dict[str, Any]:
    """Return all of scikit-learn's parameters, and warn of the training settings it lacks."""
    parameters = ORIGINALS[type(model).__name__]().get_params()
    defaults, lost = type(model)().get_params(), []
    for name, value in model.get_params(deep=False).items():
        if name in parameters and not (name in OUR_VALUES and value in OUR_VALUES[name]):
            parameters[name] = copy.deepcopy(value)
        elif name not in ("n_threads", "dtype", "precision") and value != defaults[name]:
            lost.append(f"{name}={value!r}")
    if lost:
        warnings.warn(
            f"scikit-learn has no {', '.join(lost)}. The copy predicts the same, but would train "
            "differently.",
            stacklevel=4,
        )
    return dict(parameters)
