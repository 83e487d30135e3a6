"""What a model remembers so that training can carry on. Its size does not depend on the rows."""

from dataclasses import dataclass

import numpy as np

from fastmlp._optimizers import Optimizer


@dataclass(slots=True)
class Progress:
    random: np.random.RandomState
    seed: int | None  # the integer random_state that started the stream, to notice a new one
    optimizer: Optimizer | None = None
    split_random: np.random.RandomState | None = None  # as it was before the validation split
    stale_epochs: int = 0  # in a row, without enough improvement
    rate_cuts: int = 0  # made by the adaptive schedule
