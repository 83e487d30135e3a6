"""What all kinds of column share: missing values, truth values and unreadable cells."""

import re
import unicodedata
from typing import Any

# These never mean anything but "no value".
BLANKS = frozenset({"", "?", "n/a", "#n/a", "nan", "nat", "null", "<na>", "\\n"})
# Among numbers and dates so do these, but each can be a level of a category.
PLACEHOLDERS = BLANKS | {
    "-", "--", "---", "\N{EN DASH}", "\N{EM DASH}", "\N{MINUS SIGN}", ".", "..", "...", "??", "???",
    "*", "_", "na", "n.a.", "n.a", "n/d", "n.d.", "n.d", "none", "nil", "(null)", "(blank)",
    "missing", "unknown", "undefined", "not available", "not applicable", "no data", "tbd",
    "#value!", "#div/0!", "#num!", "#ref!", "#name?", "#null!",
}  # fmt: skip
TRUTH_WORDS = {"true": 1.0, "yes": 1.0, "false": 0.0, "no": 0.0}
TRUTH_VALUES = TRUTH_WORDS | {"1": 1.0, "y": 1.0, "t": 1.0, "0": 0.0, "n": 0.0, "f": 0.0}

_ZERO_DATE = re.compile(r"0+([-/.])0+\1(0+)([ T][0:.]+)?")
_GUARDED = re.compile(r"""'([-+\d][^']*)|="(.+)\"""")  # so that a spreadsheet leaves it as text
_INVISIBLE = dict.fromkeys(map(ord, "\N{ZERO WIDTH SPACE}\N{ZERO WIDTH NO-BREAK SPACE}"))


class Unreadable(ValueError):
    """A cell is not of its column's kind. The message goes on from "the cell ..."."""


class Ambiguous(Unreadable):
    """A cell has two readings, and nothing settles which is meant."""


def is_null(cell: Any) -> bool:
    """Whether this is None, or any library's NaN, NaT or NA."""
    try:
        return bool(cell is None or cell != cell)
    except TypeError:  # pandas.NA has no truth value
        return True
    except ValueError:  # an array
        return False


def tidy(cell: str | bytes) -> str:
    """Return text with single plain spaces, and with one form for each character."""
    text = cell.decode(errors="backslashreplace") if isinstance(cell, bytes) else cell
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_INVISIBLE)
    text = " ".join(text.split())
    guarded = _GUARDED.fullmatch(text) if text.startswith(("'", "=")) else None
    return guarded[1] or guarded[2] if guarded else text


def is_placeholder(text: str) -> bool:
    """Whether tidy text stands for a missing number or date."""
    return text.casefold() in PLACEHOLDERS or _ZERO_DATE.fullmatch(text) is not None
