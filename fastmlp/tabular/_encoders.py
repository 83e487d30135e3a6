"""Learns one split's encoder from its training rows."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

from fastmlp._typing import Array
from fastmlp.tabular._forest import survey
from fastmlp.tabular._inputs import Encoder, Gaps, Lookups, Matches, Ramps, Scaled, WordScores
from fastmlp.tabular._levels import CategoryReading
from fastmlp.tabular._number_inputs import Number
from fastmlp.tabular._reader import Reader, Table

_MAX_MATCHES = 32  # a category with more levels gets target means too
_PRIOR_ROWS = 10  # a level's mean is drawn to the overall one as if by so many rows
_TOTAL_BINS = 256  # shared by the numbers, so that wide tables stay affordable
_MIN_BINS = 2


@dataclass
class Lesson:
    """What the encoders learn from."""

    targets: Array  # (rows, summaries), centred and of about unit size
    weights: Array  # with a mean of about one
    folds: Array  # each row's fold in cross-fitting

    def fold_masks(self) -> Iterator[Array]:
        masks = (self.folds == fold for fold in np.unique(self.folds))
        return (held for held in masks if not held.all())

    def cross_fitted(self, predict: Callable[[Array, Array], Array]) -> Array:
        """Return what `predict(learned rows, asked rows)` gives each row without its own target."""
        results = np.zeros(self.targets.shape, np.float32)
        for held in self.fold_masks():
            results[held] = predict(~held, held)
        return results


class Category:
    """A feature of codes in the training rows."""

    def __init__(self, source: int, feature: Array, n_codes: int, lesson: Lesson) -> None:
        self.source, self.codes, self.lesson = source, feature.astype(int), lesson
        self.totals = np.bincount(self.codes, lesson.weights, n_codes)
        self.n_levels = np.count_nonzero(self.totals)
        self.scores = lesson.cross_fitted(lambda rows, asked: self._means(rows)[self.codes[asked]])

    def _means(self, rows: Array | slice) -> Array:
        """Return (codes, summaries)."""
        codes, weights, size = self.codes[rows], self.lesson.weights[rows], len(self.totals)
        targets = self.lesson.targets[rows]
        centred = targets - np.average(targets, 0, weights)
        sums = np.column_stack([np.bincount(codes, weights * y, size) for y in centred.T])
        return np.asarray(sums / (np.bincount(codes, weights, size)[:, None] + _PRIOR_ROWS))

    def matches(self, height: float) -> Matches:
        codes = np.argsort(-self.totals, kind="stable")[: min(self.n_levels, _MAX_MATCHES)]
        miss = -height * self.totals[codes] / self.totals.sum()
        return Matches(np.full(len(codes), self.source), codes, miss + height, miss)

    def lookups(self, height: float) -> Lookups:
        means = (height * self._means(slice(None)).T).astype(np.float32)
        sources, sizes = np.full(len(means), self.source), np.full(len(means), len(self.totals))
        return Lookups(sources, sizes, means.ravel())


class Text:
    """A column of words in the training rows. A ridge regression sums them up."""

    def __init__(self, source: int, words: sparse.csr_array, lesson: Lesson) -> None:
        self.source, self.words, self.lesson = source, words, lesson
        self.scores = lesson.cross_fitted(self._predict)

    def _fit(self, rows: Array | slice) -> Ridge:
        ridge = Ridge(solver="lsqr", tol=1e-3)
        return ridge.fit(self.words[rows], self.lesson.targets[rows], self.lesson.weights[rows])

    def _predict(self, rows: Array, asked: Array) -> Array:
        return np.reshape(self._fit(rows).predict(self.words[asked]), (asked.sum(), -1))

    def word_scores(self, height: float) -> WordScores:
        ridge = self._fit(slice(None))
        weights = (height * np.atleast_2d(ridge.coef_)).astype(np.float32)
        offset = height * np.ravel(ridge.intercept_)
        return WordScores(np.full(len(weights), self.source), weights, offset)


def _features(
    reader: Reader, table: Table, lesson: Lesson
) -> tuple[list[Number], list[Category], list[Text]]:
    """Return the features that vary among the training rows."""
    numbers, categories, texts = [], [], []
    for source, column in enumerate(reader.feature_columns):
        reading, feature = reader.readings[column], table.values[:, source]
        if source in table.words:
            if table.words[source].shape[1]:
                texts.append(Text(source, table.words[source], lesson))
        elif isinstance(reading, CategoryReading):
            if np.ptp(feature):
                categories.append(Category(source, feature, reading.n_codes, lesson))
        else:
            number = Number(source, feature, lesson.weights)
            if len(number.values) > 1 or number.has_gaps:
                numbers.append(number)
    return numbers, categories, texts


def learn_encoder(reader: Reader, table: Table, lesson: Lesson, seed: int) -> tuple[Encoder, Array]:
    """Return an encoder, and the training rows' inputs, in which no row sees its own target."""
    numbers, categories, texts = _features(reader, table, lesson)
    scored: list[Category | Text] = [*categories, *texts]
    # The first feature gives the forest something to read in a table where nothing varies.
    seen = np.zeros((len(table), max(1, len(numbers) + len(scored))), np.float32, "F")
    for j, number in enumerate(numbers):
        seen[:, j] = number.ranks(table.values[:, number.source])
    for j, feature in enumerate(scored, len(numbers)):
        seen[:, j] = feature.scores[:, feature.scores.std(0).argmax()]
    forest = survey(seen, lesson.targets, lesson.weights, seed)
    del seen
    sources = [feature.source for features in (numbers, scored) for feature in features]
    heights = dict(zip(sources, forest.scales(), strict=False))

    total = sum(heights[number.source] for number in numbers if len(number.values) > 2)
    ramps = [
        number.ramps(n_bins, forest.gains_by_rank(j, len(number.values)), heights[number.source])
        for j, number in enumerate(numbers)
        if len(number.values) > 2
        and (n_bins := int(_TOTAL_BINS * heights[number.source] / total)) >= _MIN_BINS
    ]
    gaps = [
        Gaps(np.array([n.source]), np.array([heights[n.source]])) for n in numbers if n.has_gaps
    ]
    if not sources:  # a network needs an input
        gaps = [Gaps(np.zeros(1, int), np.zeros(1))]
    # Where each level is one group, no row has seen a mean that it could learn from.
    many_levels = [c for c in categories if c.n_levels > _MAX_MATCHES and c.scores.any()]
    encoder = Encoder(
        [
            Lookups.joined([c.lookups(heights[c.source]) for c in many_levels]),
            *(text.word_scores(heights[text.source]) for text in texts),
            Matches.joined([c.matches(heights[c.source]) for c in categories]),
            Gaps.joined(gaps),
            Scaled.joined([n.scaled(heights[n.source]) for n in numbers if len(n.values) > 1]),
            Ramps.joined(ramps),
        ]
    )
    inputs, width = encoder.encode(table), lesson.targets.shape[1]
    scored = [*many_levels, *texts]
    for j, feature in enumerate(scored):
        inputs[:, j * width : (j + 1) * width] = heights[feature.source] * feature.scores
    return encoder, inputs
