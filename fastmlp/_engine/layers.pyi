from typing import Any

import numpy as np

from fastmlp._typing import Array

MAX_WIDTH: int

class Layers:
    def __init__(
        self,
        coefs: list[Array],
        intercepts: list[Array],
        slopes: list[Array],
        activation: str,
        dtype: np.dtype[Any],
        writable: bool,
    ) -> None: ...
