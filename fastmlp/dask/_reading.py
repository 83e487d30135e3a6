"""Reads Dask collections on the workers, through the local estimator's own checks."""

import copy
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import accumulate, islice, pairwise
from typing import Any, NamedTuple, cast

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
from dask.sizeof import sizeof
from scipy import sparse
from sklearn.base import is_classifier

from fastmlp._estimators.datasets import Given, LocalDataset
from fastmlp._estimators.labels import as_targets, find_classes
from fastmlp._estimators.model import Model
from fastmlp._network.arrays import well_formed
from fastmlp._typing import Data
from fastmlp.dask._cluster import Cluster, Future

FEATURES = ("n_features_in_", "feature_names_in_")
FINGERPRINT_VALUES = 4096


class Summary(NamedTuple):
    """What the client learns of one partition."""

    rows: int
    n_bytes: int = 0
    fingerprint: int = 0
    facts: Any = None  # of X, its dtype and FEATURES; of y, enough rows to show every label


class Read(NamedTuple):
    """One partition of X, y or the weights, on a worker."""

    values: Data
    summary: Summary


# A Read's future and its first fingerprint. Dask puts the Read in place of the future.
Reference = tuple[Any, int]


class Partitions:
    """The partitions of one collection that have rows."""

    def __init__(self, sources: list[Any], found: Iterable[tuple[Future, Summary]]) -> None:
        kept = [(run, *pair) for run, pair in zip(sources, found, strict=True) if pair[1].rows]
        self.sources = [source for source, _, _ in kept]  # delayed, and as the caller holds them
        self.references = [(read, summary.fingerprint) for _, read, summary in kept]
        self.summaries = [summary for _, _, summary in kept]
        self.starts = [0, *accumulate(summary.rows for summary in self.summaries)]

    def __len__(self) -> int:
        return self.starts[-1]

    def between(self, start: int, stop: int) -> Iterator[tuple[Reference, int, int]]:
        """Yield the partitions that hold these rows, and where in each they are."""
        first, last = np.searchsorted(self.starts, [start, stop - 1], side="right") - 1
        for i in range(first, last + 1):
            yield self.references[i], max(start - self.starts[i], 0), stop - self.starts[i]


class Table(NamedTuple):
    """X, y and the weights, each in its own partitions. Rows match by position, as locally."""

    X: Partitions
    y: Partitions
    weights: Partitions | float | None

    def labels(self, cluster: Cluster, model: Future) -> list[Future]:
        """Encode the targets and weights of each partition of X."""
        bounds = list(pairwise(self.X.starts))
        y, weights = (
            [list(column.between(*rows)) if isinstance(column, Partitions) else column
             for rows in bounds]
            for column in (self.y, self.weights)
        )  # fmt: skip
        return cluster.map(encode, y, weights, model=model)


def is_collection(X: Data) -> bool:
    return isinstance(X, da.Array | dd.DataFrame | dd.Series)


def partitions_of(values: Data) -> list[Any]:
    """Return delayed runs of whole rows. Data that is not a collection is one run."""
    if not is_collection(values):
        return [dask.delayed(values, traverse=False)]
    if isinstance(values, da.Array) and values.npartitions != values.numblocks[0]:
        values = values.rechunk(dict.fromkeys(range(1, values.ndim), -1))
    # Optimised apart, X and y would each read or shuffle their common source, in two orders.
    delayed = values.to_delayed(optimize_graph=False)
    return list(delayed.ravel() if isinstance(values, da.Array) else delayed)


def read_table(cluster: Cluster, model: Model, given: Given, *, reset: bool) -> Table:
    """Check and keep every partition on the cluster. With `reset`, X may have any columns."""
    X, y, weights = given[0], given[1], cast(Data, given[2])
    if not is_collection(X):
        raise TypeError(
            f"X must be a Dask array or DataFrame, not {type(X).__name__}. Convert it with "
            "dask.array.from_array or dask.dataframe.from_pandas, or use the local estimator."
        )
    shared = cluster.send(model)
    readers = {
        "X": (X, dask.delayed(read_rows), shared, reset),
        "y": (y, dask.delayed(read_targets), shared),
    }
    if is_collection(weights) or np.ndim(weights):
        readers["sample_weight"] = weights, dask.delayed(read_weights)
    sources = {name: partitions_of(values) for name, (values, *_) in readers.items()}
    reads = [
        reader(source, *arguments)
        for name, (_, reader, *arguments) in readers.items()
        for source in sources[name]
    ]
    # In one graph, so that a common source is read once and a partition summarised while in memory.
    futures = cluster.compute([*reads, *map(dask.delayed(summary_of), reads)])
    found = zip(futures, cluster.results(futures[len(reads) :]), strict=False)
    columns = {name: Partitions(runs, islice(found, len(runs))) for name, runs in sources.items()}
    rows = len(columns["X"])
    for name, column in columns.items():
        if len(column) != rows:
            raise ValueError(f"X has {rows} rows, but {name} has {len(column)}.")
    if not rows:
        raise ValueError("X has no rows.")
    return Table(columns["X"], columns["y"], columns.get("sample_weight", weights))


def features_of(X: Partitions) -> tuple[np.dtype[Any], dict[str, Any]]:
    """Return the dtype that holds all partitions, and the fitted attributes that they agree on."""
    dtypes, (first, *others) = zip(*(summary.facts for summary in X.summaries), strict=True)
    for other in others:
        if not all(np.array_equal(first.get(name), other.get(name)) for name in FEATURES):
            raise ValueError(f"The partitions of X differ in their columns: {first} and {other}.")
    return np.result_type(*set(dtypes)), first


def examples_of(y: Partitions) -> Data:
    """Return a few rows of y, among which is every label."""
    return concatenate([summary.facts for summary in y.summaries])


# What follows runs on the workers.


def read_rows(X: Data, model: Model, reset: bool) -> Read:
    if not X.shape[0]:
        return Read(None, Summary(0))
    model = copy.copy(model)
    matrix = model._matrix(X, reset=reset)
    features = {name: getattr(model, name) for name in FEATURES if hasattr(model, name)}
    return summarised(
        well_formed(matrix) if sparse.issparse(matrix) else matrix, (matrix.dtype, features)
    )


def read_targets(y: Data, model: Model) -> Read:
    # A copy, as a view could keep a whole DataFrame in memory.
    targets = as_targets(y, keep_mask=model._allows_missing_targets).copy()
    has_classes = is_classifier(model) and targets.ndim == 1 and len(targets)
    return summarised(targets, find_classes(targets) if has_classes else targets[:1])


def read_weights(weights: Data) -> Read:
    return summarised(np.array(weights, subok=True), None)


def summarised(values: Data, facts: Any) -> Read:
    entries = values.data if sparse.issparse(values) else values
    sample = np.asarray(entries[:: entries.size // FINGERPRINT_VALUES + 1])
    content = str(sample.tolist()).encode() if sample.dtype.kind in "OT" else sample.tobytes()
    return Read(values, Summary(values.shape[0], sizeof(values), zlib.crc32(content), facts))


def summary_of(read: Read) -> Summary:
    return read.summary


def values_of(reference: Reference) -> Data:
    """Refuse a partition that changed when Dask made it again: X and y would no longer match."""
    read, fingerprint = reference
    if read.summary.fingerprint != fingerprint:
        raise RuntimeError(
            "A partition was lost with its worker, and has other rows now that it was computed "
            "again, as it can after a shuffle or a merge. Train from files, such as Parquet."
        )
    return read.values


def concatenate(arrays: Sequence[Data]) -> Data:
    if len(arrays) == 1 or arrays[0] is None:
        return arrays[0]
    if any(map(sparse.issparse, arrays)):
        return sparse.vstack(list(map(sparse.csr_array, arrays)), format="csr")
    return (np.ma if any(map(np.ma.isMaskedArray, arrays)) else np).concatenate(arrays)


def encode(y_runs: Any, weights: Any, model: Model) -> LocalDataset:
    """Return a partition's dataset without X, which is large and so stays a task of its own."""

    def joined(runs: list[tuple[Reference, int, int]]) -> Data:
        return concatenate([values_of(reference)[start:stop] for reference, start, stop in runs])

    y = joined(y_runs)
    blank = np.zeros((len(y), 1), np.uint8)
    given = blank, y, joined(weights) if isinstance(weights, list) else weights
    return replace(LocalDataset.of(model, given, blank, y), rows=None, X=None)  # type: ignore[arg-type]
