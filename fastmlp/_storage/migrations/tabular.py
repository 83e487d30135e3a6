"""Turns the objects in release 0.1.0's pickles of the Tabular estimators into plain data.

Those held scikit-learn's transformers, which are asked once for all that they can ever give.
"""

from typing import Any

import numpy as np

from fastmlp._storage.migrations.networks import popped
from fastmlp._typing import Array, State

_DATE_FEATURES = 7
_LOWEST_CODE = -2  # for an unseen level; -1 was for a missing one
_SORTS = ("lookups", "gaps", "scaled", "ramps")  # in the order of today's inputs


class OldObject:
    """Takes the attributes of an object whose class is gone."""


def old_scorer() -> None:
    """Stands for the function that picked the networks' best epochs."""


def unversioned_classifier(attributes: dict[str, Any]) -> State:
    parameters = popped(attributes, "class_weight")
    return _state(attributes, parameters)


def unversioned_regressor(attributes: dict[str, Any]) -> State:
    return _state(attributes, {"loss": "squared_error", "quantile": 0.5})


def _state(attributes: dict[str, Any], parameters: State) -> State:
    parameters |= popped(attributes, "n_splits random_state n_threads verbose")
    attributes.pop("_sklearn_version", None)
    fitted = popped(attributes, "classes_") if "classes_" in attributes else {}
    return {
        "version": 2,
        "parameters": parameters | {"column_kinds": None},
        "attributes": fitted,
        "ensemble": _ensemble(attributes) if "_members" in attributes else None,
    }


def _ensemble(attributes: dict[str, Any]) -> State:
    old = popped(attributes, "_reader _names _members networks_ blend_ column_kinds_")
    reader, kinds = old["_reader"], old["_reader"].kinds
    # A date's phases followed it. Now those of all dates follow the columns.
    phases = iter(range(len(kinds), _DATE_FEATURES * len(kinds)))
    features: list[tuple[int, int]] = []  # each one's source, and its number of levels
    for column, (name, kind) in enumerate(kinds.items()):
        features.append((column, len(reader.codes.get(name, ()))))
        if kind == "date":
            features += [(next(phases), 0) for _ in range(_DATE_FEATURES - 1)]
    return {
        "reader": {
            "names": list(kinds),
            "has_names": old["_names"] is not None,
            "readings": [_reading(kind, reader.codes.get(name)) for name, kind in kinds.items()],
        },
        "members": [_member(member, features) for member in old["_members"]],
        "blend": old["blend_"],
        "class_positions": getattr(old["networks_"][0], "classes_", None),
    }


def _reading(kind: str, codes: dict[str | None, int]) -> State:
    if kind == "category":
        levels = [level for level in codes if level is not None]
        values = np.array([codes[level] - _LOWEST_CODE for level in levels], np.int32)
        return {"sort": kind, "codes": {"keys": levels, "values": values}}
    if kind == "empty":
        return {"sort": "none", "kind": kind}
    return {"sort": kind, "decimal_mark": "."} if kind == "number" else {"sort": kind}


def _inputs_of(step: Any, n_levels: int) -> list[tuple[str, State]]:
    """Return the sort and the settings of each input that an old encoder gave, in its order."""
    if hasattr(step, "edges_"):
        low, high, height = step.edges_[:-1], step.edges_[1:], 3 / max(len(step.centres_), 9) ** 0.5
        return [
            ("ramps", {"low": a, "high": b, "slope": height / (b - a), "mean": height * mean})
            for a, b, mean in zip(low, high, step.centres_, strict=True)
        ]
    if hasattr(step, "median_"):
        median, spread = float(step.median_), float(step.spread_)
        low, high = max(median - 1e6 * spread, -1e300), min(median + 1e6 * spread, 1e300)
        scaled = {"low": low, "high": high, "median": median, "slope": 1 / (3 * spread)}
        return [("scaled", scaled | {"height": 3.0})] + [
            ("gaps", {"height": 1.0})
        ] * step.flags_missing_
    codes = np.r_[-1, _LOWEST_CODE, np.arange(n_levels - 1.0)]  # in today's order
    entries = np.asarray(step.transform(codes[:, None]), np.float32)
    return [("lookups", {"n_codes": len(codes), "entries": column}) for column in entries.T]


def _member(member: Any, features: list[tuple[int, int]]) -> State:
    inputs = [
        (sort, {"sources": features[feature][0]} | settings)
        for feature, step in member.encoder.steps
        for sort, settings in _inputs_of(step, features[feature][1])
    ]
    encoder = []
    for sort in _SORTS:
        own = [settings for other, settings in inputs if other == sort]
        names = own[0] if own else ()
        encoder.append({"sort": sort} | {n: np.hstack([one[n] for one in own]) for n in names})
    order = np.argsort([_SORTS.index(sort) for sort, _ in inputs], kind="stable")
    scaler = member.target_scaler
    return {
        "encoder": encoder,
        "networks": [_network(network, order) for network in member.networks],
        "centre": np.zeros(1) if scaler is None else scaler.mean_,
        "scale": np.ones(1) if scaler is None else np.sqrt(scaler.var_),
        "spread": None,
    }


def _network(network: Any, order: Array) -> State:
    state: State = network._split_state()[0]
    first, *others = network.coefs_
    state["attributes"]["coefs_"] = [first[order[: len(first)]], *others]
    state["parameters"] |= {"scoring": None, "n_threads": 1}
    return state | {"training": None}
