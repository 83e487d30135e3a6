from typing import Self

from fastmlp._engine.layers import Layers
from fastmlp._engine.rows import Rows
from fastmlp._network import Network
from fastmlp._optimizers import Optimizer
from fastmlp._typing import Array

def apply_gradient(layers: Layers, optimizer: Optimizer, gradient: Array) -> bool: ...

class Trainer:
    def __init__(
        self,
        layers: Layers,
        rows: Rows,
        targets: Array,
        weights: Array | None,
        objective: Network,
        batch_rows: int,
        total_rows: float,
        n_threads: int | None,
        loss_scale: float = 1,
        external: bool = False,
    ) -> None: ...
    def __enter__(self) -> Self: ...
    def __exit__(self, *_error: object) -> None: ...
    def epoch(
        self,
        optimizer: Optimizer,
        order: Array | None = None,
        seed: int | None = None,
        annealed_before: int = 0,
        annealed_steps: int = 0,
    ) -> float: ...
    def loss(self, order: Array | None = None) -> float: ...
    def gradient(self, seed: int | None = None) -> tuple[float, Array, Array]: ...
