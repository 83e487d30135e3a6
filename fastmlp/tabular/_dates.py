"""Columns of dates, as people write them. The standard library and dateutil do the parsing."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from functools import cache
from numbers import Real
from typing import Any, ClassVar, Self

import numpy as np
from babel.dates import get_month_names
from dateutil import parser

from fastmlp._typing import Array
from fastmlp.tabular._cells import Ambiguous, Unreadable, is_null, is_placeholder, tidy

DATE_TYPES = (date, np.datetime64)
ORDERS = ("dmy", "mdy", "ymd")

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_NO_YEAR = datetime(4, 1, 1)  # a leap year that no text names
_THREE_NUMBERS = re.compile(
    r"(?<![\d:./-])(\d{4}|\d\d?)([-/.]) ?(\d\d?)\2 ?(\d{4}|\d\d?)(?![\d:])\.?"
)
_SPACED = re.compile(r"^(\d\d?) (\d\d?) ((?:19|20)\d\d)\b")
_EAST_ASIAN = re.compile(r"^(\d{4})[年년] ?(\d\d?)[月월] ?(\d\d?)[日일] ?")
_MONTHS = ("%Y-%m", "%Y/%m", "%m/%Y", "%m-%Y", "%b-%y", "%b %y")
_QUARTER = re.compile(r"(?=.*?(\d{4}))(?:\d{4}[- ]?)?Q([1-4])(?:[- /]\d{4})?")
_LANGUAGES = ("en", "de", "fr", "es", "it", "pt", "nl")
_ZONE_HOURS = {
    "EST": -5, "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7,
    "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3, "JST": 9,
    "AEST": 10, "AEDT": 11,
}  # fmt: skip
# People mean "GMT+1" as an hour ahead, where dateutil follows POSIX. A remark may follow.
_ZONE_NOISE = re.compile(r"(?:GMT|UTC)(?=[-+]\d)| \(.*\)$")


@cache
def _month_names() -> list[tuple[str, ...]]:
    tables = [
        get_month_names(width, locale=language)
        for language in _LANGUAGES
        for width in ("wide", "abbreviated")
    ]
    return [tuple({names[month].rstrip(".").lower() for names in tables}) for month in range(1, 13)]


@cache
def _month_pattern() -> re.Pattern[str]:
    names = "|".join(name for month in _month_names() for name in month)
    return re.compile(rf"(?<![^\W\d])(?:{names})(?![^\W\d])", re.I)


@cache
def _vocabulary() -> Any:
    class Vocabulary(parser.parserinfo):  # type: ignore[misc]
        MONTHS = _month_names()
        JUMP = (*parser.parserinfo.JUMP, "de")

        def convertyear(self, year: int, century_specified: bool = False) -> int:
            """Follow strptime. dateutil's own century depends on today's date."""
            is_whole = century_specified or year >= 100
            return year if is_whole else datetime.strptime(f"{year:02}", "%y").year

    return Vocabulary()


def _zone_offset(name: str | None, offset: int | None) -> int | None:
    if offset is not None or name is None:
        return offset
    if name not in _ZONE_HOURS:
        raise ValueError(f"unknown time zone {name}")
    return 3600 * _ZONE_HOURS[name]


def as_timestamp(moment: date | np.datetime64) -> float:
    """Return seconds since 1970. A time without a zone is taken as UTC."""
    if isinstance(moment, np.datetime64):
        return float(_timestamps(np.asarray(moment)))
    if not isinstance(moment, datetime):
        moment = datetime(moment.year, moment.month, moment.day)
    return ((moment if moment.tzinfo else moment.replace(tzinfo=UTC)) - _EPOCH).total_seconds()


def _timestamps(moments: Array) -> Array:
    return np.asarray((moments.astype("M8[us]") - np.datetime64(0, "us")) / np.timedelta64(1, "s"))


def _with_slashes(text: str) -> str:
    return _EAST_ASIAN.sub(r"\1/\2/\3 ", _SPACED.sub(r"\1/\2/\3", text)).rstrip()


def _with_iso_day(text: str, match: re.Match[str], order: str) -> str:
    """Rewrite the three numbers, since dateutil would swap a day and a month that do not fit."""
    fields = dict(zip(order, match.group(1, 3, 4), strict=True))
    if len(fields["y"]) == 1:
        raise ValueError("a year has two or four digits")
    year = _vocabulary().convertyear(int(fields["y"]), len(fields["y"]) == 4)
    day = date(year, int(fields["m"]), int(fields["d"]))
    return f"{text[: match.start()]}{day.isoformat()}{text[match.end() :]}"


def _parse(text: str, order: str) -> datetime:
    with suppress(ValueError):
        if text.isdigit() and len(text) == 14:
            return datetime.strptime(text, "%Y%m%d%H%M%S")
        if not text[:9].isdigit() or len(text) == 8:
            return datetime.fromisoformat(text)
    text = _with_slashes(text)
    if match := _THREE_NUMBERS.search(text):
        text = _with_iso_day(text, match, "ymd" if len(match[1]) == 4 else order)
        with suppress(ValueError):
            return datetime.fromisoformat(text)
    elif quarter := _QUARTER.fullmatch(text):
        return datetime(int(quarter[1]), 3 * int(quarter[2]) - 2, 1)
    else:
        for layout in _MONTHS if len(text) <= 7 else ():
            with suppress(ValueError):
                return datetime.strptime(text, layout)
        if not _month_pattern().search(text):
            raise ValueError("no month")
    moment: datetime = parser.parse(
        _ZONE_NOISE.sub("", text), _vocabulary(), default=_NO_YEAR, tzinfos=_zone_offset
    )
    if moment.year < 1000:
        raise ValueError("no year")
    return moment


def timestamp(text: str, order: str) -> float | None:
    """Return the time that tidy text names, or None. `order` is for dates such as 01/02/03."""
    try:
        return as_timestamp(_parse(text, order))
    except (ValueError, OverflowError):
        return None


def depends_on_order(text: str) -> bool:
    match = _THREE_NUMBERS.search(_with_slashes(text))
    return match is not None and len(match[1]) < 4


def looks_like_a_date(text: str) -> bool:
    """Whether the text is a date, or is laid out as one that is impossible or has a strange end."""
    if match := _THREE_NUMBERS.match(text):
        has_year = any(re.fullmatch(r"(19|20)\d\d", part) for part in match.group(1, 4))
        if has_year and text[match.end() :][:1] in " T":
            return True
    return any(timestamp(text, order) is not None for order in ORDERS)


def are_packed_days(numbers: Array) -> bool:
    """Whether all these are days written as 20240131, or zero for a missing one."""
    numbers = numbers[numbers != 0]
    in_range = numbers.size and 19_000_000 < numbers.min() < numbers.max() < 21_000_000
    return bool(in_range) and all(
        n % 1 == 0 and timestamp(f"{n:.0f}", "ymd") is not None for n in numbers
    )


def resemble_days(texts: Sequence[str]) -> bool:
    """Whether most are a day and a month, as in 04-Sep, with no year."""
    found = [re.fullmatch(r"\d\d?\W+(\w+)\.?|(\w+)\W+\d\d?", text) for text in texts]
    months = sum(bool(_month_pattern().fullmatch(day[1] or day[2])) for day in found if day)
    return months > 0.75 * len(texts)


def _fitting_orders(texts: Sequence[str]) -> list[str]:
    """Return the orders that read the most texts: one, unless the column leaves it open."""
    days = {match[0] for text in texts if (match := _THREE_NUMBERS.search(_with_slashes(text)))}
    times = {
        order: [found for day in days if (found := timestamp(day, order)) is not None]
        for order in ORDERS
    }
    most = max(map(len, times.values()))
    best = [order for order in ORDERS if len(times[order]) == most]
    if most and "ymd" in best and len(best) > 1:
        # Days mistaken for two-digit years scatter the dates over three decades.
        spans = {order: np.ptp(times[order]) for order in best}
        if 2 * spans["ymd"] < spans[best[0]]:
            return ["ymd"]
        best.remove("ymd")
    return best


@dataclass
class DateReading:
    """Reads dates as seconds since 1970 UTC."""

    kind: ClassVar[str] = "date"
    order: str | None = None
    is_lenient: bool = False  # the user has declared the kind, so other text is missing

    @classmethod
    def of(cls, texts: Sequence[str], is_declared: bool) -> Self:
        """Settle day against month from a column's different texts, if they show it."""
        orders = _fitting_orders([text for text in texts if depends_on_order(text)])
        return cls(orders[0] if len(orders) == 1 else None, is_declared)

    def array(self, values: Array) -> Array | None:
        """Read a native array at once, or return None if its cells need a look."""
        return _timestamps(values) if values.dtype.kind == "M" else None

    def cell(self, cell: Any) -> float:
        if isinstance(cell, str | bytes):
            return self._text(tidy(cell))
        if is_null(cell):
            return math.nan
        if type(cell).__name__ == "Period":
            cell = cell.start_time
        if isinstance(cell, DATE_TYPES):
            return as_timestamp(cell)
        if isinstance(cell, Real) and not isinstance(cell, np.timedelta64):
            return self._text(f"{float(cell):.0f}")  # such as 20240131
        raise Unreadable("is not a date")

    def _text(self, text: str) -> float:
        if is_placeholder(text) or not text.strip("0"):
            return math.nan
        if self.order or not depends_on_order(text):
            times = {timestamp(text, self.order or "ymd")}
        else:
            times = {timestamp(text, order) for order in ORDERS[:2]}
        found = [time for time in times if time is not None]
        if len(found) > 1:
            raise Ambiguous(
                "may have the day or the month first. Fit with the kind 'date_dmy' or 'date_mdy' "
                "for this column in column_kinds"
            )
        if found:
            return found[0]
        if self.order and any(timestamp(text, order) is not None for order in ORDERS[:2]):
            raise Ambiguous(
                f"does not have the column's order of day, month and year, {self.order!r}. Write "
                "all its dates in one order"
            )
        if self.is_lenient:
            return math.nan
        raise Unreadable("is not a date")
