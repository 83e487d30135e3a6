"""The trainer for L-BFGS: the exact gradient, summed over the partitions in a fixed order."""

import copy
from typing import Any

import numpy as np

from fastmlp._network import Network
from fastmlp._typing import Array
from fastmlp.dask._cluster import Cluster
from fastmlp.dask._pieces import Source, for_engine

TERMS_AT_ONCE = 16  # bounds the gradients that one worker must hold


def summed_gradient(
    cluster: Cluster, network: Network, sources: list[Any], weights: list[float]
) -> tuple[float, Array]:
    """Return the loss and gradient of all rows, given each partition's total weight."""
    shares = np.divide(weights, sum(weights)).tolist()
    terms = cluster.map(gradient_term, sources, shares, network=cluster.send(network))
    while len(terms) > 1:
        starts = range(0, len(terms), TERMS_AT_ONCE)
        terms = cluster.map(add_terms, [terms[start : start + TERMS_AT_ONCE] for start in starts])
    loss, gradient = cluster.result(terms[0])
    return loss, np.array(gradient, network.dtype)


def gradient_term(source: Source, share: float, network: Network) -> tuple[float, Array]:
    """Return what a partition adds, given its share of the total weight."""
    data, network = for_engine(source), copy.deepcopy(network)
    # The engine divides the penalty by the partition's weight, where the total weight is due.
    network.alpha, network.l1_alpha = network.alpha * share, network.l1_alpha * share
    with data.bind(network, len(data), len(data)) as trainer:
        loss, gradient = trainer.gradient()
    with np.errstate(all="ignore"):  # L-BFGS handles an overflow
        gradient *= share
    return loss * share, gradient


def add_terms(terms: list[tuple[float, Array]]) -> tuple[float, Array]:
    losses, gradients = zip(*terms, strict=True)
    with np.errstate(all="ignore"):
        return sum(losses), sum(gradients[1:], gradients[0])
