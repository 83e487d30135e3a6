"""The data of a fit on a cluster, and the trainer that the local training policy drives."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, Self

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np

from fastmlp._estimators.datasets import LocalDataset, Part, take_rows
from fastmlp._estimators.model import Model
from fastmlp._network import Network
from fastmlp._network.optimizers import Optimizer
from fastmlp._training.progress import Progress
from fastmlp._training.roles import Settings, Trainer, Validator
from fastmlp._typing import Array, Data
from fastmlp.dask._cluster import Cluster, Future
from fastmlp.dask._gradient import summed_gradient
from fastmlp.dask._pieces import total_weight
from fastmlp.dask._prediction import KNOWN_LENGTHS
from fastmlp.dask._reading import Reference, Table
from fastmlp.dask._replicas import Plan, Replicas
from fastmlp.dask._validation import ClusterValidator


@dataclass
class ClusterDataset:
    """A Dataset whose partitions are on the workers. Each list has an entry for each partition."""

    cluster: Cluster
    snapshot: Callable[[], Model]  # returns the model as tasks need it
    n_replicas: int | None
    X: Data  # the caller's collection
    runs: list[Any]  # its delayed partitions
    matrices: list[Reference]
    labels: list[Future]  # pieces without X
    lengths: list[int]
    n_bytes: int
    is_weighted: bool

    @classmethod
    def of(
        cls,
        cluster: Cluster,
        snapshot: Callable[[], Model],
        n_replicas: int | None,
        X: Data,
        table: Table,
    ) -> Self:
        labels, summaries = table.labels(cluster, cluster.send(snapshot())), table.X.summaries
        return cls(
            cluster, snapshot, n_replicas, X, table.X.sources, table.X.references, labels,
            [each.rows for each in summaries], sum(each.n_bytes for each in summaries),
            table.weights is not None,
        )  # fmt: skip

    def __len__(self) -> int:
        return sum(self.lengths)

    def each(self, function: Callable[..., Any], **arguments: Any) -> list[Any]:
        """Return a small result of each partition's labels."""
        with self.cluster:
            return self.cluster.results(self.cluster.map(function, self.labels, **arguments))

    def given(self, part: Part) -> Data:
        """Return a lazy collection. Metrics need its lengths, even those of a DataFrame."""
        if part == "weights" and not self.is_weighted:
            return None
        lengths, samples = zip(*self.each(outline, part=part), strict=True)
        if part == "X":
            runs, meta = list(map(dask.delayed(shown_rows), self.runs, self.labels)), self.X
        else:
            show = dask.delayed(LocalDataset.given)
            runs, meta = [show(labels, part) for labels in self.labels], samples[0]
        if isinstance(meta, dd.DataFrame):
            frame = dd.from_delayed(runs, meta)
            setattr(frame, KNOWN_LENGTHS, lengths)
            return frame
        shapes = [(length, *meta.shape[1:]) for length in lengths]
        blocks = (
            da.from_delayed(run, shape, meta.dtype, meta)
            for run, shape in zip(runs, shapes, strict=True)
        )
        return da.concatenate(list(blocks))

    def has_weight(self) -> bool:
        return bool(sum(self.each(total_weight)))

    def class_totals(self, n_classes: int) -> Array:
        return np.asarray(sum(self.each(LocalDataset.class_totals, n_classes=n_classes)))

    def weigh_classes(self, factors: Array) -> None:
        self.labels = self.cluster.map(weighed, self.labels, factors=factors)
        self.is_weighted = True

    def split(
        self, fraction: float, random: np.random.RandomState, strata: Array | None
    ) -> tuple[Self, Self]:
        """Hold out the same share of every partition, within which the local strata apply."""
        starts = [0, *accumulate(self.lengths)]
        counts = np.diff(np.ceil(fraction * np.array(starts))).astype(int)
        if not 2 <= counts.sum() < len(self):
            raise ValueError(
                f"Early stopping would hold out {counts.sum()} of {len(self)} rows. Change "
                "validation_fraction, or pass more rows."
            )
        seeds = random.randint(2**32, size=len(counts), dtype=np.uint32).tolist()
        kept, held = (
            self.cluster.map(
                one_side,
                self.labels,
                counts.tolist(),
                seeds,
                by_class=strata is not None,
                held=side,
            )
            for side in (False, True)
        )
        validation = replace(self, labels=held, lengths=counts.tolist())
        self.labels, self.lengths = kept, np.subtract(self.lengths, counts).tolist()
        return self, validation

    def hand_over(self) -> list[Any]:
        """Return the sources that have rows, and forget X, so that Dask can free it once copied."""
        sources = zip(self.matrices, self.labels, self.lengths, strict=True)
        self.matrices = []
        return [(matrix, labels) for matrix, labels, length in sources if length]

    def trainer(self, network: Network, settings: Settings) -> Trainer:
        return ClusterTrainer(self, network, settings)

    def validator(self, network: Network, model: Model) -> Validator:
        return ClusterValidator(self.cluster, model, self.snapshot, self.hand_over())


class ClusterTrainer:
    """Changes the network only at the end of an epoch, so an error or Ctrl-C leaves it whole."""

    def __init__(self, data: ClusterDataset, network: Network, settings: Settings) -> None:
        self.network, self.settings, self.n_rows = network, settings, len(data)
        self.cluster, self.sources = data.cluster, data.hand_over()
        network._layers(writable=True)  # puts arrays that can be written into its lists
        self.weights = data.each(total_weight) if settings.solver == "lbfgs" else []
        self.plan = Plan.of(
            len(data), data.n_bytes, len(self.sources), settings.batch_rows(len(data)),
            data.n_replicas,
        )  # fmt: skip
        self.replicas: Replicas | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: object) -> None:
        self.cluster.__exit__(*error)

    def epoch(self, optimizer: Optimizer, progress: Progress, index: int) -> float:
        seed = int(progress.random.randint(2**32, dtype=np.uint32))
        if self.replicas is None:
            self.replicas = Replicas(self.cluster, self.plan, self.settings, self.sources, seed)
            self.sources = []
        return self.replicas.epoch(self.network, optimizer, seed, index)

    def gradient(self) -> tuple[float, Array]:
        return summed_gradient(self.cluster, self.network, self.sources, self.weights)


# What follows runs on the workers.


def outline(labels: LocalDataset, part: Part) -> tuple[int, Data]:
    """Return the number of rows that callbacks see, and an empty sample of y or the weights."""
    values = labels.given("y" if part == "X" else part)
    return len(values), values[:0]


def shown_rows(X: Data, labels: LocalDataset) -> Data:
    return X if (order := labels.shown()) is None else take_rows(X, order)


def weighed(labels: LocalDataset, factors: Array) -> LocalDataset:
    labels = replace(labels)
    labels.weigh_classes(factors)
    return labels


def one_side(
    labels: LocalDataset, count: int, seed: int, *, by_class: bool, held: bool
) -> LocalDataset:
    """Choose `count` rows to hold out, evenly spaced in a random order. Keep them or the rest."""
    random = np.random.default_rng(seed)
    order = random.permutation(len(labels))
    if by_class or labels.splits_by_rank:
        order = order[labels.targets[order, 0].argsort(kind="stable")]
    places = (np.arange(count) * len(order) + random.integers(len(order))) // max(count, 1)
    is_held = np.zeros(len(order), bool)
    is_held[order[places]] = True
    return replace(labels, order=np.flatnonzero(is_held == held))
