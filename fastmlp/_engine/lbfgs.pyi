from collections.abc import Callable, Sequence
from typing import Any

from numpy.typing import NDArray

class Lbfgs:
    loss: float
    largest_gradient: float
    evaluations: int
    def __init__(
        self,
        weights: Sequence[NDArray[Any]],
        evaluate: Callable[[], tuple[float, NDArray[Any]]],
        n_threads: int | None,
        memory: dict[str, Any] | None = None,
    ) -> None: ...
    def iterate(self) -> bool: ...
    def memory(self) -> dict[str, Any] | None: ...
