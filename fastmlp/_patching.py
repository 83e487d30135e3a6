"""Puts our estimators under scikit-learn's names, and back."""

from sklearn import neural_network

import fastmlp
from fastmlp._state import ESTIMATORS

ORIGINALS = {name: getattr(neural_network, name) for name in ESTIMATORS}


def patch_sklearn() -> None:
    """Make ``sklearn.neural_network.MLPClassifier`` and ``MLPRegressor`` fastmlp's.

    Call it before the code that imports those names. Existing models, and those that
    scikit-learn pickled, remain scikit-learn's and keep working.

    Examples
    --------
    >>> patch_sklearn()
    >>> from sklearn.neural_network import MLPClassifier
    >>> MLPClassifier is fastmlp.MLPClassifier
    True
    >>> unpatch_sklearn()
    """
    # Only the public names change. Pickles find the originals in the module that defines them.
    for name in ESTIMATORS:
        setattr(neural_network, name, getattr(fastmlp, name))


def unpatch_sklearn() -> None:
    """Undo :func:`patch_sklearn`, however often that was called. Existing models keep working.

    Examples
    --------
    >>> unpatch_sklearn()
    >>> from sklearn.neural_network import MLPClassifier
    >>> MLPClassifier is fastmlp.MLPClassifier
    False
    """
    for name, original in ORIGINALS.items():
        setattr(neural_network, name, original)
