"""The optimisers' settings and state. Their arithmetic is in the kernels."""

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar

import numpy as np

from fastmlp._network.arrays import aligned_empty
from fastmlp._network.rules import checker
from fastmlp._storage.stored import Pickled, public
from fastmlp._typing import Array, FloatType, State


@dataclass(eq=False)
class Optimizer(Pickled):
    """What all optimisers share. Each instance serves one network."""

    learning_rate: float = 0.001
    weight_decay: float = field(default=0.0, kw_only=True)
    steps: int = field(default=0, init=False)
    # Each is (parameters,): in the order of the table of parameters.
    moments: tuple[Array, ...] = field(default=(), init=False, repr=False)

    solver: ClassVar[str]
    rule: ClassVar[Any]  # the engine's name for the update
    _moment_names: ClassVar[tuple[str, ...]]
    _check: ClassVar[Callable[[Any], object]]

    def __post_init__(self) -> None:
        self.check()

    def check(self) -> None:
        """Raise ValueError if a setting is out of range."""
        self._check()

    def reset(self) -> None:
        """Forget the moments and the step count."""
        self.steps, self.moments = 0, ()

    def moments_for(self, size: int, dtype: FloatType) -> tuple[Array, ...]:
        """Return the moments for the engine to update, creating them at the first step."""
        names = () if self.rule == "sgd" else self._moment_names
        if len(self.moments) != len(names):
            self.moments = tuple(aligned_empty((size,), dtype) for _ in names)
            for moment in self.moments:
                moment.fill(0)
        elif self.moments and self.moments[0].size != size:
            raise ValueError("This optimiser has been used with a network of another size.")
        elif self.moments and not self.moments[0].flags.writeable:  # memory-mapped by joblib
            self.moments = tuple(map(np.array, self.moments))
        return self.moments

    def _memory(self) -> State:
        moments = dict(zip(self._moment_names, self.moments, strict=False))
        return {"steps": self.steps, "moments": moments}

    def _recall(self, memory: State) -> None:
        self.steps, moments = memory["steps"], memory["moments"]
        self.moments = tuple(moments[name] for name in self._moment_names if moments)

    def _capture(self, attributes: dict[str, Any]) -> State:
        taken = {f.name: attributes.pop(f.name, f.default) for f in fields(self)}
        memory = self._memory()
        return {"parameters": {name: taken[name] for name in taken if name not in memory}, **memory}

    def _restore(self, state: State) -> None:
        vars(self).update(state["parameters"])
        self._recall(state)


@public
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

    solver, _moment_names = "sgd", ("velocity",)
    _check = checker(["learning_rate", "weight_decay", "momentum"])

    @property
    def rule(self) -> str:
        return ("nesterov" if self.nesterov else "momentum") if self.momentum else "sgd"


@public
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

    solver, rule, _moment_names = "adam", "adam", ("mean", "mean_square")
    _check = checker(["learning_rate", "weight_decay", "beta_1", "beta_2", "epsilon"])


SOLVERS = {cls.solver: cls for cls in (SGD, Adam)}
