"""The trainer for rows that are in this process."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from fastmlp._network import Network, Rows, shuffle
from fastmlp._network.network import EngineTrainer
from fastmlp._network.optimizers import Optimizer
from fastmlp._training.progress import Progress
from fastmlp._training.roles import Settings
from fastmlp._typing import Array


@dataclass(slots=True)
class Examples:
    """The rows in `order` (None: all) of checked data, which is not copied for that."""

    rows: Rows
    targets: Array  # (rows,) class codes for softmax, else (rows, outputs)
    weights: Array | None
    order: Array | None
    has_missing: bool = field(default=False, kw_only=True)  # targets, which are then NaN

    def __len__(self) -> int:
        return len(self.targets if self.order is None else self.order)

    def bind(self, network: Network, batch_rows: int, total_rows: int) -> EngineTrainer:
        # scikit-learn reports the squared error's mean over outputs, but descends on its sum.
        scale = 1 / self.targets.shape[1] if network.loss == "squared_error" else 1
        return network._bind(
            network._layers(writable=True), self.rows, self.targets, self.weights, batch_rows,
            total_rows, scale, self.has_missing,
        )  # fmt: skip


class LocalTrainer:
    """Runs each epoch as one call of the engine."""

    # If set, an epoch is first tried as one step that cannot fail halfway, and else calls this.
    before_risk: Callable[[], None] | None = None

    def __init__(self, network: Network, examples: Examples, settings: Settings) -> None:
        self.network, self.n_rows, self.settings = network, len(examples), settings
        batch_rows = settings.batch_rows(self.n_rows)
        self.engine = examples.bind(network, batch_rows, self.n_rows * settings.max_iter)
        self.steps = -(-self.n_rows // batch_rows)
        # Order means nothing within a single batch, except to dropout.
        self.reorders = settings.shuffle and (self.steps > 1 or network.dropout > 0)
        self.order = examples.order
        self.shuffled: Array | None = None  # each epoch shuffles the previous one's order

    def __enter__(self) -> None:
        self.engine.__enter__()

    def __exit__(self, *error: object) -> None:
        self.engine.__exit__(*error)

    def shuffle(self, random: np.random.RandomState) -> Array:
        if self.shuffled is None:
            self.shuffled = np.arange(self.n_rows) if self.order is None else self.order.copy()
        shuffle(self.shuffled, random)
        return self.shuffled

    def epoch(self, optimizer: Optimizer, progress: Progress, index: int) -> float:
        settings, random = self.settings, progress.random
        order = self.shuffle(random) if self.reorders else self.order
        seed = int(random.randint(2**32, dtype=np.uint32)) if self.network.dropout else None
        annealed_steps = self.steps * settings.max_iter if settings.learning_rate == "cosine" else 0
        loss = self.engine.safe_step(optimizer, order, seed) if self.before_risk else None
        if loss is None:
            if self.before_risk:
                self.before_risk()
            loss = self.engine.epoch(optimizer, order, seed, index * self.steps, annealed_steps)
        if progress.seed is None and settings.shuffle and not (self.reorders or math.isnan(loss)):
            self.shuffle(random)  # a stream that the caller shares advances as in scikit-learn
        return loss

    def gradient(self) -> tuple[float, Array]:
        return self.engine.gradient()
