"""What training is given. The data may be anywhere, as only a trainer or a validator touches it."""

import warnings
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

from fastmlp._network import Network
from fastmlp._network.optimizers import Optimizer
from fastmlp._training.progress import Progress
from fastmlp._typing import Array

AUTO_BATCH_SIZE = 200


@dataclass
class Settings:
    """How to train, in the terms of the estimators' parameters. Calls share one instance."""

    solver: str
    max_iter: int
    batch_size: int | str
    shuffle: bool
    learning_rate: str
    learning_rate_init: float
    power_t: float
    momentum: float
    nesterovs_momentum: bool
    beta_1: float
    beta_2: float
    epsilon: float
    weight_decay: float
    tol: float
    n_iter_no_change: float
    max_fun: int
    verbose: bool
    warm_start: bool

    @cached_property
    def one_epoch(self) -> "Settings":
        return replace(self, max_iter=1)

    def batch_rows(self, n_rows: int) -> int:
        if self.solver == "lbfgs":
            return n_rows
        if isinstance(self.batch_size, str):
            return n_rows if n_rows < AUTO_BATCH_SIZE else AUTO_BATCH_SIZE
        if self.batch_size > n_rows:
            message = f"batch_size={self.batch_size} exceeds the {n_rows} training rows: using all."
            warnings.warn(message, stacklevel=2)
        return int(min(self.batch_size, n_rows))


class Trainer(Protocol):
    """A network bound to its training rows. It is a context manager for the length of a call."""

    network: Network  # whose arrays are current between calls, and may be edited there
    n_rows: int

    def __enter__(self) -> object: ...

    def __exit__(self, *error: object) -> None: ...

    def epoch(self, optimizer: Optimizer, progress: Progress, index: int) -> float:
        """Shuffle, anneal and train for the call's epoch `index`. Return its loss, or NaN."""

    def gradient(self) -> tuple[float, Array]:
        """Return the penalised loss of all rows and its flat gradient."""


class Validator(Protocol):
    """Measures the trainer's network on other rows."""

    def loss(self) -> float:
        """Return the mean loss, without penalties."""

    def score(self, loss: float) -> float:
        """Return what early stopping maximises."""


class Observer(Protocol):
    """Hears of each epoch or L-BFGS iteration."""

    def begin_iteration(self) -> None: ...

    def before_validation(self) -> None: ...

    def end_iteration(self) -> bool:
        """Return whether to stop."""
