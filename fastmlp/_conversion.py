"""Carries fitted models from and to scikit-learn, through its documented attributes alone."""

import copy
import math
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

import fastmlp
from fastmlp._base import BaseMLP
from fastmlp._fitting import empty_history
from fastmlp._patching import ORIGINALS
from fastmlp._state import ATTRIBUTES, own_name, realigned

SKLEARN_ACTIVATIONS = ("identity", "logistic", "tanh", "relu")
OUR_ATTRIBUTES = ("validation_loss_curve_", "best_iteration_", "stop_reason_")
OUR_VALUES = {"learning_rate": ("cosine",), "loss": ("absolute_error", "huber", "quantile")}


def shared_attributes(model: Any) -> dict[str, Any]:
    names = [name for name in ATTRIBUTES if name not in OUR_ATTRIBUTES and hasattr(model, name)]
    return {name: copy.deepcopy(getattr(model, name)) for name in names}


def from_sklearn(model: Any) -> Any:
    """Copy a fitted scikit-learn MLP into a fastmlp estimator, which predicts the same.

    scikit-learn keeps its optimiser private, so further training starts with a new one.

    Parameters
    ----------
    model : sklearn.neural_network.MLPClassifier or sklearn.neural_network.MLPRegressor
        A fitted model. One that is already fastmlp's, as after :func:`patch_sklearn`, is copied.

    Returns
    -------
    MLPClassifier or MLPRegressor

    Examples
    --------
    >>> from sklearn.neural_network import MLPClassifier
    >>> theirs = MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], [5, 7])
    >>> from_sklearn(theirs).predict([[1]])
    array([7])
    """
    if not isinstance(model, BaseMLP) and type(model) not in ORIGINALS.values():
        raise TypeError(
            "from_sklearn takes scikit-learn's own MLPClassifier or MLPRegressor, not "
            f"{type(model).__name__}. Of a Pipeline or a search, pass the MLP inside."
        )
    check_is_fitted(model, "coefs_")
    if isinstance(model, BaseMLP):
        return copy.deepcopy(model)
    ours = getattr(fastmlp, type(model).__name__)(**copy.deepcopy(model.get_params()))
    vars(ours).update(empty_history(), best_validation_score_=None, **dict.fromkeys(OUR_ATTRIBUTES))
    vars(ours).update(shared_attributes(model))
    ours.coefs_ = list(map(realigned, ours.coefs_))
    ours.loss_curve_ = list(map(float, ours.loss_curve_))  # from NumPy scalars
    if ours.validation_scores_ is not None:
        ours.validation_scores_ = list(map(float, ours.validation_scores_))
    return ours


def to_sklearn(model: BaseMLP) -> Any:
    check_is_fitted(model, "coefs_")
    if own_name(model) is None:
        raise TypeError(f"scikit-learn has no counterpart of the subclass {type(model).__name__}.")
    if model.activation not in SKLEARN_ACTIVATIONS:
        raise ValueError(
            f"scikit-learn has no activation={model.activation!r}, only {SKLEARN_ACTIVATIONS}. "
            "fastmlp.to_onnx exports every activation."
        )
    theirs = primed(model)
    theirs.set_params(**shared_parameters(model))
    vars(theirs).update(empty_history() | shared_attributes(model))
    del theirs.validation_loss_curve_
    theirs.n_features_in_, theirs.n_layers_ = len(model.coefs_[0]), len(model.coefs_) + 1
    # scikit-learn ties its records to private counters and weights, so it must set new ones.
    if model.early_stopping:
        theirs.validation_scores_ = theirs.validation_scores_ or []
        theirs.best_validation_score_ = -math.inf
    else:
        theirs.best_loss_ = math.inf
    return theirs


def primed(model: BaseMLP) -> Any:
    """Return scikit-learn's estimator after a token fit, which sets up its private label coding."""
    if not is_classifier(model):
        y = np.zeros(1)
    elif model.out_activation_ == "logistic" and model.n_outputs_ > 1:
        y = np.ones((1, model.n_outputs_), int)
    else:
        y = vars(model)["classes_"]
    # L-BFGS leaves no optimiser behind, and a fixed seed leaves NumPy's global stream alone.
    theirs = ORIGINALS[type(model).__name__](
        hidden_layer_sizes=(), solver="lbfgs", max_iter=1, random_state=0
    )
    with warnings.catch_warnings(action="ignore"):
        try:
            return theirs.fit(np.zeros((len(y), 1)), y)
        except (TypeError, ValueError) as error:
            raise ValueError(f"scikit-learn cannot take the labels {y}: {error}") from error


def shared_parameters(model: BaseMLP) -> dict[str, Any]:
    """Return all of scikit-learn's parameters, and warn of the training settings it lacks."""
    parameters = ORIGINALS[type(model).__name__]().get_params()
    defaults, lost = type(model)().get_params(), []
    for name, value in model.get_params(deep=False).items():
        if name in parameters and not (name in OUR_VALUES and value in OUR_VALUES[name]):
            parameters[name] = copy.deepcopy(value)
        elif name not in ("n_threads", "dtype") and value != defaults[name]:
            lost.append(f"{name}={value!r}")
    if lost:
        warnings.warn(
            f"scikit-learn has no {', '.join(lost)}. The copy predicts the same, but would train "
            "differently.",
            stacklevel=4,
        )
    return dict(parameters)
