"""Makes a call all or nothing."""

import operator
from typing import Any

import numpy as np

from fastmlp._typing import Array


class Rollback:
    """A journal of how to undo a call. The call notes each thing here before it changes it."""

    def __init__(self) -> None:
        self.entries: list[tuple[Any, ...]] = []  # a function, then its arguments

    def keep_attributes(self, owner: object) -> None:
        """Note which objects the owner's attributes refer to, but not what is inside those."""
        self.entries.append((rebind, owner, owner.__dict__.copy()))

    def keep_length(self, items: list[Any]) -> None:
        self.entries.append((operator.delitem, items, slice(len(items), None)))

    def keep_values(self, arrays: list[Array]) -> None:
        self.entries.append((refill, arrays, [array.tobytes() for array in arrays]))

    def keep_stream(self, random: np.random.RandomState) -> None:
        self.entries.append((random.set_state, random.get_state(legacy=False)))

    def undo(self) -> None:
        for function, *arguments in reversed(self.entries):
            function(*arguments)


def rebind(owner: object, attributes: dict[str, Any]) -> None:
    for name in owner.__dict__.keys() - attributes.keys():
        delattr(owner, name)
    owner.__dict__.update(attributes)


def refill(arrays: list[Array], contents: list[bytes]) -> None:
    for array, content in zip(arrays, contents, strict=True):
        if array.flags.writeable:  # training replaces the others, and so has not changed them
            array[...] = np.frombuffer(content, array.dtype).reshape(array.shape)
