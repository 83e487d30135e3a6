"""Multi-layer perceptrons for the CPU, with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastmlp._config import config_context, get_config, show_config
from fastmlp._network import Gradients, Network
from fastmlp._optimizers import SGD, Adam
from fastmlp._version import __version__

if TYPE_CHECKING:
    from fastmlp import plot as plot
    from fastmlp import reference as reference
    from fastmlp._classifier import MLPClassifier
    from fastmlp._conversion import from_sklearn
    from fastmlp._files import load
    from fastmlp._onnx import to_onnx
    from fastmlp._patching import patch_sklearn, unpatch_sklearn
    from fastmlp._regressor import MLPRegressor
    from fastmlp.tabular import TabularClassifier, TabularRegressor

# These need scikit-learn, which Network's users should not have to import.
_LAZY = {
    "MLPClassifier": "_classifier",
    "MLPRegressor": "_regressor",
    "TabularClassifier": "tabular",
    "TabularRegressor": "tabular",
    "from_sklearn": "_conversion",
    "load": "_files",
    "patch_sklearn": "_patching",
    "to_onnx": "_onnx",
    "unpatch_sklearn": "_patching",
}
_SUBMODULES = ("plot", "reference", "tabular")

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


def __getattr__(name: str) -> Any:
    if name in _SUBMODULES:
        return import_module(f"fastmlp.{name}")
    if name not in _LAZY:
        raise AttributeError(f"module 'fastmlp' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fastmlp.{_LAZY[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


def _unpickle_estimator(name: str) -> Any:
    """Return a blank estimator. Stored pickles call this, so it must keep its name and place."""
    cls = __getattr__(name)
    return cls.__new__(cls)
