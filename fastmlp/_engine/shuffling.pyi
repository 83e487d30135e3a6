import numpy as np

from fastmlp._typing import Array

def shuffle(order: Array, random: np.random.RandomState) -> None: ...
