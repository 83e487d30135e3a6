"""Type aliases shared by the package."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]
Data: TypeAlias = Any  # an array-like, a DataFrame or a SciPy sparse matrix
FloatType: TypeAlias = np.dtype[Any]  # float32 or float64
Init: TypeAlias = str | Callable[[int, int, np.random.RandomState], ArrayLike]
Quantile: TypeAlias = float | Sequence[float] | Array
Seed: TypeAlias = int | np.random.RandomState | None
State: TypeAlias = dict[str, Any]  # plain data: dicts, lists, arrays, names and numbers
