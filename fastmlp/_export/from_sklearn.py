"""Copies a fitted scikit-learn MLP, through its documented attributes alone."""

import copy
import warnings
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils.validation import check_is_fitted

from fastmlp._estimators.model import Model
from fastmlp._estimators.to_sklearn import ORIGINALS, shared_attributes
from fastmlp._export.patching import OURS
from fastmlp._network.arrays import realigned
from fastmlp._training.progress import History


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
    if not isinstance(model, Model) and type(model) not in ORIGINALS.values():
        raise TypeError(
            "from_sklearn takes scikit-learn's own MLPClassifier or MLPRegressor, not "
            f"{type(model).__name__}. Of a Pipeline or a search, pass the MLP inside."
        )
    check_is_fitted(model, "coefs_")
    if isinstance(model, Model):
        return copy.deepcopy(model)
    ours = OURS[type(model).__name__](**copy.deepcopy(model.get_params()))
    ours.__dict__.update(vars(History()) | shared_attributes(model))
    if is_classifier(ours):  # out_activation_ cannot tell, as it may have been set by hand
        with warnings.catch_warnings(action="ignore"):  # of missing feature names
            ours.multilabel_ = model.predict(np.zeros((1, len(ours.coefs_[0])))).ndim == 2
    ours.coefs_ = list(map(realigned, ours.coefs_))
    ours.loss_curve_ = list(map(float, ours.loss_curve_))  # from NumPy scalars
    if ours.validation_scores_ is not None:
        ours.validation_scores_ = list(map(float, ours.validation_scores_))
    return ours
