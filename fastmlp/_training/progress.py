"""What training remembers between calls, and what it records."""

import math
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from fastmlp._network.optimizers import SOLVERS, Optimizer
from fastmlp._typing import FloatType, State


@dataclass
class Progress:
    """What it takes to carry on. Its size does not depend on the rows."""

    random: np.random.RandomState
    seed: int | None  # the integer random_state that started the stream, to notice a new one
    optimizer: Optimizer | None = None
    split_random: np.random.RandomState | None = None  # as it was before the validation split
    stale_epochs: int = 0  # in a row, without enough improvement
    rate_cuts: int = 0  # made by the adaptive schedule
    curvature: State | None = None  # L-BFGS's memory: plain data, replaced and never edited

    def capture(self) -> State:
        """The optimiser's settings need no storing: each call takes them from its own."""
        stored = self.optimizer and {"solver": self.optimizer.solver, **self.optimizer._memory()}
        return vars(self) | {"optimizer": stored}

    @classmethod
    def restored(cls, state: State) -> Self:
        progress = cls(**state)
        if (stored := state["optimizer"]) is not None:
            progress.optimizer = SOLVERS[stored["solver"]]()
            progress.optimizer._recall(stored)
        return progress

    def check(self, dtype: FloatType) -> None:
        """Refuse what no training could have left."""
        optimizer = self.optimizer
        steps, moments = (0, ()) if optimizer is None else (optimizer.steps, optimizer.moments)
        counts = steps, self.stale_epochs, self.rate_cuts
        if not (
            isinstance(self.random, np.random.RandomState)
            and all(isinstance(count, int) and 0 <= count < 2**63 for count in counts)
            and all(each.dtype == dtype and each.shape == (moments[0].size,) for each in moments)
        ):
            raise ValueError("The training state is inconsistent.")


@dataclass
class History:
    """The record of a call, under the names that the estimators publish and describe.

    The first five fields carry on from earlier calls.
    """

    loss_curve_: list[float] = field(default_factory=list)
    t_: int = 0
    best_loss_: float | None = None
    validation_scores_: list[float] | None = None
    validation_loss_curve_: list[float] | None = None
    loss_: float = math.nan
    n_iter_: int = 0
    best_validation_score_: float | None = None
    best_iteration_: int | None = None
    stop_reason_: str | None = None

    def add(self, loss: float, *, verbose: bool) -> None:
        """Record one more iteration."""
        self.n_iter_, self.loss_ = self.n_iter_ + 1, loss
        self.loss_curve_.append(loss)
        if verbose:
            print(f"Iteration {self.n_iter_}: loss {loss:.8f}")
