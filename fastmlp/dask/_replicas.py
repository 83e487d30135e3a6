"""SGD and Adam on a cluster: replicas of the model train apart, and meet after each round.

A meeting averages their weights and moments. An average of K replicas moves no further than one
of them, so Nesterov momentum on the rounds' moves makes up the distance. The plan follows from the
data's size and the seed and never from the workers, which therefore cannot change the model.
"""

import copy
import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from fastmlp._estimators.datasets import LocalDataset
from fastmlp._network import Network
from fastmlp._network.optimizers import Optimizer
from fastmlp._training.roles import Settings
from fastmlp._typing import Array
from fastmlp.dask._cluster import Cluster, Future
from fastmlp.dask._mixing import mix
from fastmlp.dask._pieces import for_engine

MOST_REPLICAS = 64
ROUNDS_PER_EPOCH = 8  # as far as the next two allow
FEWEST_STEPS, MOST_STEPS = 16, 1024  # of one replica in one round
SMALLEST_BLOCK_BYTES = 2**25


def default_replicas(steps: int, partitions: int) -> int:
    """Each added replica makes an epoch worth less, but the less so the longer the epoch is.

    Powers of two, from 4 at 32,768 steps an epoch and doubling as the steps grow fourfold.
    """
    return min(2 ** max(1, math.floor(math.log(steps / 2048, 4) + 1e-9)), partitions, MOST_REPLICAS)


@dataclass(frozen=True)
class Plan:
    """Each replica has `blocks` blocks of rows, and takes one of a block's `slices` in a round."""

    batch_rows: int
    replicas: int
    blocks: int
    slices: int

    @classmethod
    def of(
        cls, rows: int, n_bytes: int, partitions: int, batch_rows: int, replicas: int | None
    ) -> "Plan":
        steps = math.ceil(rows / batch_rows)
        replicas = replicas or default_replicas(steps, partitions)
        # A block is no larger than the caller's partitions, which are known to fit a worker.
        blocks = math.ceil(min(n_bytes / SMALLEST_BLOCK_BYTES, partitions) / replicas)
        own_steps = steps / replicas
        round_steps = min(max(own_steps / ROUNDS_PER_EPOCH, FEWEST_STEPS), MOST_STEPS)
        return cls(batch_rows, replicas, blocks, math.ceil(own_steps / round_steps / blocks))

    @property
    def momentum(self) -> float:
        """1 - 1 / K would just make up for K replicas. More learns faster, up to 0.9."""
        return 0 if self.replicas == 1 else min(1 - 0.4 / self.replicas, 0.9)


class Round(NamedTuple):
    """One replica's instructions."""

    plan: Plan
    slice: int
    order_seed: tuple[int, ...]
    dropout_seed: int
    annealing: tuple[int, int]  # the rounds before this one and in all, or zeros
    threads: int


@dataclass
class Meeting:
    """The model after a round."""

    network: Network
    optimizer: Optimizer
    moves: list[Array]  # what the round added to each of the network's arrays
    rows: int = 0  # that the epoch has trained on so far
    loss: float = 0  # summed over those


class Outcome(NamedTuple):
    """One replica after a round."""

    rows: int
    loss: float
    arrays: list[Array]
    optimizer: Optimizer


class Replicas:
    """Holds the mixed rows on the cluster, and runs epochs on them."""

    def __init__(
        self, cluster: Cluster, plan: Plan, settings: Settings, sources: list[Any], seed: int
    ) -> None:
        self.cluster, self.plan, self.settings, self.seed = cluster, plan, settings, seed
        homes = [home for home, _ in self.places() for _ in range(plan.blocks)]
        self.blocks = mix(cluster, sources, homes, np.random.default_rng(seed))
        self.moves: list[Array] = []
        if settings.verbose:
            print(f"Replicas: {plan.replicas}, meeting {plan.blocks * plan.slices} times an epoch")

    def places(self) -> list[tuple[str | None, int]]:
        """Spread the replicas evenly, and return each one's worker and its threads there."""
        workers = list(self.cluster.workers().items())
        if not workers:
            return [(None, 1)] * self.plan.replicas
        sharing = math.ceil(self.plan.replicas / len(workers))
        homes = (workers[replica % len(workers)] for replica in range(self.plan.replicas))
        return [(address, max(1, threads // sharing)) for address, threads in homes]

    def epoch(self, network: Network, optimizer: Optimizer, seed: int, index: int) -> float:
        """Train the network and optimiser in place, all at the end. Return the loss, or NaN."""
        arrays = network._arrays()
        start = Meeting(network, optimizer, self.moves or list(map(np.zeros_like, arrays)))
        end = self.cluster.result(self.submit_rounds(self.cluster.send(start), seed, index))
        if math.isfinite(end.loss):
            for array, trained in zip(arrays, end.network._arrays(), strict=True):
                array[...] = trained
            optimizer.steps = end.optimizer.steps
            optimizer.moments = tuple(map(np.array, end.optimizer.moments))
            self.moves = end.moves
            return float(end.loss / max(end.rows, 1))
        return math.nan

    def submit_rounds(self, meeting: Future, seed: int, index: int) -> Future:
        """Submit a whole epoch at once, so that no round waits for the client."""
        plan, places = self.plan, self.places()
        order_seed = seed if self.settings.shuffle else self.seed
        random, dropout = np.random.default_rng([order_seed, 0]), np.random.default_rng([seed, 1])
        # A block's slices follow each other, so that it comes from disk only once.
        rounds = [
            (block, part)
            for block in random.permutation(plan.blocks).tolist()
            for part in random.permutation(plan.slices).tolist()
        ]
        anneals = self.settings.learning_rate == "cosine"
        for number, (block, part) in enumerate(rounds, index * len(rounds)):
            annealing = (number, len(rounds) * self.settings.max_iter) if anneals else (0, 0)
            outcomes = []
            for replica, (home, threads) in enumerate(places):
                seeds = (order_seed, block, part, replica), int(dropout.integers(2**32))
                orders = Round(plan, part, *seeds, annealing, threads)
                rows = self.blocks[replica * plan.blocks + block]
                outcomes.append(self.cluster.submit(train, rows, meeting, orders, on=home))
            meeting = self.cluster.submit(meet, meeting, *outcomes)
        return meeting


def train(block: LocalDataset, meeting: Meeting, orders: Round) -> Outcome | None:
    """Take one replica through a slice of its block."""
    rows = np.arange(orders.slice, len(block), orders.plan.slices)
    has_work = len(rows) and replace(block, order=rows).has_weight()
    if not (has_work and math.isfinite(meeting.loss)):
        return None
    network, optimizer = copy.deepcopy((meeting.network, meeting.optimizer))
    network.n_threads = network.n_threads or orders.threads
    for array, move in zip(network._arrays(), meeting.moves, strict=True):
        array += orders.plan.momentum * move
    # Equal batches, as a short last one would make the noisiest step just before the meeting.
    batch_rows = math.ceil(len(rows) / math.ceil(len(rows) / orders.plan.batch_rows))
    steps, (before, in_all) = math.ceil(len(rows) / batch_rows), orders.annealing
    np.random.default_rng(orders.order_seed).shuffle(rows)
    with for_engine(block).bind(network, batch_rows, len(rows)) as trainer:
        loss = trainer.epoch(optimizer, rows, orders.dropout_seed, before * steps, in_all * steps)
    return Outcome(len(rows), loss, network._arrays(), optimizer)


def meet(last: Meeting, *replicas: Outcome | None) -> Meeting:
    """Average the replicas, each by its rows."""
    outcomes = [outcome for outcome in replicas if outcome is not None]
    if not outcomes:
        return last
    rows = sum(outcome.rows for outcome in outcomes)

    def average(arrays: tuple[Array, ...]) -> Any:
        return sum(each.rows / rows * array for each, array in zip(outcomes, arrays, strict=True))

    network, optimizer = copy.deepcopy(last.network), copy.copy(outcomes[0].optimizer)
    optimizer.steps = max(outcome.optimizer.steps for outcome in outcomes)
    with np.errstate(all="ignore"):  # a replica that diverged shows in the loss
        moments = zip(*(outcome.optimizer.moments for outcome in outcomes), strict=True)
        optimizer.moments = tuple(map(average, moments))
        arrays = zip(*(outcome.arrays for outcome in outcomes), strict=True)
        for array, mean in zip(network._arrays(), map(average, arrays), strict=True):
            array[...] = mean
        moves = list(map(np.subtract, network._arrays(), last.network._arrays()))
    loss = last.loss + sum(outcome.rows * outcome.loss for outcome in outcomes)
    return Meeting(network, optimizer, moves, last.rows + rows, loss)
