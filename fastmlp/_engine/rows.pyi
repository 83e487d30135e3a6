from typing import Any

import numpy as np

from fastmlp._typing import Data

SOURCE_DTYPES: tuple[str, ...]

def is_readable(X: object) -> bool: ...

class Rows:
    def __init__(self, X: Data) -> None: ...
    @property
    def shape(self) -> tuple[int, int]: ...
    def check(self, dtype: np.dtype[Any]) -> None: ...
