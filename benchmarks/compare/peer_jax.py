"""JAX: a whole epoch as one jitted ``lax.scan`` with optax."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax

from ..suite.workloads import Workload

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_compilation_cache_dir", str(Path(__file__).parents[2] / ".jax_cache"))
jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)

ACTIVATIONS = {"logistic": jax.nn.sigmoid, "tanh": jnp.tanh, "relu": jax.nn.relu}


def _optimizer(settings: dict[str, Any]) -> optax.GradientTransformation:
    rate, momentum = settings["learning_rate_init"], settings["momentum"]
    l2 = optax.add_decayed_weights(settings["alpha"] / settings["batch_size"], mask=(True, False))
    if settings["solver"] == "adam":
        return optax.chain(l2, optax.adam(rate))
    return optax.chain(l2, optax.sgd(rate, momentum or None, nesterov=momentum > 0))


def prepare(workload: Workload) -> Callable[[], SimpleNamespace]:
    """Return the compiled fit, which gives a model with `loss_`."""
    settings, regression = workload.settings, workload.is_regression
    X, y = map(jnp.asarray, workload.load())
    y = y.astype(X.dtype)[:, None] if regression else y.astype(jnp.int32)
    activation, batch_size = ACTIVATIONS[settings["activation"]], settings["batch_size"]
    optimizer = _optimizer(settings)

    def batch_loss(weights: Any, values: jax.Array, targets: jax.Array) -> jax.Array:
        *hidden, (output_coef, output_intercept) = zip(*weights, strict=True)
        for coef, intercept in hidden:
            values = activation(values @ coef + intercept)
        loss = optax.l2_loss if regression else optax.softmax_cross_entropy_with_integer_labels
        return loss(values @ output_coef + output_intercept, targets).mean()

    @partial(jax.jit, donate_argnums=0)
    def epoch(state: Any, X: jax.Array, y: jax.Array, order: jax.Array) -> tuple[Any, jax.Array]:
        def step(state: Any, rows: jax.Array) -> tuple[Any, jax.Array]:
            weights, moments = state
            loss, gradients = jax.value_and_grad(batch_loss)(weights, X[rows], y[rows])
            updates, moments = optimizer.update(gradients, moments, weights)
            return (optax.apply_updates(weights, updates), moments), loss * len(rows)

        whole = len(order) - len(order) % batch_size
        state, losses = jax.lax.scan(step, state, order[:whole].reshape(-1, batch_size))
        state, rest = step(state, order[whole:]) if whole < len(order) else (state, 0.0)
        return state, (losses.sum() + rest) / len(order)

    def fit(job: Workload) -> SimpleNamespace:
        random_state = np.random.RandomState(settings["random_state"])
        weights = jax.tree.map(jnp.asarray, job.initial_weights(random_state))
        state = weights, optimizer.init(weights)
        for order in job.epoch_orders(random_state):
            state, loss = epoch(state, X, y, order.astype(np.int32))
        jax.block_until_ready(state)
        return SimpleNamespace(loss_=float(loss))

    fit(workload.but(max_iter=2))  # compile outside the clock, for fresh and for carried state
    return partial(fit, workload)
