"""Checked rows on a worker, and how they are cut and joined.

A piece is a LocalDataset that can travel: its X is the matrix, and it lacks the engine's `rows`.
"""

from dataclasses import replace
from operator import attrgetter

import numpy as np
from dask.sizeof import sizeof

from fastmlp._estimators.datasets import LocalDataset
from fastmlp._network import Rows
from fastmlp._network.arrays import as_matrix
from fastmlp._typing import Array
from fastmlp.dask._reading import Read, Reference, concatenate, values_of

COLUMNS = ("X", "y", "targets", "weights")

# A piece, or one of the caller's partitions: a reference to its X, and a piece with the rest.
Source = LocalDataset | tuple[Reference, LocalDataset]


@sizeof.register(Read)  # type: ignore[untyped-decorator]
@sizeof.register(LocalDataset)  # type: ignore[untyped-decorator]
def size_with_copy(rows: Read | LocalDataset) -> int:
    """Tell Dask when to spill, leaving room for the copy that dealing, joining or spilling makes.

    Those fill memory faster than Dask's watch on the process can follow, which kills the worker.
    """
    arrays = [rows.values] if isinstance(rows, Read) else attrgetter(*COLUMNS, "order")(rows)
    return 2 * int(sum(map(sizeof, arrays)))


def piece_of(source: Source) -> LocalDataset:
    return replace(source[1], X=values_of(source[0])) if isinstance(source, tuple) else source


def row_numbers(piece: LocalDataset) -> Array:
    return np.arange(len(piece)) if piece.order is None else piece.order


def take(source: Source, rows: Array | None = None) -> LocalDataset:
    """Copy some rows, by default those in the piece's order."""
    piece = piece_of(source)
    rows = row_numbers(piece) if rows is None else rows
    present = (name for name in COLUMNS if getattr(piece, name) is not None)
    return replace(piece, order=None, **{name: getattr(piece, name)[rows] for name in present})


def join(*pieces: LocalDataset) -> LocalDataset:
    columns = {name: concatenate([getattr(piece, name) for piece in pieces]) for name in COLUMNS}
    return replace(pieces[0], has_missing=any(piece.has_missing for piece in pieces), **columns)


def for_engine(source: Source) -> LocalDataset:
    """Arrays that came from disk or another worker may be unaligned, which the engine refuses."""
    piece = piece_of(source)
    targets, weights, order = (
        None if array is None else np.require(array, requirements=("C", "A"))
        for array in (piece.targets, piece.weights, piece.order)
    )
    rows = Rows(as_matrix(piece.X))
    return replace(piece, rows=rows, targets=targets, weights=weights, order=order)  # type: ignore[arg-type]


def total_weight(piece: LocalDataset) -> float:
    """Rows without a target do not count."""
    weights = piece.given("weights")
    return float(len(piece.given("targets")) if weights is None else weights.sum())
