"""Columns of free text, read as the words that each row holds."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from scipy import sparse

from fastmlp.tabular._cells import PLACEHOLDERS, is_null, tidy
from fastmlp.tabular._frames import Column
from fastmlp.tabular._levels import MIN_ROWS

_MAX_WORDS = 10_000
# Chinese and Japanese have no spaces, so each of their characters counts as a word.
_UNSPACED = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]")
_WORD = re.compile(rf"{_UNSPACED.pattern}|[^\W{_UNSPACED.pattern[1:-1]}]+")


def _words_of(cell: Any) -> set[str]:
    if is_null(cell):
        return set()
    text = tidy(cell if isinstance(cell, str | bytes) else str(cell)).casefold()
    return set() if text in PLACEHOLDERS else set(_WORD.findall(text))


def are_phrases(texts: Sequence[str]) -> bool:
    """Whether most of these tidy texts have several words, unlike codes and email addresses."""
    return 2 * sum(" " in text or bool(_UNSPACED.search(text)) for text in texts) > len(texts)


@dataclass
class TextReading:
    """Reads text as a row of unit length, with an entry for each known word in it."""

    kind: ClassVar[str] = "text"
    words: dict[str, int]  # each word's position

    @classmethod
    def of(cls, column: Column) -> Self:
        """Keep the commonest words. A repeated text counts once, so its own words stay out."""
        texts = {frozenset(_words_of(cell)) for cell in column.distinct[0]}
        counts = Counter(chain.from_iterable(texts))
        common = [word for word, count in counts.items() if count >= MIN_ROWS]
        common.sort(key=lambda word: (-counts[word], word))
        return cls({word: position for position, word in enumerate(common[:_MAX_WORDS])})

    def matrix(self, cells: Sequence[Any]) -> sparse.csr_array:
        """Return (cells, words)."""
        rows = [sorted(self.words[w] for w in _words_of(c) if w in self.words) for c in cells]
        counts = np.array([0, *map(len, rows)])
        indices = np.fromiter(chain.from_iterable(rows), np.intp)
        entries = counts.repeat(counts) ** -0.5
        return sparse.csr_array((entries, indices, counts.cumsum()), (len(rows), len(self.words)))
