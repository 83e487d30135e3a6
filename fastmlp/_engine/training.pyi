from typing import Any, Self, TypeAlias, TypedDict

from numpy.typing import NDArray

from fastmlp._engine.layers import Layers
from fastmlp._engine.rows import Rows

Array: TypeAlias = NDArray[Any]
Kinds: TypeAlias = tuple[tuple[str, bool], ...]  # each kind's name, and whether it decays

class Phase(TypedDict):
    name: str
    operations: list[tuple[str, int]]  # action and level
    cut: str  # "nothing", "rows", "slabs", "units", "shards" or "blocks"
    threads: int
    # Each is (rows, units or None); in the update, (kind, layer, rows, columns) or None.
    tasks: list[Any]

def apply_gradient(
    layers: Layers, kinds: Kinds, optimizer: Any, gradient: Array, *, only_if_safe: bool = False
) -> bool | None: ...
def backpropagate(
    layers: Layers,
    kinds: Kinds,
    rows: Rows,
    output_gradient: Array,
    dropout: float,
    seed: int | None,
    n_threads: int | None,
) -> tuple[Array, Array]: ...

class Trainer:
    def __init__(
        self,
        layers: Layers,
        kinds: Kinds,
        rows: Rows,
        targets: Array,
        weights: Array | None,
        objective: Any,
        batch_rows: int,
        total_rows: float,
        n_threads: int | None,
        loss_scale: float = 1,
        nan_is_missing: bool = False,
    ) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_error: object) -> None: ...
    @property
    def plan(self) -> list[Phase]: ...
    def epoch(
        self,
        optimizer: Any,
        order: Array | None = None,
        seed: int | None = None,
        annealed_before: int = 0,
        annealed_steps: int = 0,
    ) -> float: ...
    def safe_step(
        self, optimizer: Any, order: Array | None = None, seed: int | None = None
    ) -> float | None: ...
    def loss(self, order: Array | None = None) -> float: ...
    def gradient(self, seed: int | None = None) -> tuple[float, Array]: ...
