"""Brings whatever an earlier release stored up to date.

Stored models must open in every later release. So no field of a state changes its name or meaning
unless VERSION rises and MIGRATIONS gains a step. docs/deployment.md describes the fields.
"""

from collections.abc import Callable
from typing import Any

from fastmlp._storage.migrations import networks, tabular
from fastmlp._typing import State
from fastmlp._version import __version__

VERSION = 2
# version -> a function that turns a state of that version into one of the next
MIGRATIONS: dict[int, Callable[[State], State]] = {1: networks.from_version_1}
# class name -> a function that pops the attributes of an unversioned pickle and returns a state
UNVERSIONED: dict[str, Callable[[dict[str, Any]], State]] = {
    "Network": networks.unversioned_network,
    "SGD": networks.unversioned_sgd,
    "Adam": networks.unversioned_adam,
    "TabularClassifier": tabular.unversioned_classifier,
    "TabularRegressor": tabular.unversioned_regressor,
}


def check_version(state: State) -> None:
    version = state.get("version")
    if type(version) is not int or version < 1:
        raise ValueError("The stored model has no valid format version.")
    if version > VERSION:
        raise ValueError(
            f"The model was stored in format version {version} by fastmlp "
            f"{state.get('written_by')}, but fastmlp {__version__} reads only up to version "
            f"{VERSION}. Upgrade fastmlp."
        )


def migrate(state: State) -> State:
    """Bring a state of any earlier version up to date."""
    check_version(state)
    for version in range(state["version"], VERSION):
        state = MIGRATIONS[version](state) | {"version": version + 1}
    return state
