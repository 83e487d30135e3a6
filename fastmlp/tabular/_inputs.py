"""The inputs of the networks, as functions of a table's features.

Each class holds all the inputs of one sort, with an entry for each in every array. So a table is
encoded in a few NumPy calls, however many columns it has.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Self

import numpy as np
from sklearn.utils import gen_batches

from fastmlp._typing import Array
from fastmlp.tabular._reader import Table

_BLOCK_VALUES = 2**17  # encoded at a time, so that the float64 intermediates stay in cache


def bend(z: Array) -> Array:
    """Follow z near zero, and level off at -1 and 1."""
    return np.asarray(z / np.sqrt(1 + z * z))


@dataclass
class Inputs:
    """A sort of input. Calling it gives (rows, inputs), with NaN where a feature is missing."""

    sources: Array  # the feature that each input reads

    def __call__(self, table: Table) -> Array:
        raise NotImplementedError

    @cached_property
    def _runs(self) -> tuple[Array, Array]:
        starts = np.flatnonzero(np.diff(self.sources, prepend=-1))
        return self.sources[starts], np.diff(starts, append=len(self.sources))

    def _features(self, table: Table) -> Array:
        """Neighbours mostly read one feature, and repeating it is far quicker than taking it."""
        sources, counts = self._runs
        return table.values.take(sources, 1).repeat(counts, 1)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        """Return the inputs of all the parts, in order."""
        names = [field.name for field in fields(cls)]
        if not parts:
            return cls(*(np.empty(0, int) for _ in names))
        return cls(*(np.concatenate([getattr(part, name) for part in parts]) for name in names))


@dataclass
class Clipped(Inputs):
    """Each follows a number from `low` to `high`, and is level outside."""

    low: Array
    high: Array
    slope: Array

    def _line(self, table: Table, origin: Array) -> Array:
        x = self._features(table)
        np.maximum(x, self.low, out=x)
        np.minimum(x, self.high, out=x)
        x -= origin
        x *= self.slope
        return x


@dataclass
class Ramps(Clipped):
    """Each rises along one bin of a number (Gorishniy et al., 2022)."""

    mean: Array

    def __call__(self, table: Table) -> Array:
        x = self._line(table, self.low)
        x -= self.mean
        return x


@dataclass
class Scaled(Clipped):
    """Each is a number over its whole range, with the tails bent smoothly towards `height`."""

    median: Array
    height: Array

    def __call__(self, table: Table) -> Array:
        return np.asarray(self.height * bend(self._line(table, self.median)))


@dataclass
class Gaps(Inputs):
    """Each says whether a number is missing."""

    height: Array

    def __call__(self, table: Table) -> Array:
        return np.asarray(self.height * np.isnan(self._features(table)))


@dataclass
class Matches(Inputs):
    """Each says whether a category has one level."""

    code: Array
    hit: Array
    miss: Array

    def __call__(self, table: Table) -> Array:
        return np.where(self._features(table) == self.code, self.hit, self.miss)


@dataclass
class Lookups(Inputs):
    """Each has a value for every level of a category, such as its mean target."""

    n_codes: Array
    entries: Array  # each input's values by code, end to end

    @cached_property
    def starts(self) -> Array:
        return np.asarray(self.n_codes.cumsum() - self.n_codes)

    def __call__(self, table: Table) -> Array:
        codes: Array = self._features(table).astype(int)
        return np.asarray(self.entries.take(codes + self.starts))


@dataclass
class WordScores(Inputs):
    """Each is a linear function of the words in a text. All read the same column."""

    weights: Array  # (inputs, words)
    offset: Array

    @cached_property
    def _by_word(self) -> Array:
        return np.ascontiguousarray(self.weights.T, float)

    def __call__(self, table: Table) -> Array:
        return np.asarray(table.words[self.sources[0]] @ self._by_word + self.offset)


@dataclass
class Encoder:
    """All the inputs of one split. The ramps come last, after the plain ones."""

    groups: list[Inputs]

    @cached_property
    def sources(self) -> Array:
        return np.concatenate([group.sources for group in self.groups])

    @cached_property
    def n_plain(self) -> int:
        return len(self.sources) - len(self.groups[-1].sources)

    @cached_property
    def _filled(self) -> list[Inputs]:
        return [group for group in self.groups if len(group.sources)]

    def encode(self, table: Table) -> Array:
        """Return (rows, inputs) in float32. A missing feature gives zeros."""
        inputs = np.empty((len(table), len(self.sources)), np.float32)
        block_rows = 16 + _BLOCK_VALUES // len(self.sources)
        if len(table) <= block_rows:
            self._fill(inputs, table)
        else:
            for rows in gen_batches(len(table), block_rows):
                block = table[rows]
                block.values = np.ascontiguousarray(block.values)  # or each group would copy it
                self._fill(inputs[rows], block)
        return inputs

    def _fill(self, inputs: Array, table: Table) -> None:
        np.concatenate([group(table) for group in self._filled], 1, out=inputs)
        if np.isnan(table.values).any():
            inputs[np.isnan(inputs)] = 0


class JointEncoder:
    """Encodes for several encoders at once. For few rows, the number of calls is all the cost."""

    def __init__(self, encoders: Sequence[Encoder]) -> None:
        sorts = list(zip(*(encoder.groups for encoder in encoders), strict=True))
        self.encoder = Encoder([type(parts[0]).joined(parts) for parts in sorts])
        owners = np.concatenate(
            [np.full(len(part.sources), j) for parts in sorts for j, part in enumerate(parts)]
        )
        self.positions = [np.flatnonzero(owners == j) for j in range(len(encoders))]

    def encode(self, table: Table) -> list[Array]:
        inputs = self.encoder.encode(table)
        return [inputs.take(positions, 1) for positions in self.positions]
