"""Puts our estimators under scikit-learn's names, and back."""

from contextlib import suppress

from sklearn import neural_network

from fastmlp._estimators.classifier import MLPClassifier
from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._estimators.to_sklearn import ORIGINALS

OURS = {"MLPClassifier": MLPClassifier, "MLPRegressor": MLPRegressor}


def patch_sklearn() -> None:
    """Make ``sklearn.neural_network.MLPClassifier`` and ``MLPRegressor`` fastmlp's.

    Call it before the code that imports those names. Existing models, and those that
    scikit-learn pickled, remain scikit-learn's and keep working. If skl2onnx is installed, this
    imports it, so that it exports both kinds.

    Examples
    --------
    >>> import fastmlp
    >>> patch_sklearn()
    >>> from sklearn.neural_network import MLPClassifier
    >>> MLPClassifier is fastmlp.MLPClassifier
    True
    >>> unpatch_sklearn()
    """
    # skl2onnx notes the classes under these names as it loads, so it must load first.
    with suppress(ImportError):
        from fastmlp._export.onnx_converter import register

        for cls in OURS.values():
            register(cls)
    # Only the public names change. Pickles find the originals in the module that defines them.
    vars(neural_network).update(OURS)


def unpatch_sklearn() -> None:
    """Undo :func:`patch_sklearn`, however often that was called. Existing models keep working.

    Examples
    --------
    >>> import fastmlp
    >>> unpatch_sklearn()
    >>> from sklearn.neural_network import MLPClassifier
    >>> MLPClassifier is fastmlp.MLPClassifier
    False
    """
    vars(neural_network).update(ORIGINALS)
