from typing import Any

import numpy as np
from numpy.typing import NDArray

MAX_WIDTH: int

class Layers:
    def __init__(
        self,
        coefs: list[NDArray[Any]],
        intercepts: list[NDArray[Any]],
        slopes: list[NDArray[Any]],
        activation: str,
        dtype: np.dtype[Any],
        writable: bool,
        bfloat16: bool = False,
    ) -> None: ...
