from collections.abc import Sequence
from typing import Any

import numpy as np

from fastmlp._typing import Array, Data

LEVEL: int
OUTPUTS: int
CLASS_PROBABILITIES: int
CLASS_CODES: int

def predict(
    X: Data,
    coefs: Sequence[Array],
    intercepts: Sequence[Array],
    slopes: Sequence[Array],
    activation: str,
    dtype: np.dtype[Any],
    loss: str,
    n_threads: int | None,
    result: int,
    labels: Array | None = None,
    level: int = -1,
    order: Array | None = None,
    dropout: float = 0,
    seed: int = 0,
) -> Array: ...
