"""Training with SGD or Adam: what happens between epochs."""

import math
import warnings
from typing import TYPE_CHECKING

import numpy as np

from fastmlp._callbacks import Reporter
from fastmlp._dataset import Dataset, Holdout
from fastmlp._engine.shuffling import shuffle
from fastmlp._network import DivergenceError, Network
from fastmlp._optimizers import SGD, Adam, Optimizer
from fastmlp._progress import Progress
from fastmlp._typing import Array

if TYPE_CHECKING:
    from fastmlp._base import BaseMLP

AUTO_BATCH_SIZE = 200
ADAPTIVE_CUT = 5
ADAPTIVE_FLOOR = 1e-6


def batch_size_for(model: "BaseMLP", n_rows: int) -> int:
    if isinstance(model.batch_size, str):
        return min(AUTO_BATCH_SIZE, n_rows)
    if model.batch_size > n_rows:
        message = f"batch_size={model.batch_size} exceeds the {n_rows} training rows: using those."
        warnings.warn(message, stacklevel=2)
    return int(min(model.batch_size, n_rows))


def optimizer_for(model: "BaseMLP", progress: Progress, network: Network) -> Optimizer:
    """Return the model's optimiser with today's parameters, and with its moments if they fit."""
    optimizer = progress.optimizer
    if model.solver == "sgd":
        optimizer = optimizer if isinstance(optimizer, SGD) else SGD()
        optimizer.momentum, optimizer.nesterov = model.momentum, model.nesterovs_momentum
    else:
        optimizer = optimizer if isinstance(optimizer, Adam) else Adam()
        optimizer.beta_1, optimizer.beta_2 = model.beta_1, model.beta_2
        optimizer.epsilon = model.epsilon
    optimizer.weight_decay = model.weight_decay
    if optimizer.moments and optimizer.moments[0].size != sum(w.size for w in network._arrays()):
        optimizer.reset()  # the user has pruned or added units
    progress.optimizer = optimizer
    return optimizer


def epoch_rate(model: "BaseMLP", progress: Progress) -> float:
    """Return the next epoch's rate. As in scikit-learn, these two schedules are for SGD only."""
    rate = float(model.learning_rate_init)
    if model.solver == "sgd" and model.learning_rate == "invscaling":
        return rate * math.pow(model.t_ + 1, -model.power_t)
    if model.solver == "sgd" and model.learning_rate == "adaptive":
        return rate * math.pow(ADAPTIVE_CUT, -progress.rate_cuts)
    return rate


def is_out_of_patience(model: "BaseMLP", progress: Progress) -> bool:
    """Say whether to stop, after first cutting an adaptive rate as far as it goes."""
    if progress.stale_epochs <= model.n_iter_no_change:
        return False
    adaptive = model.solver == "sgd" and model.learning_rate == "adaptive"
    stop = not adaptive or epoch_rate(model, progress) <= ADAPTIVE_FLOOR
    if not stop:
        progress.rate_cuts, progress.stale_epochs = progress.rate_cuts + 1, 0
    if model.verbose:
        outcome = "stopping" if stop else f"the rate is now {epoch_rate(model, progress):.3g}"
        print(f"Over {model.n_iter_no_change} epochs gained less than tol={model.tol}: {outcome}.")
    return stop


class EarlyStopping:
    """Records validation results and keeps the best epoch's weights."""

    def __init__(self, model: "BaseMLP", holdout: Holdout) -> None:
        self.model, self.holdout = model, holdout
        self.scores = model.validation_scores_ = list(model.validation_scores_ or ())
        self.losses = model.validation_loss_curve_ = list(model.validation_loss_curve_ or ())
        self.best_score = model.best_validation_score_ = -math.inf
        self.best_weights: list[Array] = []

    def judge(self, diverged: bool) -> bool | None:
        """Say whether the epoch improved by `tol`, or return None if it diverged."""
        model = self.model
        loss = math.nan if diverged else self.holdout.loss()
        finite = math.isfinite(loss)
        score = self.holdout.score(loss) if finite else math.nan
        self.losses.append(loss if finite else math.nan)
        self.scores.append(score)
        if model.verbose:
            print(f"    validation score {score:.6f}, loss {loss:.6f}")
        improved = score >= self.best_score + model.tol
        if score > self.best_score:
            self.best_weights = [array.copy() for array in self.holdout.network._arrays()]
            self.best_score = model.best_validation_score_ = score
            model.best_iteration_ = model.n_iter_
        return improved if finite else None

    def restore_best(self) -> None:
        for array, best in zip(self.holdout.network._arrays(), self.best_weights, strict=False):
            array[...] = best


def train_epochs(
    model: "BaseMLP",
    progress: Progress,
    network: Network,
    data: Dataset,
    epochs: int,
    holdout: Holdout | None,
    reporter: Reporter | None,
) -> str:
    """Train, keep the model's fitted attributes current, and return why training stopped."""
    n_rows = len(data)
    batch_size = batch_size_for(model, n_rows)
    trainer = data.trainer(network, batch_size, epochs)
    optimizer = optimizer_for(model, progress, network)
    steps = -(-n_rows // batch_size)
    annealed_steps = steps * epochs if model.learning_rate == "cosine" else 0
    # Order means nothing within a single batch, but a stream that the caller shares must advance.
    reorder = model.shuffle and (steps > 1 or model.dropout > 0)
    draw = reorder or (model.shuffle and progress.seed is None)
    shuffled = np.arange(n_rows if draw else 0) if data.order is None else data.order.copy()
    order = shuffled if reorder else data.order

    early = EarlyStopping(model, holdout) if holdout else None
    best_loss = math.inf if model.best_loss_ is None else model.best_loss_
    if not early:
        model.validation_scores_ = model.validation_loss_curve_ = None
    try:
        with trainer:
            for epoch in range(epochs):
                if reporter:
                    reporter.begin_iteration()
                if draw:
                    shuffle(shuffled, progress.random)
                seed = (
                    int(progress.random.randint(2**32, dtype=np.uint32)) if model.dropout else None
                )
                optimizer.learning_rate = epoch_rate(model, progress)
                loss = trainer.epoch(optimizer, order, seed, epoch * steps, annealed_steps)

                model.n_iter_, model.t_, model.loss_ = epoch + 1, model.t_ + n_rows, loss
                model.loss_curve_.append(loss)
                if model.verbose:
                    print(f"Iteration {epoch + 1}: loss {loss:.8f}")
                if early:
                    improved = early.judge(math.isnan(loss))
                else:
                    improved = None if math.isnan(loss) else loss <= best_loss - model.tol
                    best_loss = model.best_loss_ = min(best_loss, loss)
                if improved is None:
                    optimizer.reset()
                    if not (early and early.best_weights):
                        raise DivergenceError
                progress.stale_epochs = 0 if improved else progress.stale_epochs + 1

                asked_to_stop = reporter and reporter.end_iteration()
                if improved is None:
                    return "diverged"
                if asked_to_stop:
                    return "callback"
                if is_out_of_patience(model, progress):
                    return "no_improvement"
    finally:
        if early:
            early.restore_best()
    return "max_iter"
