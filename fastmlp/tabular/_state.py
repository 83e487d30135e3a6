"""A fitted ensemble to and from dicts, lists and arrays, for files and pickles.

docs/deployment.md describes the fields. None changes without a new version and a migration.
"""

from dataclasses import fields
from typing import Any

import numpy as np

from fastmlp._estimators.classifier import MLPClassifier
from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._network import Network
from fastmlp._storage.migrations import migrate
from fastmlp._typing import State
from fastmlp.tabular._dates import DateReading
from fastmlp.tabular._inputs import Encoder, Gaps, Lookups, Matches, Ramps, Scaled, WordScores
from fastmlp.tabular._kinds import NoReading
from fastmlp.tabular._levels import CategoryReading, TruthReading
from fastmlp.tabular._members import Member
from fastmlp.tabular._model import Ensemble
from fastmlp.tabular._numbers import NumberReading
from fastmlp.tabular._reader import Reader
from fastmlp.tabular._words import TextReading

READINGS: dict[str, Any] = {
    "number": NumberReading,
    "date": DateReading,
    "category": CategoryReading,
    "truth": TruthReading,
    "text": TextReading,
    "none": NoReading,
}
INPUTS: dict[str, Any] = {
    "lookups": Lookups,
    "word_scores": WordScores,
    "matches": Matches,
    "gaps": Gaps,
    "scaled": Scaled,
    "ramps": Ramps,
}
_SPREAD_FIELDS = ("coefs", "intercepts", "activation")
NETWORKS: dict[str, Any] = {"MLPClassifier": MLPClassifier, "MLPRegressor": MLPRegressor}


def _fields(part: Any) -> State:
    return {field.name: getattr(part, field.name) for field in fields(part)}


def _sort(part: Any, sorts: dict[str, Any]) -> State:
    return {"sort": next(name for name, cls in sorts.items() if type(part) is cls)}


def _capture_reading(reading: Any) -> State:
    """A dict of levels or words goes as one list and one array, which is far smaller."""
    return _sort(reading, READINGS) | {
        name: {"keys": list(value), "values": np.array(list(value.values()), np.int32)}
        if isinstance(value, dict)
        else value
        for name, value in _fields(reading).items()
    }


def _restore_reading(state: State) -> Any:
    settings: State = {
        name: dict(zip(value["keys"], value["values"].tolist(), strict=True))
        if isinstance(value, dict)
        else value
        for name, value in state.items()
    }
    return READINGS[settings.pop("sort")](**settings)


def _restore_inputs(state: State) -> Any:
    arrays = dict(state)
    cls = INPUTS[arrays.pop("sort")]
    return cls(**arrays) if arrays else cls.joined([])


def _restore_network(state: State) -> Any:
    network = NETWORKS[state["estimator"]]()
    network._restore(migrate(state))
    return network


def _capture_member(member: Member) -> State:
    spread = member.spread
    return _fields(member) | {
        "encoder": [
            _sort(group, INPUTS) | (_fields(group) if len(group.sources) else {})
            for group in member.encoder.groups
        ],
        "networks": [network._split_state()[0] for network in member.networks],
        "spread": spread and {name: getattr(spread, name) for name in _SPREAD_FIELDS},
    }


def _restore_member(state: State) -> Member:
    spread = state["spread"]
    return Member(
        Encoder(list(map(_restore_inputs, state["encoder"]))),
        list(map(_restore_network, state["networks"])),
        state["centre"],
        state["scale"],
        spread and Network.from_weights(**spread, n_threads=1),
    )


def capture(ensemble: Ensemble) -> State:
    reader = ensemble.reader
    return _fields(ensemble) | {
        "reader": _fields(reader) | {"readings": list(map(_capture_reading, reader.readings))},
        "members": list(map(_capture_member, ensemble.members)),
    }


def restore(state: State) -> Ensemble:
    readings = list(map(_restore_reading, state["reader"]["readings"]))
    parts: State = {
        "reader": Reader(**state["reader"] | {"readings": readings}),
        "members": list(map(_restore_member, state["members"])),
    }
    return Ensemble(**state | parts)
