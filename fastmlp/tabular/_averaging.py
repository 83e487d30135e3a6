"""Fits one network, and keeps the running average of its weights that validates best.

A single epoch's weights are noisy while the learning rate is high, which is when a network that
goes on to overfit is at its best.
"""

import copy
import math
from concurrent.futures import CancelledError
from threading import Event
from typing import Any, NamedTuple

import numpy as np

from fastmlp._typing import Array
from fastmlp.tabular._goals import Goal
from fastmlp.tabular._members import outputs_of

_WINDOW = 0.12  # the share of the epochs that the average looks back on


class Encoded(NamedTuple):
    """Rows as a network takes them."""

    inputs: Array
    y: Array
    weights: Array

    @property
    def masked_y(self) -> Array:
        y = self.y[:, 0] if self.y.shape[1:] == (1,) else self.y
        return np.ma.masked_invalid(y) if np.isnan(y).any() else y


def _weights_of(network: Any) -> list[Array]:
    return [*network.coefs_, *network.intercepts_]


class Averager:
    """A scorer for early stopping, which scores the average and not the network itself."""

    def __init__(self, goal: Goal, held: Encoded, cancelled: Event) -> None:
        self.goal, self.cancelled = goal, cancelled
        self.held = held._replace(inputs=np.ascontiguousarray(held.inputs))
        self.average: list[Array] = []
        self.best: list[Array] = []
        self.least_loss = math.inf

    def __call__(self, network: Any, X: Array, y: Array, sample_weight: Any = None) -> float:
        if self.cancelled.is_set():
            raise CancelledError
        weights, depth = _weights_of(network), len(network.coefs_)
        rate = 1 / min(network.n_iter_, max(1, _WINDOW * network.max_iter))
        pairs = zip(self.average or weights, weights, strict=True)
        self.average = [mean + rate * (latest - mean) for mean, latest in pairs]

        twin = copy.copy(network)
        twin.coefs_, twin.intercepts_ = self.average[:depth], self.average[depth:]
        losses = self.goal.losses(outputs_of(twin, self.held.inputs), self.held.y)
        loss = float(np.average(losses, weights=self.held.weights))
        if loss < self.least_loss:
            self.best, self.least_loss = self.average, loss
        return -loss


def fit_averaged(network: Any, goal: Goal, train: Encoded, held: Encoded, cancelled: Event) -> None:
    """Leave the network with only what prediction and inspection need."""
    network.scoring = averager = Averager(goal, held, cancelled)
    network.fit(
        train.inputs,
        train.masked_y,
        train.weights if np.ptp(train.weights) else None,
        X_val=averager.held.inputs,
        y_val=held.masked_y,
        sample_weight_val=held.weights,
    )
    for weights, best in zip(_weights_of(network), averager.best, strict=True):
        weights[...] = best
    del network._progress  # the optimiser's moments are twice the size of the weights
    network.scoring, network.n_threads = None, 1  # predictions are spread by blocks of rows
