"""The mathematics of fastmlp in plain NumPy: slow, short, and the place to start reading.

The classes mirror :class:`fastmlp.Network`, :class:`fastmlp.SGD` and :class:`fastmlp.Adam`, and
check nothing. The tests hold the compiled engine to them.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax, ndtr, softmax, xlogy

Array = NDArray[Any]
Gradients = tuple[list[Array], list[Array], list[Array]]  # coefs, intercepts, slopes


def _leaky(z: Array, slope: Any) -> tuple[Array, Array]:
    factor = np.where(z > 0, 1, slope).astype(z.dtype)
    return z * factor, factor


def _elu(z: Array, scale: float, alpha: float) -> tuple[Array, Array]:
    below = alpha * np.expm1(np.minimum(z, 0))
    return scale * np.where(z > 0, z, below), scale * np.where(z > 0, 1, below + alpha)


# name -> function of (pre-activation, learned slopes) that gives (value, derivative)
ACTIVATIONS: dict[str, Callable[[Array, Any], tuple[Array, Array]]] = {
    "identity": lambda z, _: (z, np.ones_like(z)),
    "logistic": lambda z, _: ((a := expit(z)), a * (1 - a)),
    "tanh": lambda z, _: ((a := np.tanh(z)), 1 - a * a),
    "relu": lambda z, _: (np.maximum(z, 0), z > 0),
    "leaky_relu": lambda z, _: _leaky(z, 0.01),
    "elu": lambda z, _: _elu(z, 1, 1),
    "prelu": _leaky,
    "selu": lambda z, _: _elu(z, 1.0507009873554805, 1.6732632423543772),
    "gelu": lambda z, _: (z * (p := ndtr(z)), p + z * np.exp(-z * z / 2) / (2 * np.pi) ** 0.5),
    "silu": lambda z, _: (z * (s := expit(z)), s + z * s * (1 - s)),
}


def dropout_factors(shape: tuple[int, ...], rate: float, seed: int, layer: int) -> Array:
    """Return 0 or 1 / (1 - rate) for each unit, from a hash of the seed and the unit's place."""

    def scramble(h: Array) -> Array:
        h = (h ^ h >> 16) * np.uint32(0x85EBCA6B)
        h = (h ^ h >> 13) * np.uint32(0xC2B2AE35)
        return np.asarray(h ^ h >> 16)

    rows, units = (np.arange(n, dtype=np.uint32) * np.uint32(0x9E3779B9) for n in shape)
    key = np.uint32((seed + layer * 0x632BE5AB) % 2**32)
    draws = scramble(scramble(key + rows)[:, None] + units) >> 8
    return np.asarray((draws >= int(rate * 2**24)) / (1 - rate))


@dataclass
class SGD:
    """Gradient descent with momentum."""

    learning_rate: float = 0.001
    momentum: float = 0.9
    nesterov: bool = True
    weight_decay: float = 0.0
    velocities: dict[int, Array] = field(default_factory=dict)

    def move(self, index: int, gradient: Array, rate: float) -> Array:
        """Return the change to weight array number `index`."""
        velocity = self.momentum * self.velocities.get(index, 0) - rate * gradient
        self.velocities[index] = velocity
        return self.momentum * velocity - rate * gradient if self.nesterov else velocity


@dataclass
class Adam:
    """Adam, with epsilon outside the bias correction."""

    learning_rate: float = 0.001
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    weight_decay: float = 0.0
    moments: dict[int, tuple[int, Any, Any]] = field(default_factory=dict)

    def move(self, index: int, gradient: Array, rate: float) -> Array:
        """Return the change to weight array number `index`."""
        steps, mean, square = self.moments.get(index, (0, 0, 0))
        steps += 1
        mean = self.beta_1 * mean + (1 - self.beta_1) * gradient
        square = self.beta_2 * square + (1 - self.beta_2) * gradient**2
        self.moments[index] = steps, mean, square
        correction = (1 - self.beta_2**steps) ** 0.5 / (1 - self.beta_1**steps)
        return np.asarray(-rate * correction * mean / (np.sqrt(square) + self.epsilon))


def cosine_annealing(step: int, total_steps: int) -> float:
    """Return the factor on the learning rate, which falls from 1 towards 0."""
    return float(1 + np.cos(np.pi * step / total_steps)) / 2


def _row_weights(y: Array, sample_weight: Array | None) -> Array:
    """A row whose targets are all masked has no weight."""
    weights = np.ones(len(y)) if sample_weight is None else sample_weight
    if np.ma.is_masked(y):
        return np.asarray(weights * ~np.ma.getmaskarray(y).reshape(len(y), -1).all(axis=1))
    return weights


@dataclass
class Network:
    """A multi-layer perceptron on the given arrays, which it updates in place."""

    coefs: list[Array]
    intercepts: list[Array]
    slopes: list[Array] = field(default_factory=list)
    activation: str = "relu"
    loss: str = "squared_error"
    alpha: float = 0.0
    l1_alpha: float = 0.0
    dropout: float = 0.0
    label_smoothing: float = 0.0
    quantile: Any = 0.5  # one, or a list with one for each output
    huber_delta: float = 1.0

    def _trace(self, X: Any, seed: int | None) -> tuple[list[Array], list[Array], list[Array]]:
        """Return every layer's values, and the hidden ones' derivatives by input and by slope."""
        values, gates, slope_gates = [X], [], []
        for layer, coef in enumerate(self.coefs[:-1]):
            z = values[-1] @ coef + self.intercepts[layer]
            slope = self.slopes[layer] if self.slopes else None
            value, gate = ACTIVATIONS[self.activation](z, slope)
            kept: Any = 1
            if seed is not None and self.dropout:
                kept = dropout_factors(z.shape, self.dropout, seed, layer).astype(z.dtype)
                value, gate = value * kept, gate * kept
            values.append(value)
            gates.append(gate)
            if self.slopes:
                slope_gates.append(np.minimum(z, 0) * kept)
        return [*values, values[-1] @ self.coefs[-1] + self.intercepts[-1]], gates, slope_gates

    def _backprop(
        self, trace: tuple[list[Array], list[Array], list[Array]], delta: Array
    ) -> tuple[Gradients, Array]:
        """Return the gradients and the first layer's delta, given d loss / d logits."""
        values, gates, slope_gates = trace
        coefs, intercepts, slopes = [], [], []
        for layer in reversed(range(len(self.coefs))):
            coefs.append(values[layer].T @ delta)
            intercepts.append(delta.sum(axis=0))
            if layer:
                upstream = delta @ self.coefs[layer].T
                if slope_gates:
                    slopes.append((upstream * slope_gates[layer - 1]).sum(axis=0))
                delta = upstream * gates[layer - 1]
        return (coefs[::-1], intercepts[::-1], slopes[::-1]), delta

    def _loss(self, z: Array, y: Array) -> tuple[Array, Array]:
        """Return the loss of each logit and its derivative, both (rows, outputs)."""
        smoothing = self.label_smoothing
        if self.loss == "softmax_cross_entropy":
            target = np.full_like(z, smoothing / z.shape[1])
            target[np.arange(len(z)), y] += 1 - smoothing
            log_p = log_softmax(z, axis=1)
            return -target * log_p, np.exp(log_p) - target
        y = np.asarray(y, z.dtype).reshape(len(z), -1)  # one column serves all quantiles
        error = z - y
        match self.loss:
            case "binary_cross_entropy":
                target = y * (1 - smoothing) + smoothing / 2
                return np.logaddexp(0, z) - z * target, expit(z) - target
            case "poisson":
                return xlogy(y, y) - y * z - y + np.exp(z), np.exp(z) - y
            case "absolute_error":
                return np.abs(error), np.sign(error)
            case "huber":
                clipped = np.clip(error, -self.huber_delta, self.huber_delta)
                return clipped * (error - clipped / 2), clipped
            case "quantile":
                slope = (error > 0).astype(z.dtype) - np.asarray(self.quantile, z.dtype)
                return slope * error, slope
        return error**2 / 2, error

    def forward(self, X: Any, *, seed: int | None = None) -> Array:
        """Return the logits."""
        return self._trace(X, seed)[0][-1]

    def predict(self, X: Any) -> Array:
        """Return the logits through the output function that the loss implies."""
        z = self.forward(X)
        if self.loss == "softmax_cross_entropy":
            return np.asarray(softmax(z, axis=1))
        if self.loss == "binary_cross_entropy":
            return np.asarray(expit(z))
        if self.loss == "quantile" and np.ndim(self.quantile):  # sorted, so that none cross
            return np.sort(z)[:, np.argsort(np.argsort(self.quantile))]
        return np.exp(z) if self.loss == "poisson" else z

    def hidden_activations(self, X: Any, layer: int = -1) -> Array:
        """Return one hidden layer's values."""
        return self._trace(X, None)[0][1:-1][layer]

    def backward(
        self, X: Any, output_gradient: Array, *, seed: int | None = None
    ) -> tuple[Gradients, Array]:
        """Return the gradients by the weights and by X, given the gradient by the logits."""
        gradients, delta = self._backprop(self._trace(X, seed), output_gradient)
        return gradients, delta @ self.coefs[0].T

    def loss_and_gradients(
        self, X: Any, y: Array, sample_weight: Array | None = None, *, seed: int | None = None
    ) -> tuple[float, Gradients]:
        """Return a batch's weighted mean loss with its penalties, and the gradients of that."""
        trace = self._trace(X, seed)
        losses, delta = self._loss(trace[0][-1], np.ma.filled(y, 0))
        if np.ma.is_masked(y):
            present = ~np.ma.getmaskarray(y).reshape(len(delta), -1)
            losses, delta = losses * present, delta * present
        weights = _row_weights(y, sample_weight)
        total = float(weights.sum())
        shares = (weights / total).astype(delta.dtype)[:, None]
        gradients, _ = self._backprop(trace, delta * shares)
        loss = float((losses * shares).sum())
        for coef, gradient in zip(self.coefs, gradients[0], strict=True):
            loss += self.alpha / total / 2 * float(np.vdot(coef, coef))
            gradient += self.alpha / total * coef
            if self.l1_alpha:
                loss += self.l1_alpha / total * float(np.abs(coef).sum())
                gradient += self.l1_alpha / total * np.sign(coef)
        return loss, gradients

    def step(self, optimizer: SGD | Adam, gradients: Gradients, annealing: float = 1.0) -> None:
        """Decay the coefs, then move all weights, at `annealing` times the optimiser's rate."""
        rate = optimizer.learning_rate * annealing
        for coef in self.coefs if optimizer.weight_decay else ():
            coef *= 1 - rate * optimizer.weight_decay
        flat = [gradient for group in gradients for gradient in group]
        for index, weights in enumerate([*self.coefs, *self.intercepts, *self.slopes]):
            weights += optimizer.move(index, flat[index], rate)

    def train_epoch(
        self,
        X: Any,
        y: Array,
        optimizer: SGD | Adam,
        batch_size: int = 200,
        order: Array | None = None,
        sample_weight: Array | None = None,
        *,
        seed: int | None = None,
        annealing: Callable[[int], float] = lambda step: 1.0,
    ) -> float:
        """Take a step for each mini-batch of the rows in `order`, and return the mean loss."""
        order = np.arange(X.shape[0]) if order is None else order
        total, counted = 0.0, 0
        for step, start in enumerate(range(0, len(order), batch_size)):
            rows = order[start : start + batch_size]
            weights = None if sample_weight is None else sample_weight[rows]
            if not _row_weights(y[rows], weights).sum():
                continue
            step_seed = None if seed is None else seed + step * 0x2545F491
            loss, gradients = self.loss_and_gradients(X[rows], y[rows], weights, seed=step_seed)
            self.step(optimizer, gradients, annealing(step))
            total, counted = total + loss * len(rows), counted + len(rows)
        return total / max(counted, 1)
