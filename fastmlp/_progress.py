"""What a model remembers so that training can carry on. Its size does not depend on the rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from fastmlp._optimizers import Optimizer


@dataclass(slots=True)
class Progress:
    random: np.random.RandomState
    seed: int | None  # the integer random_state that started the stream, to notice a new one
    optimizer: Optimizer | None = None
    split_state: Any = None  # the stream's get_state() before it drew the validation rows
    stale_epochs: int = 0  # in a row, without enough improvement
    rate_cuts: int = 0  # made by the adaptive schedule


def stream_from(state: Any) -> np.random.RandomState:
    """Return a new random stream that continues from a get_state()."""
    random = np.random.RandomState(0)
    random.set_state(state)
    return random
