"""One split's encoder and networks, and the recipe that trains them."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from fastmlp._network import Network
from fastmlp._typing import Array
from fastmlp.tabular._goals import Classes, Goal
from fastmlp.tabular._inputs import Encoder

_BATCH_SIZE = 128
_MIN_BATCHES = 4  # per epoch
_MIN_EPOCHS = 24
_MIN_STEPS = 500
_AMPLE_EVIDENCE = 8500  # rows, or bits of labels; with more, decay and dropout fall in proportion


def schedule(n_rows: int, share: float = 1.0) -> dict[str, Any]:
    """The settings that all networks have, with a `share` of the epochs. Small tables get more."""
    batch_size = min(_BATCH_SIZE, math.ceil(n_rows / _MIN_BATCHES))
    n_epochs = max(_MIN_EPOCHS, _MIN_STEPS / max(n_rows / batch_size, _MIN_BATCHES))
    return {
        "dtype": "float32",
        "learning_rate": "cosine",
        "beta_2": 0.95,
        "alpha": 0.0,
        "batch_size": batch_size,
        "max_iter": math.ceil(share * n_epochs),
        "n_iter_no_change": math.ceil(n_epochs),
        "early_stopping": True,
    }


def recipes(goal: Goal, n_rows: int) -> list[dict[str, Any]]:
    """The settings of the network on the plain inputs, and of the one on the ramps too."""
    # A label says less than a number does, so a classifier has to be held back more.
    if isinstance(goal, Classes):
        evidence = n_rows * math.log2(goal.n_classes)
        table: list[tuple[tuple[int, ...], str, float, float, float]]
        table = [((128, 128), "relu", 0.02, 0.2, 0.1), ((64, 64, 64), "silu", 0.015, 0.6, 0.1)]
    else:
        evidence = n_rows
        table = [((64, 64, 64), "relu", 0.02, 0.2, 0.1), ((64, 64, 64), "silu", 0.03, 0.15, 0.0)]
    restraint = min(1, _AMPLE_EVIDENCE / evidence)
    return [
        {
            "hidden_layer_sizes": sizes,
            "activation": activation,
            "learning_rate_init": rate,
            "weight_decay": restraint * decay,
            "dropout": restraint * dropout,
        }
        for sizes, activation, rate, decay, dropout in table
    ]


def outputs_of(network: Any, inputs: Array) -> Array:
    """Class probabilities or scaled targets, (rows, outputs)."""
    is_classifier = "classes_" in network.__dict__
    outputs: Array = network.predict_proba(inputs) if is_classifier else network.predict(inputs)
    return outputs.reshape(len(inputs), -1)


def blended(blend: Array, outputs: Array) -> Array:
    """Combine the two networks' outputs, (2, rows, outputs)."""
    return np.asarray(blend[0] * outputs[0] + blend[1] * outputs[1])


def best_blend(loss_of: Callable[[Array], float]) -> Array:
    """Return the two networks' convex weights that give the least loss."""
    search = minimize_scalar(lambda share: loss_of(np.array([1 - share, share])), bounds=(0, 1))
    return np.array([1 - search.x, search.x])


@dataclass
class Member:
    """Two networks on one split: the first reads the plain inputs, the second the ramps too."""

    encoder: Encoder
    networks: list[Any]
    centre: Array  # a target is centre + scale * output; for classes, these are 0 and 1
    scale: Array
    spread: Network | None = None  # predicts how far the targets lie from the outputs

    def views(self, inputs: Array) -> list[Array]:
        """Each network's columns of the encoded rows."""
        return [inputs[:, : self.encoder.n_plain], inputs]

    def outputs(self, inputs: Array) -> list[Array]:
        return list(map(outputs_of, self.networks, self.views(inputs)))
