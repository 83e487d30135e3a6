from typing import Any

import numpy as np
from numpy.typing import NDArray

def shuffle(order: NDArray[Any], random: np.random.RandomState) -> None: ...
