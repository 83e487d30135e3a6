"""Decides how each column of a training table is read."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp._typing import Array
from fastmlp.tabular._cells import Ambiguous, Unreadable, is_null, is_placeholder, tidy
from fastmlp.tabular._dates import (
    DATE_TYPES,
    ORDERS,
    DateReading,
    are_packed_days,
    looks_like_a_date,
    resemble_days,
)
from fastmlp.tabular._frames import Column, unusable
from fastmlp.tabular._levels import EXACT_INTEGERS, CategoryReading, TruthReading, learn_levels
from fastmlp.tabular._numbers import (
    NUMBER_TYPES,
    NumberReading,
    misread_thousands,
    numeral,
    resemble_amounts,
)
from fastmlp.tabular._words import TextReading, are_phrases

KINDS = ("number", "date", *(f"date_{order}" for order in ORDERS), "category", "text", "ignore")

_CODE = re.compile(r"0\d+")  # such as the postcode 02134
_VERSION = re.compile(r"\d\d?\.\d\.\d\d")
_SAMPLE = 200  # the different texts that are tried before a whole column is parsed
_MIN_EVIDENCE = 10  # fewer different numbers beside some text, as in 1, 2, "3+", are levels


@dataclass
class NoReading:
    """Stands for a column that the model does not use."""

    kind: str  # "empty" or "ignore"


CellReading = NumberReading | DateReading | CategoryReading | TruthReading
Reading = CellReading | TextReading | NoReading


def read_values(reading: CellReading, column: Column) -> Array:
    """Return one number for each row, with NaN for a missing one."""
    if column.is_native and (values := reading.array(column.values)) is not None:
        return values
    cells, positions = column.distinct
    values = np.empty(len(cells))
    for index, cell in enumerate(cells):
        try:
            values[index] = reading.cell(cell)
        except (Unreadable, OverflowError) as error:
            cause = error if isinstance(error, Unreadable) else "is too large"
            if type(error) is Unreadable:
                cause = (
                    f"{cause}. Correct or blank it, or fit with column_kinds="
                    f"{{{column.name!r}: {reading.kind!r}}} to take such text as missing, or "
                    "with 'category' to take every cell as a level"
                )
            shown = cell.item() if isinstance(cell, np.str_ | np.number) else cell
            raise ValueError(f"Column {column.name!r}: the cell {shown!r:.80} {cause}.") from None
    return np.asarray(values[positions])


def learn_reading(column: Column, weights: Array, kind: str | None) -> Reading:
    """Return the reading of the declared `kind`, or of the kind that the cells show."""
    if kind == "text":
        return TextReading.of(column)
    if kind == "category":
        return learn_levels(column, weights)[0]
    texts, others = _contents(column)
    if kind is not None:
        return _declared(column, kind, texts)
    if not column.is_categorical:
        if column.values.dtype == float and (cell := misread_thousands(column.values)):
            raise ValueError(
                f"Column {column.name!r}: the cell {cell} may be {1000 * cell:.0f} with a point "
                "for thousands, as larger numbers have no decimals. Read the file with "
                f"thousands='.', or confirm with column_kinds={{{column.name!r}: 'number'}}."
            )
        for cell_type in set(map(type, others)):
            if not issubclass(cell_type, NUMBER_TYPES) and not _is_date_type(cell_type):
                raise unusable(column.name, cell_type.__name__)
        if (quantity := _quantity(column, texts, others)) is not None:
            return quantity
    reading, rare_share = learn_levels(column, weights)
    if rare_share > 0.5 and len(texts) >= _MIN_EVIDENCE and not column.is_categorical:
        # As levels, these cells would be lost. Reading them as what they resemble names one.
        if resemble_amounts(texts):
            return NumberReading.of(texts, is_declared=False)
        if resemble_days(texts):
            return DateReading()
        if are_phrases(texts):
            return TextReading.of(column)
    is_empty = isinstance(reading, CategoryReading) and not (reading.codes or texts or others)
    return NoReading("empty") if is_empty else reading


def _is_date_type(cell_type: type) -> bool:
    return issubclass(cell_type, DATE_TYPES) or cell_type.__name__ == "Period"


def _contents(column: Column) -> tuple[list[str], list[Any]]:
    """Return the different texts, tidied, and other cells, leaving out the missing ones."""
    if column.is_native:  # one cell shows the type of all
        return [], list(column.values[~np.isnan(column.values)][:1])
    cells = column.distinct[0]
    texts = {tidy(cell) for cell in cells if isinstance(cell, str | bytes)}
    others = [cell for cell in cells if not (isinstance(cell, str | bytes) or is_null(cell))]
    return sorted(text for text in texts if not is_placeholder(text)), others


def _declared(column: Column, kind: str, texts: Sequence[str]) -> NumberReading | DateReading:
    reading: NumberReading | DateReading
    if kind == "number":
        reading = NumberReading.of(texts, is_declared=True)
    elif order := kind.partition("_")[2]:
        reading = DateReading(order, is_lenient=True)
    else:
        reading = DateReading.of(texts, is_declared=True)
    if texts and np.isnan(read_values(reading, column)).all():
        raise ValueError(
            f"Column {column.name!r} is declared as {kind!r}, but none of its cells, such as "
            f"{texts[0]!r:.80}, is one. Convert the column, or change column_kinds."
        )
    return reading


def _quantity(
    column: Column, texts: Sequence[str], others: Sequence[Any]
) -> NumberReading | DateReading | None:
    """Return a reading if the cells are numbers or dates, or so nearly that the rest are faults.

    Reading the column then names the first faulty cell.
    """
    if not (texts or others) or _loses_integers(column):
        return None
    if _holds_packed_days(column, texts, others):
        return DateReading()
    sample = texts[:: 1 + len(texts) // _SAMPLE]
    n_dates = sum(_is_date_type(type(cell)) for cell in others)
    n_cells = len(texts) + len(others)

    def estimate(found: Sequence[bool]) -> float:
        return len(texts) * sum(found) / max(1, len(sample))

    could_be_numbers = len(others) - n_dates + estimate([bool(numeral(text)) for text in sample])
    if could_be_numbers >= n_cells / 3 and not _are_codes(texts):
        reading = NumberReading.of(texts, is_declared=False)
        numbers = _numbers_among(reading, [*texts, *others])
        share = len(numbers) / n_cells
        has_fractions = any(number % 1 > 0 for number in numbers)
        is_nearly = len(numbers) >= _MIN_EVIDENCE and share >= (0.5 if has_fractions else 0.9)
        if share == 1 or is_nearly or (has_fractions and could_be_numbers == n_cells):
            return reading
    dates = n_dates + estimate([not text.isdigit() and looks_like_a_date(text) for text in sample])
    may_be_versions = any(map(_VERSION.fullmatch, texts))
    if (dates == n_cells and not may_be_versions) or (
        dates >= _MIN_EVIDENCE and dates >= 0.75 * n_cells
    ):
        return DateReading.of(texts, is_declared=False)
    return None


def _holds_packed_days(column: Column, texts: Sequence[str], others: Sequence[Any]) -> bool:
    if column.values.dtype.kind in "iuf":
        if not (others[0] == 0 or 1e7 < others[0] < 1e8):
            return False
        numbers = np.unique(column.values[~np.isnan(column.values)])
    elif all(str(cell).isdecimal() and len(str(cell)) <= 8 for cell in (*texts, *others)):
        numbers = np.array([*texts, *others], float)
    else:
        return False
    return len(numbers) >= _MIN_EVIDENCE and are_packed_days(numbers)


def _are_codes(texts: Sequence[str]) -> bool:
    return any(map(_CODE.fullmatch, texts)) and not any("." in t or "," in t for t in texts)


def _loses_integers(column: Column) -> bool:
    """Whether these are integers, such as keys, so large that floats would merge most of them."""
    if column.is_native and (
        column.values.dtype.kind not in "iu" or column.values.max() < EXACT_INTEGERS
    ):
        return False
    spellings = (str(cell) for cell in column.distinct[0])
    large = {int(text) for text in spellings if text.isdecimal() and 16 <= len(text) < 40}
    return bool(large) and len(set(map(float, large))) <= len(large) / 2


def _numbers_among(reading: NumberReading, cells: Sequence[Any]) -> list[float]:
    numbers = []
    for cell in cells:
        with suppress(Unreadable):
            try:
                numbers.append(reading.cell(cell))
            except (Ambiguous, OverflowError):
                numbers.append(math.nan)
    return numbers
