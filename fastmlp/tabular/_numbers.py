"""Columns of numbers, as people write them. Babel knows the separators."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import time, timedelta
from decimal import Decimal
from functools import cache
from numbers import Real
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from babel.numbers import list_currencies, parse_decimal

from fastmlp._typing import Array
from fastmlp.tabular._cells import (
    TRUTH_WORDS,
    Ambiguous,
    Unreadable,
    is_null,
    is_placeholder,
    tidy,
)

NUMBER_TYPES = (Real, Decimal, np.bool_, timedelta, time)

_LOCALES = {".": ("en_US", "en_IN"), ",": ("de_DE",)}  # by decimal mark
_CURRENCY_SIGN = re.compile(r"[A-Z]{0,3}[$¢-¥\u20a0-\u20c0฿円元]|kr\.?|zł|Kč|Ft|Rs\.?|Fr\.?")
# The digits, and whatever stands on either side of them.
_PARTS = re.compile(
    r"(\D*?)([.,]?\d(?:[\d.,]|[ '\u2019](?=\d{3}(?!\d)))*(?:[eE][-+]?\d+)?)(\D*(?:(?<=m)[23])?)"
)
_NO_CENTS = re.compile(r"(?<=\d)[.,]--?")  # as in 12,-
_SPACERS = str.maketrans("", "", " '\u2019")
_TWO_WAYS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")  # 1,234 or 1.234
_CLOCK = re.compile(
    r"(?:(-?\d+) days?,? \+?)?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?([ap])\.?m\.?)?", re.I
)
_LARGEST_SHARE = 1.5  # a larger number beside percentages may itself be in percent
_MAGNITUDES = ("k", "m", "mn", "mio", "b", "bn", "thousand", "million", "billion")
_MIN_MEASUREMENTS = 10  # fewer different ones, such as "36 months" and "60 months", are levels


class Numeral(NamedTuple):
    """What a text may mean."""

    values: dict[str, float]  # by each decimal mark with which it is a well-formed number
    unit: str = ""

    @property
    def is_open(self) -> bool:
        return len(set(self.values.values())) > 1


@cache
def _currency_codes() -> set[str]:
    return list_currencies()


def _is_currency(unit: str) -> bool:
    return _CURRENCY_SIGN.fullmatch(unit) is not None or unit in _currency_codes()


def _either_mark(value: float) -> Numeral:
    return Numeral({".": value, ",": value})


def _clock_seconds(match: re.Match[str]) -> float:
    days, hours, minutes, seconds = (float(part or 0) for part in match.groups()[:4])
    if half := match[5]:
        hours = hours % 12 + 12 * (half.lower() == "p")
    return timedelta(days, seconds, hours=hours, minutes=minutes).total_seconds()


def numeral(text: str) -> Numeral | None:
    """Return what tidy text means as a number, or None if it is not one."""
    if "_" not in text and not _TWO_WAYS.fullmatch(text):
        with suppress(ValueError):
            return Numeral({".": float(text)}) if "." in text else _either_mark(float(text))
    if clock := _CLOCK.fullmatch(text):
        return _either_mark(_clock_seconds(clock))
    text = text.replace("\N{MINUS SIGN}", "-").replace("\N{EN DASH}", "-")
    if not (parts := _PARTS.fullmatch(_NO_CENTS.sub("", text))):
        # Spreadsheets show an amount of zero as "$ -".
        return _either_mark(0.0) if "-" in text and _is_currency(text.strip(" -")) else None

    before, after = parts[1].strip(" +-()"), parts[3].strip(" -()")
    if before and not (before == "%" or _is_currency(before)):
        return None
    unit = before if _is_currency(before) and _is_currency(after) else before + after
    is_negative = (
        "-" in parts[1] or parts[3].strip() == "-" or ("(" in parts[1] and ")" in parts[3])
    )
    factor = Decimal(-1 if is_negative else 1) / (100 if unit == "%" else 1)
    values: dict[str, float] = {}
    for mark, locales in _LOCALES.items():
        for locale in locales:
            with suppress(ValueError, ArithmeticError):
                digits = parts[2].translate(_SPACERS)
                values[mark] = float(factor * parse_decimal(digits, locale, strict=True))
                break
    return Numeral(values, unit) if values else None


def resemble_amounts(texts: Sequence[str]) -> bool:
    """Whether most are short texts around one number, and many of those numbers have decimals."""
    found = [parts[2] for text in texts if len(text) <= 20 and (parts := _PARTS.fullmatch(text))]
    with_marks = sum(bool(re.search(r"\d[.,]\d", digits)) for digits in found)
    return len(found) > 0.75 * len(texts) and with_marks > 0.2 * len(found)


def as_seconds(cell: timedelta | np.timedelta64 | time) -> float:
    if isinstance(cell, time):
        return 3600 * cell.hour + 60 * cell.minute + cell.second + cell.microsecond / 1e6
    if isinstance(cell, timedelta):
        return cell.total_seconds()
    return float(cell / np.timedelta64(1, "s"))


def _decimal_mark(numerals: dict[str, Numeral]) -> str | None:
    """Return the mark that the column's texts show, or None if they show both or neither."""
    shown = {mark for found in numerals.values() if len(found.values) == 1 for mark in found.values}
    open_texts = [text for text, found in numerals.items() if found.is_open]
    if shown or not open_texts:
        return shown.pop() if len(shown) == 1 else None
    # Every separator has three digits after it. Either reading then gives the same model, unless
    # some cells have no separator. Those are amounts below a thousand, if other cells keep a
    # final zero that a decimal would have dropped.
    separators = {mark for text in open_texts for mark in ".," if mark in text}
    if separators != {"."}:
        return "." if separators == {","} else None
    has_bare = any("." not in text and found.values["."] for text, found in numerals.items())
    keeps_zeros = any(re.search(r"\.\d\d0", text) for text in open_texts)
    is_money = _is_currency(numerals[open_texts[0]].unit)
    return "," if (has_bare and keeps_zeros) or is_money else "."


def misread_thousands(values: Array) -> float | None:
    """Return a cell if these floats were whole numbers such as 950 and 1.234, read as English.

    The sign of it is that the numbers with three decimals all lie below many that have none.
    """
    sizes = np.unique(np.abs(values[np.isfinite(values)]))
    parted, whole = sizes[sizes % 1 > 0], sizes[sizes % 1 == 0]
    if len(parted) < 2 * _MIN_MEASUREMENTS or parted[0] < 1 or sizes[-1] >= 1000:
        return None
    has_three = (parted.round(3) == parted).all() and np.mean(parted.round(2) != parted) > 0.5
    is_below = np.count_nonzero(whole > parted[-1]) >= _MIN_MEASUREMENTS
    return float(parted[0]) if has_three and is_below else None


@dataclass
class NumberReading:
    """Reads numbers as they are, and durations and times of day in seconds."""

    kind: ClassVar[str] = "number"
    decimal_mark: str | None = None
    unit: str = ""
    # What the training values were like. It settles "1,234" where no cell showed the mark.
    smallest: float = 0.0
    largest: float = math.inf
    is_whole: bool = False
    is_mark_a_guess: bool = False  # every cell had one separator, and three digits after it
    is_lenient: bool = False  # the user has declared the kind, so other text is missing

    @classmethod
    def of(cls, texts: Sequence[str], is_declared: bool) -> Self:
        """Settle the decimal mark and the unit from a column's different texts."""
        numerals = {text: found for text in texts if (found := numeral(text))}
        units = Counter(found.unit for found in numerals.values() if found.unit)
        unit, count = units.most_common(1)[0] if units else ("", 0)
        is_measure = is_declared or count >= max(_MIN_MEASUREMENTS, len(numerals) / 2)
        if unit.casefold() in _MAGNITUDES and count < len(numerals):  # 950 beside 1.2k
            is_measure = False
        if not (is_measure or unit == "%" or _is_currency(unit)):
            unit = ""
        is_guess = bool(numerals) and all(found.is_open for found in numerals.values())
        return cls(_decimal_mark(numerals), unit, is_mark_a_guess=is_guess, is_lenient=is_declared)

    def note_sizes(self, values: Array) -> None:
        sizes = np.abs(values[np.isfinite(values) & (values != 0)])
        if sizes.size:
            self.smallest, self.largest = float(sizes.min()), float(sizes.max())
            self.is_whole = not (sizes % 1).any()
        self.is_mark_a_guess &= self.smallest >= 1000

    def array(self, values: Array) -> Array | None:
        """Read a native array at once, or return None if its cells need a look."""
        if values.dtype.kind == "M" or self.is_mark_a_guess or self.unit == "%":
            return None
        return values / np.timedelta64(1, "s") if values.dtype.kind == "m" else values

    def cell(self, cell: Any) -> float:
        if type(cell) is float or type(cell) is int:
            value = float(cell)
        elif isinstance(cell, str | bytes):
            value = self._text(tidy(cell))
        elif is_null(cell):
            return math.nan
        elif isinstance(cell, timedelta | np.timedelta64 | time):
            return as_seconds(cell)
        elif isinstance(cell, Real | Decimal | np.bool_):
            value = float(cell)
        else:
            raise Unreadable("is not a number")
        if self.is_mark_a_guess and value % 1 > 0 and abs(value) < self.smallest / 2:
            raise Ambiguous(
                "has decimals, but in fit the three digits after each separator were taken for "
                "thousands. Convert the column to numbers and fit again"
            )
        if self.unit == "%" and "%" not in str(cell) and abs(value) > self._largest_share:
            raise Ambiguous("has no percent sign, unlike others. Write 12% as '12%' or as 0.12")
        return value

    @property
    def _largest_share(self) -> float:
        return max(_LARGEST_SHARE, 2 * self.largest if self.largest < math.inf else 0)

    def _text(self, text: str) -> float:
        if is_placeholder(text):
            return math.nan
        found = numeral(text)
        if found is None:
            if text.casefold() in TRUTH_WORDS:
                return TRUTH_WORDS[text.casefold()]
            if self.is_lenient:
                return math.nan
            raise Unreadable("is not a number")
        self._check_unit(found.unit)
        if found.unit == "%" != self.unit and _LARGEST_SHARE < self.largest < math.inf:
            raise Ambiguous("has a percent sign, but the column had none in fit. Remove the sign")
        if self.decimal_mark in found.values:
            return found.values[self.decimal_mark]
        small, *others = sorted(set(found.values.values()), key=abs)
        return self._by_size(text, small, others[0]) if others else small

    def _check_unit(self, unit: str) -> None:
        if not unit or unit.casefold() == self.unit.casefold():
            return
        if self.unit:
            raise Unreadable(f"is not in {self.unit!r}, as the column's other numbers are")
        if unit != "%" and not _is_currency(unit):
            raise Unreadable("is not a number")

    def _by_size(self, text: str, small: float, large: float) -> float:
        """Choose between a decimal and a thousand times as much, if only one is plausible."""
        plausible = [
            value
            for value in (small, large)
            if self.smallest / 2 <= abs(value) <= 2 * self.largest
            and (value.is_integer() or not self.is_whole)
        ]
        if len(plausible) == 1:
            return plausible[0]
        if "," not in text:  # as Python and pandas read it
            return small
        raise Ambiguous(f"may be {small:g} or {large:g}. Convert the column to numbers")
