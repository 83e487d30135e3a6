"""Multi-layer perceptrons for the CPU, with scikit-learn's interface."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fastmlp._config import config_context, get_config, show_config
from fastmlp._network import Gradients, Network
from fastmlp._optimizers import SGD, Adam
from fastmlp._version import __version__

if TYPE_CHECKING:
    from fastmlp._classifier import MLPClassifier
    from fastmlp._regressor import MLPRegressor

# These need scikit-learn, which Network's users should not have to import.
_LAZY = {
    "MLPClassifier": "_classifier",
    "MLPRegressor": "_regressor",
}

__all__ = [
    "SGD",
    "Adam",
    "Gradients",
    "MLPClassifier",
    "MLPRegressor",
    "Network",
    "__version__",
    "config_context",
    "get_config",
    "show_config",
]


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'fastmlp' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f"fastmlp.{_LAZY[name]}"), name)
    return globals()[name]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
