"""How much a member's validation loss rises when one column is shuffled."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from fastmlp._typing import Array
from fastmlp.tabular._members import Member, outputs_of

MAX_ROWS = 512  # of each split's validation rows


def _after_first_layer(network: Any) -> Any:
    """Return a network that takes the first layer's weighted sums as its inputs."""
    rest = copy.copy(network)
    rest.n_features_in_ = network.coefs_[0].shape[1]
    rest.coefs_ = [np.eye(rest.n_features_in_, dtype=np.float32), *network.coefs_[1:]]
    return rest


def loss_rises(
    member: Member, inputs: Array, columns: Array, n_columns: int, loss_of: Callable[[Array], float]
) -> Array:
    """Return the rise for each column, given the column of each input and rows in random order.

    A column changes only its own terms of the first layer's sums. Recomputing just those keeps
    the time linear in the number of columns.
    """
    weights = [network.coefs_[0] for network in member.networks]
    rests = list(map(_after_first_layer, member.networks))
    sums = [view @ coef for view, coef in zip(member.views(inputs), weights, strict=True)]
    changes = np.roll(inputs, 1, axis=0) - inputs

    def loss_with(shuffled: Array) -> float:
        outputs = []
        for rest, total, coef in zip(rests, sums, weights, strict=True):
            own = shuffled[shuffled < len(coef)]
            outputs.append(outputs_of(rest, total + changes[:, own] @ coef[own]))
        return loss_of(np.array(outputs))

    rises, intact = np.zeros(n_columns), loss_with(np.empty(0, int))
    for column in np.unique(columns):
        rises[column] = loss_with(np.flatnonzero(columns == column)) - intact
    return rises


def as_shares(rises: Array) -> Array:
    """A loss that falls is noise, and counts as no rise."""
    rises = rises.clip(0)
    return np.asarray(rises / (rises.sum() or 1))
