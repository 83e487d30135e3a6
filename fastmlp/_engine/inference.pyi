from typing import Any

from numpy.typing import NDArray

from fastmlp._engine.layers import Layers

def values(
    layers: Layers,
    X: Any,
    n_threads: int | None,
    *,
    level: int = -1,
    order: NDArray[Any] | None = None,
    dropout: float = 0,
    seed: int = 0,
) -> NDArray[Any]: ...
def outputs(
    layers: Layers,
    X: Any,
    n_threads: int | None,
    function: str,
    *,
    order: NDArray[Any] | None = None,
) -> NDArray[Any]: ...
def probabilities(layers: Layers, X: Any, n_threads: int | None, function: str) -> NDArray[Any]: ...
def labels(
    layers: Layers,
    X: Any,
    n_threads: int | None,
    classes: NDArray[Any] | None = None,
    *,
    order: NDArray[Any] | None = None,
) -> NDArray[Any]: ...
