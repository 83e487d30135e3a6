"""Columns of categories, whose levels are found again in any spelling."""

import math
import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime, time, timedelta
from decimal import Decimal
from typing import Any, ClassVar

import numpy as np

from fastmlp._typing import Array
from fastmlp.tabular._cells import (
    BLANKS,
    PLACEHOLDERS,
    TRUTH_VALUES,
    TRUTH_WORDS,
    Ambiguous,
    is_null,
    tidy,
)
from fastmlp.tabular._dates import DATE_TYPES, as_timestamp
from fastmlp.tabular._frames import Column
from fastmlp.tabular._numbers import as_seconds

MISSING, OTHER, FIRST_LEVEL = 0, 1, 2  # the codes; OTHER is for rare and unseen levels
MIN_ROWS = 5  # a level or a word in fewer rows is not learned, and never stored
_FEW_LEVELS = 100  # so few cannot be a large table's IDs, and weights count as rows there
_MIN_WEIGHT_AMONG_FEW = 2
EXACT_INTEGERS = 2**53  # in a float64

_DECIMAL = re.compile(r"[-+]?\d+(\.\d*)?")
_ISO_DAY = re.compile(r"\d{4}-\d\d-\d\d")


def level_of(cell: Any) -> str:
    """Return the one spelling that all forms of a level share, and "" for a missing value."""
    if isinstance(cell, str | bytes):
        return _level_of_text(tidy(cell))
    if is_null(cell):
        return ""
    if isinstance(cell, DATE_TYPES):
        return f"{as_timestamp(cell)} s since 1970"
    if isinstance(cell, timedelta | np.timedelta64 | time):
        return f"{as_seconds(cell)} s"
    if isinstance(cell, float | np.floating) and cell.is_integer():
        cell = int(cell)
    elif isinstance(cell, float | np.floating) and math.isfinite(cell):
        # A float32 that has been widened still has its short spelling.
        cell = np.format_float_positional(
            single if float(single := np.float32(cell)) == cell else cell
        )
    return _level_of_text(tidy(str(cell)))


def _level_of_text(text: str) -> str:
    if _DECIMAL.fullmatch(text):
        plain = f"{Decimal(text):f}"
        return plain.rstrip("0").rstrip(".") if "." in plain else plain
    if _ISO_DAY.match(text):
        with suppress(ValueError):
            return level_of(datetime.fromisoformat(text))
    text = (text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text).casefold()
    if text in TRUTH_WORDS:
        return f"{TRUTH_WORDS[text]:.0f}"
    return "" if text in BLANKS else text


@dataclass
class CategoryReading:
    """Reads levels as codes."""

    kind: ClassVar[str] = "category"
    codes: dict[str, int]  # by each level's shared spelling, and by those seen in training

    def __post_init__(self) -> None:
        for spelling, code in list(self.codes.items()):
            if (level := level_of(spelling)) not in PLACEHOLDERS:
                self.codes.setdefault(level, code)

    @property
    def n_codes(self) -> int:
        return max([OTHER, *self.codes.values()]) + 1

    def array(self, values: Array) -> None:
        return None

    def cell(self, cell: Any) -> float:
        if (spelling := str(cell)) in self.codes and (type(cell) is str or not is_null(cell)):
            return self.codes[spelling]
        if isinstance(cell, float) and EXACT_INTEGERS <= abs(cell) < math.inf:
            return self._rounded(cell)
        if isinstance(cell, list | dict | set | np.ndarray):
            raise TypeError("A cell holds one value.")
        level = level_of(cell)
        return self.codes.get(level, MISSING if level in PLACEHOLDERS else OTHER)

    def _rounded(self, cell: float) -> int:
        """Find an integer level that has been through a float."""
        matches = {
            code
            for level, code in self.codes.items()
            if _DECIMAL.fullmatch(level) and float(level) == cell
        }
        if len(matches) > 1:
            raise Ambiguous(
                "is a float, which has rounded several levels to one. Read the column as text or "
                "as nullable integers"
            )
        return matches.pop() if matches else OTHER


@dataclass
class TruthReading:
    """Reads a category of yes and no as 1 and 0, which gives the same model as booleans."""

    kind: ClassVar[str] = "category"

    def array(self, values: Array) -> Array | None:
        return values if values.dtype == bool else None

    def cell(self, cell: Any) -> float:
        return TRUTH_VALUES.get(level_of(cell), math.nan)


def learn_levels(column: Column, weights: Array) -> tuple[CategoryReading | TruthReading, float]:
    """Return a reading of the levels that are common enough, and the share of rows without one."""
    cells, positions = column.distinct
    levels = list(map(level_of, cells))
    rows: Counter[str] = Counter()
    weight: Counter[str] = Counter()
    counted = np.bincount(positions, weights / min(1, np.median(weights)))
    for level, count, total in zip(levels, np.bincount(positions), counted, strict=True):
        rows[level] += count
        weight[level] += total

    if len(rows) <= _FEW_LEVELS:
        kept = {level for level in rows if weight[level] >= _MIN_WEIGHT_AMONG_FEW}
        # A large table can have few IDs, in a column that is mostly empty.
        single = {level for level in rows if rows[level] == 1}
        if len(positions) > _FEW_LEVELS and 2 * len(single) > len(rows):
            kept -= single
    else:
        kept = {level for level in rows if min(rows[level], weight[level]) >= MIN_ROWS}
    # A word such as "none" is the missing level, unless the column tells it apart from another.
    if len(kept & PLACEHOLDERS) == 1:
        kept -= PLACEHOLDERS
    kept.discard("")
    filled = kept | (rows.keys() - PLACEHOLDERS)
    if (
        filled
        and filled <= TRUTH_VALUES.keys()
        and len(set(map(TRUTH_VALUES.get, filled))) == len(filled)
    ):
        return TruthReading(), 0.0

    ordered = sorted(kept, key=lambda level: level.zfill(40) if level.isdigit() else level)
    codes = {level: code for code, level in enumerate(ordered, FIRST_LEVEL)}
    spellings = {
        str(cell): codes[level]
        for cell, level in zip(cells, levels, strict=True)
        if isinstance(cell, str) and level in kept
    }
    rare_rows = sum(rows[level] for level in filled - kept)
    return CategoryReading(codes | spellings), rare_rows / max(
        1, sum(map(rows.__getitem__, filled))
    )
