"""Training with SciPy's L-BFGS-B on the engine's full-batch gradient."""

import math
from typing import TYPE_CHECKING

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from fastmlp._callbacks import Reporter
from fastmlp._dataset import Dataset
from fastmlp._engine.blas import serial_blas
from fastmlp._network import DivergenceError, Network
from fastmlp._typing import Array

if TYPE_CHECKING:
    from fastmlp._base import BaseMLP


def train_lbfgs(
    model: "BaseMLP", network: Network, data: Dataset, reporter: Reporter | None
) -> str:
    """Train, keep the model's fitted attributes current, and return why training stopped."""
    trainer = data.trainer(network, len(data), model.max_iter)
    model.validation_scores_ = model.validation_loss_curve_ = None
    arrays = network._arrays()
    accepted = np.concatenate(arrays, axis=None, dtype=np.float64)
    last_finite_loss = math.nan
    asked_to_stop = False

    def assign(flat: Array) -> None:
        start = 0
        for array in arrays:
            array.reshape(-1)[:] = flat[start : start + array.size]
            start += array.size

    def objective(flat: Array) -> tuple[float, Array]:
        nonlocal last_finite_loss
        with np.errstate(over="ignore", invalid="ignore"):
            assign(flat)
            loss, gradient = trainer.gradient()
            gradient = gradient.astype(np.float64, copy=False)
            if math.isfinite(loss + gradient @ gradient):
                last_finite_loss = loss
                return loss, gradient
        if math.isnan(last_finite_loss):
            raise DivergenceError
        # A trial step overflowed. An infinite loss would end the line search; this shortens it.
        return 10 * abs(last_finite_loss) + 1, np.zeros_like(gradient)

    def after_iteration(intermediate_result: OptimizeResult) -> None:
        nonlocal asked_to_stop
        accepted[:] = intermediate_result.x
        model.n_iter_, model.loss_ = model.n_iter_ + 1, float(intermediate_result.fun)
        model.loss_curve_.append(model.loss_)
        if model.verbose:
            print(f"Iteration {model.n_iter_}: loss {model.loss_:.8f}")
        if reporter:  # SciPy tells of an iteration only once it is over
            reporter.begin_iteration()
            asked_to_stop = reporter.end_iteration()
            if asked_to_stop:
                raise StopIteration

    options = {"maxiter": model.max_iter, "maxfun": model.max_fun, "gtol": model.tol}
    try:
        with serial_blas, trainer:  # L-BFGS-B's bits depend on the number of BLAS threads
            result = minimize(
                objective, accepted.copy(), method="L-BFGS-B", jac=True, options=options,
                callback=after_iteration,
            )  # fmt: skip
    finally:
        assign(accepted)
    if not model.n_iter_:
        model.loss_ = float(result.fun)
    if asked_to_stop:
        return "callback"
    if result.status == 1:
        return "max_iter" if model.n_iter_ >= model.max_iter else "max_fun"
    return "converged" if result.status == 0 else "line_search"
