"""The private names in pickles of release 0.1.0. No other old name is kept alive.

Those pickles also name fastmlp._network.Network and Gradients, which are still there.
"""

import sys
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

_OLD_OBJECT = "fastmlp._storage.migrations.tabular:OldObject"
# a module that is gone -> each name in it -> what stands in for that now
OLD_MODULES = {
    "fastmlp._optimizers": {"SGD": "fastmlp:SGD", "Adam": "fastmlp:Adam"},
    "fastmlp.tabular._estimators": {
        "TabularClassifier": "fastmlp:TabularClassifier",
        "TabularRegressor": "fastmlp:TabularRegressor",
    },
    "fastmlp.tabular._columns": {"TableReader": _OLD_OBJECT},
    "fastmlp.tabular._encoding": dict.fromkeys(
        ("PiecewiseLinearEncoder", "SmoothScaler", "TableEncoder"), _OLD_OBJECT
    ),
    "fastmlp.tabular._ensemble": {
        "Member": _OLD_OBJECT,
        "negative_squared_error": "fastmlp._storage.migrations.tabular:old_scorer",
    },
}


class OldModule(ModuleType):
    """Imports a stand-in only when a pickle asks for it."""

    def __getattr__(self, name: str) -> Any:
        if name not in OLD_MODULES[self.__name__]:
            raise AttributeError(f"module {self.__name__!r} has no attribute {name!r}")
        return resolve_name(OLD_MODULES[self.__name__][name])


def unpickle_estimator(name: str) -> Any:
    """Return a blank MLP. Pickles of version 1 call this as fastmlp._unpickle_estimator."""
    cls = resolve_name(f"fastmlp:{name}")
    return cls.__new__(cls)


sys.modules.update({name: OldModule(name) for name in OLD_MODULES})
