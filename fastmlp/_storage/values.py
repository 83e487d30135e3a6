"""Python values to and from strict JSON plus named arrays, keeping their types."""

import math
from typing import Any

import numpy as np

from fastmlp._typing import Array

TAG = "$type"
BIT_GENERATORS = ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")
FLOAT_TYPES = {"float32": np.float32, "float64": np.float64}
ARRAY_KINDS = "biufSUMm"


def encode(value: Any, place: str, arrays: dict[str, Array]) -> Any:
    """Return the value as JSON data. Its arrays go into `arrays`, named after their `place`."""

    def tagged(tag: str, content: Any) -> dict[str, Any]:
        return {TAG: tag, "value": content}

    def member(tag: str, array: Array) -> dict[str, Any]:
        arrays[place] = array
        return tagged(tag, place)

    def each(items: Any) -> list[Any]:
        return [encode(item, f"{place}.{index}", arrays) for index, item in enumerate(items)]

    kind = type(value)
    if value is None or kind in (bool, int, str):
        return value
    if kind is float:
        return value if math.isfinite(value) else tagged("float", repr(value))
    if kind is list:
        if value and all(type(item) is float for item in value):  # a curve can be very long
            return member("floats", np.array(value))
        return each(value)
    if kind is tuple:
        return tagged("tuple", each(value))
    if kind is dict:
        if all(type(key) is str and key.isidentifier() for key in value):
            prefix = place and f"{place}."
            return {key: encode(item, prefix + key, arrays) for key, item in value.items()}
        return tagged("dict", each(value.items()))
    if kind in (np.ndarray, np.memmap) and value.dtype.kind == "O" and value.ndim == 1:
        return tagged("objects", each(value))
    if kind in (np.ndarray, np.memmap) and value.dtype.kind in ARRAY_KINDS:
        return member("array", value)
    if isinstance(value, np.generic) and value.dtype.kind in ARRAY_KINDS:
        return member("scalar", np.asarray(value))
    if isinstance(value, np.dtype) and str(value) in FLOAT_TYPES:
        return tagged("dtype", value.name)
    if value is np.float32 or value is np.float64:
        return tagged("scalar_type", value.__name__)
    if kind is np.random.RandomState:
        state = value.get_state(legacy=False)
        if state["bit_generator"] in BIT_GENERATORS:
            return tagged("random_state", encode(state, place, arrays))
    raise TypeError(f"{place} is of type {kind.__name__}")


def decode(data: Any, arrays: dict[str, Array]) -> Any:
    """Undo `encode`. Each array is taken out of `arrays`, so none can be used twice."""
    if isinstance(data, list):
        return [decode(item, arrays) for item in data]
    if not isinstance(data, dict):
        return data
    if TAG not in data:
        return {key: decode(item, arrays) for key, item in data.items()}
    value = decode(data["value"], arrays)
    match data[TAG]:
        case "float":
            return float(value)
        case "tuple":
            return tuple(value)
        case "dict":
            return dict(value)
        case "objects":
            return np.fromiter(value, object, len(value))
        case "array":
            return arrays.pop(value)
        case "floats":
            return arrays.pop(value).ravel().tolist()
        case "scalar":
            return arrays.pop(value)[()]
        case "dtype":
            return np.dtype(FLOAT_TYPES[value])
        case "scalar_type":
            return FLOAT_TYPES[value]
        case "random_state":
            return decode_random_state(value)
    raise ValueError(f"it has a value of the unknown type {data[TAG]!r}")


def decode_random_state(state: dict[str, Any]) -> np.random.RandomState:
    # NumPy trusts these two positions, and would read outside its buffers.
    in_range = 0 <= state["state"].get("pos", 0) <= 624 and 0 <= state.get("buffer_pos", 0) <= 4
    if state["bit_generator"] not in BIT_GENERATORS or not in_range:
        raise ValueError("it has an impossible random state")
    random = np.random.RandomState(getattr(np.random, state["bit_generator"])(0))
    random.set_state(state)
    return random
