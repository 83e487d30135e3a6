"""Reads any table that has the training table's columns into numbers.

Only types and spellings are settled here. What depends on the targets is left to the encoders.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from fastmlp._typing import Array
from fastmlp.tabular._cells import Unreadable
from fastmlp.tabular._dates import DateReading
from fastmlp.tabular._frames import (
    Column,
    array_columns,
    as_records,
    column_names,
    is_records,
    named_columns,
)
from fastmlp.tabular._kinds import (
    KINDS,
    CellReading,
    NoReading,
    Reading,
    learn_reading,
    read_values,
)
from fastmlp.tabular._numbers import NumberReading
from fastmlp.tabular._words import TextReading

_DAY = 86_400.0
DATE_CYCLES = np.array([_DAY, 7 * _DAY, 365.2425 * _DAY])
N_PHASES = 2 * len(DATE_CYCLES)
_FEW_RECORDS = 8  # quicker to read cell by cell than column by column


@dataclass
class Table:
    """Rows as numbers.

    The features are one for each column, NaN where missing or unused, and then for each date the
    sines and cosines of its phase in the day, the week and the year.
    """

    values: Array  # (rows, features)
    words: dict[int, sparse.csr_array]  # (rows, words), by the position of each text column

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: Array | slice) -> "Table":
        return Table(self.values[rows], {j: matrix[rows] for j, matrix in self.words.items()})


def _check_kinds(kinds: Any, names: Sequence[Any]) -> Mapping[Any, str]:
    if kinds is None:
        return {}
    if not isinstance(kinds, Mapping):
        raise TypeError(f"column_kinds must be a dict from column names to kinds, not {kinds!r}.")
    if unknown := kinds.keys() - set(names):
        raise ValueError(f"column_kinds names columns that X lacks: {sorted(unknown, key=str)}.")
    for name, kind in kinds.items():
        if kind not in (*KINDS, "empty"):
            raise ValueError(f"column_kinds[{name!r}] must be one of {KINDS}, not {kind!r}.")
    return kinds


@dataclass
class Reader:
    """The training table's columns, and how each is read."""

    names: list[Any]  # positions, if the training table had no names
    has_names: bool
    readings: list[Reading]

    @classmethod
    def learn(cls, X: Any, weights: Array, column_kinds: Any) -> tuple[Self, Table]:
        """Return a reader, and the rows of positive weight as it reads them."""
        names = column_names(X)
        columns = {column.name: column for column in array_columns(X)} if names is None else {}
        reader = cls(list(names or columns), names is not None, [])
        kinds = _check_kinds(column_kinds, reader.names)
        used = [name for name in reader.names if kinds.get(name) not in ("ignore", "empty")]
        if not used:
            raise ValueError("X has no column to learn from.")
        if names is not None:
            columns = dict(zip(used, named_columns(X, used), strict=True))
        if (n_rows := len(columns[used[0]].values)) != len(weights):
            raise ValueError(f"X has {n_rows} rows, but y has {len(weights)}.")
        kept = weights > 0
        columns = {name: columns[name] if kept.all() else columns[name].take(kept) for name in used}
        reader.readings = [
            learn_reading(columns[name], weights[kept], kinds.get(name))
            if name in columns
            else NoReading(kinds[name])
            for name in reader.names
        ]
        table = reader._table([columns[reader.names[j]] for j in reader.used], int(kept.sum()))
        for reading, values in zip(reader.readings, table.values.T, strict=False):
            if isinstance(reading, NumberReading):
                reading.note_sizes(values)
        return reader, table

    @property
    def kinds(self) -> dict[Any, str]:
        return {name: reading.kind for name, reading in zip(self.names, self.readings, strict=True)}

    @cached_property
    def used(self) -> list[int]:
        return [j for j, reading in enumerate(self.readings) if not isinstance(reading, NoReading)]

    @cached_property
    def dates(self) -> list[int]:
        return [j for j, reading in enumerate(self.readings) if isinstance(reading, DateReading)]

    @cached_property
    def texts(self) -> dict[int, TextReading]:
        return {j: text for j, text in enumerate(self.readings) if isinstance(text, TextReading)}

    @cached_property
    def feature_columns(self) -> Array:
        """The column that each feature comes from."""
        return np.append(np.arange(len(self.names)), np.array(self.dates, int).repeat(N_PHASES))

    def read(self, X: Any, check_unnamed: Callable[[Any], object] = id) -> Table:
        if is_records(X) and len(X) <= _FEW_RECORDS:
            # Reading by columns meets the same fault, and names it.
            with suppress(LookupError, TypeError, OverflowError, Unreadable):
                return self._read_records(X)
        columns = self.columns(X, check_unnamed)
        return self._table(columns, len(columns[0].values) if columns else len(X))

    def columns(self, X: Any, check_unnamed: Callable[[Any], object] = id) -> list[Column]:
        """Return the columns in use: named ones by name, and unnamed ones by position."""
        if self.has_names:
            X = as_records(X, [self.names[j] for j in self.used])
        names = [] if is_records(X) else column_names(X)
        if is_records(X) or (names is not None and self.has_names):
            return named_columns(X, [self.names[j] for j in self.used])
        columns = array_columns(X) if names is None else named_columns(X, names)
        check_unnamed(X)
        if len(columns) != len(self.names):
            raise ValueError(f"The rows have {len(columns)} columns, not {len(self.names)}.")
        return [columns[j] for j in self.used]

    @cached_property
    def _cell_readers(self) -> list[tuple[Any, Any]]:
        return [
            (name, reading.cell if isinstance(reading, CellReading) else None)
            for name, reading in zip(self.names, self.readings, strict=True)
        ]

    def _read_records(self, records: Sequence[Mapping[Any, Any]]) -> Table:
        if not all(type(record) is dict for record in records):
            raise TypeError  # a mapping with defaults would hide a missing key
        rows = [
            [read(record[name]) if read else math.nan for name, read in self._cell_readers]
            for record in records
        ]
        words = {
            j: reading.matrix([record[self.names[j]] for record in records])
            for j, reading in self.texts.items()
        }
        return Table(self._with_phases(np.array(rows, float)), words)

    def _table(self, columns: Sequence[Column], n_rows: int) -> Table:
        values, words = np.full((len(self.names), n_rows), np.nan), {}
        for j, column in zip(self.used, columns, strict=True):
            reading = self.readings[j]
            if isinstance(reading, TextReading):
                cells, positions = column.distinct
                words[j] = reading.matrix(cells)[positions]
            elif not isinstance(reading, NoReading):
                values[j] = read_values(reading, column)
        return Table(self._with_phases(values.T), words)

    def _with_phases(self, values: Array) -> Array:
        if not self.dates:
            return values
        angles = 2 * np.pi * (values.take(self.dates, 1)[..., None] % DATE_CYCLES) / DATE_CYCLES
        phases = np.concatenate([np.sin(angles), np.cos(angles)], 2).reshape(len(values), -1)
        return np.concatenate([values, phases], 1)
