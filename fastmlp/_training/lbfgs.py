"""Training with L-BFGS: when to stop, and what to remember for a warm fit."""

import math

from fastmlp._network import DivergenceError, Lbfgs
from fastmlp._training.progress import History, Progress
from fastmlp._training.roles import Observer, Settings, Trainer

LEAST_GAIN = 1e7 * 2**-52  # relative to the loss; SciPy's default, which scikit-learn keeps
# The memory is up to 20 copies of the weights. Beyond this size, only warm_start=True keeps it.
SMALL_MEMORY_BYTES = 2**20


def train_lbfgs(
    trainer: Trainer, settings: Settings, progress: Progress, history: History, observer: Observer
) -> str:
    """Train, keep the progress and the history current, and return why training stopped."""
    network = trainer.network
    weights = network._arrays()
    solver = Lbfgs(weights, trainer.gradient, network.n_threads, progress.curvature)
    if math.isnan(solver.loss):
        raise DivergenceError
    history.loss_ = solver.loss
    progress.optimizer = progress.curvature = None  # they would describe weights long gone
    try:
        return iterate(solver, settings, history, observer)
    finally:
        if settings.warm_start or 20 * sum(w.nbytes for w in weights) <= SMALL_MEMORY_BYTES:
            progress.curvature = solver.memory()


def iterate(solver: Lbfgs, settings: Settings, history: History, observer: Observer) -> str:
    while solver.largest_gradient > settings.tol:
        before = solver.loss
        if not solver.iterate():
            return "line_search"
        history.add(solver.loss, verbose=settings.verbose)
        observer.begin_iteration()  # only now is it certain that there is one to end
        if observer.end_iteration():
            return "callback"
        if history.n_iter_ >= settings.max_iter:
            return "max_iter"
        if solver.evaluations > settings.max_fun:
            return "max_fun"
        if before - solver.loss <= LEAST_GAIN * max(abs(before), abs(solver.loss), 1):
            break
    return "converged"
