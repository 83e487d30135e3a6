"""The table of a network's parameters, and their initial values."""

import math
from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from fastmlp._engine.layers import MAX_WIDTH
from fastmlp._network.arrays import aligned_empty, as_finite
from fastmlp._network.rules import COUNT, RULES
from fastmlp._storage.stored import public
from fastmlp._typing import Array, FloatType, Init

DRAWS_AT_ONCE = 8192
INITIAL_SLOPE = 0.25
MAX_PARAMETERS = 2**34


class Kind(NamedTuple):
    """One kind of parameter: a Network's attribute with a list of arrays."""

    name: str
    decays: bool  # whether penalties and weight decay apply


# Flat gradients, moments, backups and stored models all follow this order.
KINDS = (Kind("coefs", decays=True), Kind("intercepts", decays=False), Kind("slopes", decays=False))


@public
class Gradients(NamedTuple):
    """A gradient for each array of a :class:`Network`, in lists shaped like its own.

    ``+``, ``-`` and ``sum`` work array by array, as do ``*`` and ``/`` by a number.

    Attributes
    ----------
    coefs : list of ndarray of shape (fan_in, fan_out)
        By each layer's weights.
    intercepts : list of ndarray of shape (fan_out,)
        By each layer's biases.
    slopes : list of ndarray of shape (fan_out,)
        By each hidden layer's slopes with "prelu", and otherwise empty.

    Examples
    --------
    >>> network = Network([1, 1], random_state=0)
    >>> halves = [network.loss_and_gradients([[x]], [0])[1] for x in (1, 2)]
    >>> whole = network.loss_and_gradients([[1], [2]], [0, 0])[1]
    >>> np.allclose((sum(halves) / 2).coefs, whole.coefs)
    True
    """

    coefs: list[Array]
    intercepts: list[Array]
    slopes: list[Array]

    def __add__(self, other: Any) -> "Gradients":
        shapes = [[list(map(np.shape, group)) for group in each] for each in (self, other)]
        if shapes[0] != shapes[1]:
            raise ValueError(f"Cannot add gradients of the shapes {shapes[0]} and {shapes[1]}.")
        return Gradients(*(list(map(np.add, *groups)) for groups in zip(self, other, strict=True)))

    def __radd__(self, other: Any) -> "Gradients":
        return self + (self * 0 if other == 0 else other)  # sum starts from 0

    def __sub__(self, other: Any) -> "Gradients":
        return self + Gradients(*other) * -1

    def __mul__(self, factor: float) -> "Gradients":  # type: ignore[override]
        return Gradients(*([array * float(factor) for array in group] for group in self))

    def __rmul__(self, factor: float) -> "Gradients":  # type: ignore[override]
        return self * factor

    def __truediv__(self, divisor: float) -> "Gradients":
        return self * (1 / divisor)


Gradients.__array_ufunc__ = None  # type: ignore[attr-defined]  # NumPy's numbers then defer to it


def check_sizes(sizes: Sequence[int]) -> None:
    """Refuse impossible layer sizes before anything is allocated."""
    if len(sizes) < 2:
        raise ValueError(f"Layer sizes must include the inputs and the outputs, not just {sizes}.")
    if not all(COUNT.allows(size) and size <= MAX_WIDTH for size in sizes):
        raise ValueError(f"Layer sizes must be whole numbers from 1 to {MAX_WIDTH}, not {sizes}.")
    count = sum(int(fan_in) * int(fan_out) for fan_in, fan_out in pairwise(sizes))
    if count > MAX_PARAMETERS:
        raise ValueError(f"Layer sizes {sizes} need {count} weights; the limit is 2**34.")


def fill(array: Array, draw: Callable[[int], Array]) -> None:
    """Draw in pieces that stay in cache, and need no second array of the full size."""
    flat = array.reshape(-1)
    for start in range(0, flat.size, DRAWS_AT_ONCE):
        piece = flat[start : start + DRAWS_AT_ONCE]
        piece[:] = draw(piece.size)


def draw_layer(
    fan_in: int,
    fan_out: int,
    activation: str,
    init: Init,
    dtype: FloatType,
    random: np.random.RandomState,
) -> tuple[Array, Array]:
    """Return one layer's coef and intercept."""
    coef, intercept = aligned_empty((fan_in, fan_out), dtype), np.zeros(fan_out, dtype)
    if callable(init):
        drawn = as_finite(init(fan_in, fan_out, random), np.float64, "The result of init")
        if drawn.shape != coef.shape:
            raise ValueError(f"init must return weights of shape {coef.shape}, not {drawn.shape}.")
        coef[...] = drawn
    elif init == "he":
        fill(coef, lambda count: random.normal(0, math.sqrt(2 / fan_in), count))
    else:  # the same draws as scikit-learn's, in the same order
        bound = math.sqrt((2 if activation == "logistic" else 6) / (fan_in + fan_out))
        for array in coef, intercept:
            fill(array, lambda count: random.uniform(-bound, bound, count))
    return coef, intercept


def initial_parameters(
    sizes: Sequence[int],
    activation: str,
    init: Init,
    dtype: FloatType,
    random: np.random.RandomState,
) -> dict[str, list[Array]]:
    """Return the arrays of each kind, by its name."""
    RULES["init"].check("init", init)
    check_sizes(sizes)
    coefs, intercepts = [], []
    for fan_in, fan_out in pairwise(map(int, sizes)):
        coef, intercept = draw_layer(fan_in, fan_out, activation, init, dtype, random)
        coefs.append(coef)
        intercepts.append(intercept)
    hidden = sizes[1:-1] if activation == "prelu" else ()
    slopes = [np.full(size, INITIAL_SLOPE, dtype) for size in hidden]
    return {"coefs": coefs, "intercepts": intercepts, "slopes": slopes}
