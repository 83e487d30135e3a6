"""Deals the rows of all partitions into blocks, each of which is a random sample of the whole.

Files are often sorted, and replicas that each see only some of the labels average to a poor model.
"""

import math
from dataclasses import replace
from operator import getitem
from typing import Any

import numpy as np

from fastmlp._estimators.datasets import LocalDataset
from fastmlp.dask._cluster import Cluster, Future
from fastmlp.dask._pieces import Source, join, piece_of, row_numbers, take

# Every partition sending to every block would take their product in tasks, so it goes in stages.
MOST_WAYS = 16


def mix(
    cluster: Cluster, sources: list[Any], homes: list[str | None], random: np.random.Generator
) -> list[Future]:
    """Return a block of about equal size for each of `homes`, the workers that should hold them."""
    stages = max(1, math.ceil(math.log(len(homes), MOST_WAYS)))
    ways = min(math.ceil(len(homes) ** (1 / stages)), len(homes))
    bounds = [len(homes) * way // ways for way in range(ways + 1)]
    hands = []  # (sources, ways)
    for source in sources:
        dealt = cluster.submit(deal, source, np.divide(bounds, len(homes)), random.integers(2**63))
        # Taken apart at once, or the whole would go to disk as well as its pieces.
        hands.append(cluster.map(getitem, [dealt] * ways, range(ways), priority=1))
    blocks = []
    for way, pieces in enumerate(zip(*hands, strict=True)):
        group = homes[bounds[way] : bounds[way + 1]]
        count = min(len(group), len(pieces))
        joined = [cluster.submit(join, *pieces[i::count], on=group[i]) for i in range(count)]
        blocks += joined if len(group) == 1 else mix(cluster, joined, group, random)
    return blocks


def deal(source: Source, shares: Any, seed: int) -> list[LocalDataset]:
    """Cut the shuffled rows where `shares`, from 0 to 1, say."""
    random = np.random.default_rng(seed)
    piece = replace(piece_of(source), y=None)  # type: ignore[arg-type]
    rows = random.permutation(row_numbers(piece))
    # Rounding at random keeps the blocks even when the partitions are tiny.
    cuts = (shares[1:-1] * len(rows) + random.random()).astype(int)
    return [take(piece, hand) for hand in np.split(rows, cuts)]
