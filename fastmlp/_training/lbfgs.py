"""Training with SciPy's L-BFGS-B on the engine's full-batch gradient."""

import math

import numpy as np
from scipy.optimize import OptimizeResult, minimize

from fastmlp._network import DivergenceError, serial_blas
from fastmlp._training.progress import History, Progress
from fastmlp._training.roles import Observer, Settings, Trainer
from fastmlp._typing import Array


def train_lbfgs(
    trainer: Trainer, settings: Settings, progress: Progress, history: History, observer: Observer
) -> str:
    """Train, keep the history current, and return why training stopped."""
    progress.optimizer = None  # its moments would describe weights long gone
    arrays = trainer.network._arrays()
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
        history.add(float(intermediate_result.fun), verbose=settings.verbose)
        observer.begin_iteration()  # SciPy tells of an iteration only once it is over
        asked_to_stop = observer.end_iteration()
        if asked_to_stop:
            raise StopIteration

    options = {"maxiter": settings.max_iter, "maxfun": settings.max_fun, "gtol": settings.tol}
    try:
        with serial_blas:  # L-BFGS-B's bits depend on the number of BLAS threads
            result = minimize(
                objective, accepted.copy(), method="L-BFGS-B", jac=True, options=options,
                callback=after_iteration,
            )  # fmt: skip
    finally:
        assign(accepted)
    if not history.n_iter_:
        history.loss_ = float(result.fun)
    if asked_to_stop:
        return "callback"
    if result.status == 1:
        return "max_iter" if history.n_iter_ >= settings.max_iter else "max_fun"
    return "converged" if result.status == 0 else "line_search"
