"""The optimisers' settings and state. Their arithmetic is in the kernels."""

import math
from dataclasses import dataclass, field

import numpy as np

from fastmlp._arrays import aligned_empty
from fastmlp._typing import Array, FloatType


def require(holds: bool, name: str, value: object, expected: str) -> None:
    """Refuse a setting, without the import of scikit-learn that check_scalar needs."""
    if not holds:
        raise ValueError(f"{name} must be {expected}, not {value!r}.")


@dataclass(eq=False)
class Optimizer:
    """What all optimisers share. Each instance serves one network."""

    learning_rate: float = 0.001
    weight_decay: float = field(default=0.0, kw_only=True)
    steps: int = field(default=0, init=False)
    # Each is (parameters,): all coefs, then all intercepts, then all slopes.
    moments: tuple[Array, ...] = field(default=(), init=False, repr=False)

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        """Raise ValueError if a setting is out of range."""
        for name in ("learning_rate", "weight_decay"):
            value = getattr(self, name)
            require(0 <= value < math.inf, name, value, "finite and at least 0")

    def reset(self) -> None:
        """Forget the moments and the step count."""
        self.steps, self.moments = 0, ()

    def moments_for(self, size: int, dtype: FloatType) -> tuple[Array, ...]:
        """Return the moments for the engine to update, creating them at the first step."""
        if len(self.moments) != self._moment_count():
            self.moments = tuple(aligned_empty((size,), dtype) for _ in range(self._moment_count()))
            for moment in self.moments:
                moment.fill(0)
        elif self.moments and self.moments[0].size != size:
            raise ValueError("This optimiser has been used with a network of another size.")
        elif self.moments and not self.moments[0].flags.writeable:  # memory-mapped by joblib
            self.moments = tuple(map(np.array, self.moments))
        return self.moments

    def _moment_count(self) -> int:
        return 0


@dataclass(eq=False)
class SGD(Optimizer):
    """Stochastic gradient descent for a :class:`Network`. Settings may change between steps.

    Parameters
    ----------
    learning_rate : float, default=0.001
        The step size.
    momentum : float, default=0.9
        The share of the velocity that carries over to the next step.
    nesterov : bool, default=True
        Whether to use Nesterov's form of momentum.
    weight_decay : float, default=0.0
        Each step multiplies the coefs by ``1 - learning_rate * weight_decay``.

    Examples
    --------
    >>> plain = SGD(0.1, momentum=0)
    """

    momentum: float = 0.9
    nesterov: bool = True

    def check(self) -> None:
        """Raise ValueError if a setting is out of range."""
        super().check()
        require(0 <= self.momentum <= 1, "momentum", self.momentum, "in [0, 1]")

    @property
    def rule(self) -> str:
        """The engine's name for the update."""
        return "sgd" if not self.momentum else "nesterov" if self.nesterov else "momentum"

    def _moment_count(self) -> int:
        return 1 if self.momentum else 0


@dataclass(eq=False)
class Adam(Optimizer):
    """Adam for a :class:`Network`. Settings may change between steps.

    Parameters
    ----------
    learning_rate : float, default=0.001
        The step size.
    beta_1, beta_2 : float, default=0.9, 0.999
        How slowly the averages of the gradient and of its square forget.
    epsilon : float, default=1e-8
        Added to the root of the second average, before bias correction.
    weight_decay : float, default=0.0
        Each step multiplies the coefs by ``1 - learning_rate * weight_decay``, as in AdamW.

    Examples
    --------
    >>> adamw = Adam(0.003, weight_decay=0.01)
    """

    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    rule = "adam"

    def check(self) -> None:
        """Raise ValueError if a setting is out of range."""
        super().check()
        require(0 <= self.beta_1 < 1, "beta_1", self.beta_1, "in [0, 1)")
        require(0 <= self.beta_2 < 1, "beta_2", self.beta_2, "in [0, 1)")
        require(0 < self.epsilon < math.inf, "epsilon", self.epsilon, "finite and above 0")

    def _moment_count(self) -> int:
        return 2
