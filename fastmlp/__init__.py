"""Multi-layer perceptrons for the CPU, with scikit-learn's interface."""

import os
import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastmlp._config import config_context, get_config, show_config
from fastmlp._network import Gradients, Network
from fastmlp._network.optimizers import SGD, Adam
from fastmlp._storage import stored as _stored
from fastmlp._storage.migrations.old_names import unpickle_estimator as _unpickle_estimator  # noqa: F401
from fastmlp._version import __version__

if TYPE_CHECKING:
    from fastmlp import plot as plot
    from fastmlp import reference as reference
    from fastmlp._estimators.classifier import MLPClassifier
    from fastmlp._estimators.regressor import MLPRegressor
    from fastmlp._export.from_sklearn import from_sklearn
    from fastmlp._export.onnx import to_onnx
    from fastmlp._export.patching import patch_sklearn, unpatch_sklearn
    from fastmlp.tabular import TabularClassifier, TabularRegressor

# These need scikit-learn, which Network's users should not have to import.
_LAZY = {
    "MLPClassifier": "_estimators.classifier",
    "MLPRegressor": "_estimators.regressor",
    "TabularClassifier": "tabular",
    "TabularRegressor": "tabular",
    "from_sklearn": "_export.from_sklearn",
    "patch_sklearn": "_export.patching",
    "to_onnx": "_export.onnx",
    "unpatch_sklearn": "_export.patching",
}
_SUBMODULES = ("dask", "plot", "reference", "tabular")

__all__ = [
    "SGD",
    "Adam",
    "Gradients",
    "MLPClassifier",
    "MLPRegressor",
    "Network",
    "TabularClassifier",
    "TabularRegressor",
    "__version__",
    "config_context",
    "from_sklearn",
    "get_config",
    "load",
    "patch_sklearn",
    "show_config",
    "to_onnx",
    "unpatch_sklearn",
]


def load(path: str | os.PathLike[str]) -> Any:
    """Read a model that ``save`` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path-like
        The file, from this or any earlier release.

    Returns
    -------
    estimator or Network
        It predicts, and trains on, exactly as the saved model would have.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model file, or needs a newer release.

    Examples
    --------
    >>> import tempfile
    >>> from fastmlp import MLPClassifier
    >>> model = MLPClassifier(solver="lbfgs", random_state=0).fit([[0], [1]], ["no", "yes"])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model.save(f"{folder}/model.npz")
    ...     load(f"{folder}/model.npz").predict([[1]]).tolist()
    ['yes']
    """
    return _stored.read(path, sys.modules[__name__])


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastmlp.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'fastmlp' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fastmlp.{_LAZY[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
