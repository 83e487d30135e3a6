"""Which rows each member trains on, and which it is judged by."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.model_selection import GroupKFold

from fastmlp._typing import Array
from fastmlp.tabular._cells import is_null
from fastmlp.tabular._frames import Column
from fastmlp.tabular._goals import Goal

N_FOLDS = 5


def group_codes(groups: Any, kept: Array) -> Array:
    """Number the groups of the rows that are `kept`."""
    labels = np.asarray(groups, object if isinstance(groups, list) else None)  # NaN is not "nan"
    if labels.shape != kept.shape:
        raise ValueError(f"groups has shape {labels.shape}, but X has {len(kept)} rows.")
    names, codes = Column("groups", labels[kept]).distinct
    if any(map(is_null, names)) or np.ma.is_masked(groups):
        raise ValueError("groups has missing values. Give each row a group.")
    if len(names) < 2:
        raise ValueError("groups must hold at least two groups, so that one can be held out.")
    return codes


def validation_masks(
    goal: Goal, y: Array, groups: Array | None, random: np.random.RandomState
) -> Iterator[Array]:
    """Yield the held-out rows of five-fold splits, reshuffled without end.

    Every split trains on every class or target.
    """
    units = np.arange(len(y)) if groups is None else groups
    while True:
        folds = _by_rows(goal.strata(y), random) if groups is None else _by_groups(groups, random)
        for held in folds:
            yield held & ~np.isin(units, units[goal.unlearned(y, ~held)])


def _by_rows(strata: Array, random: np.random.RandomState) -> Iterator[Array]:
    """StratifiedKFold refuses tables whose classes all have fewer rows than there are folds."""
    rows = random.permutation(np.flatnonzero(np.bincount(strata)[strata] > 1))
    rows = rows[np.argsort(strata[rows], kind="stable")]
    for fold in range(np.clip(len(rows), 1, N_FOLDS)):
        held = np.zeros(len(strata), bool)
        held[rows[fold::N_FOLDS]] = True
        yield held


def _by_groups(groups: Array, random: np.random.RandomState) -> Iterator[Array]:
    folds = GroupKFold(min(N_FOLDS, groups.max() + 1), shuffle=True, random_state=random)
    for _, rows in folds.split(groups, groups=groups):
        yield np.isin(groups, groups[rows])


def inner_folds(n_rows: int, groups: Array | None, random: np.random.RandomState) -> Array:
    """Return each training row's fold for cross-fitting, in which a group stays whole too."""
    units = np.arange(n_rows) if groups is None else np.unique(groups, return_inverse=True)[1]
    return np.asarray(random.permutation(units.max() + 1)[units] % N_FOLDS)
