"""Training with SGD or Adam: the rate, early stopping and patience."""

import math
from operator import attrgetter

from fastmlp._network import DivergenceError, Network
from fastmlp._network.optimizers import SGD, Adam, Optimizer
from fastmlp._training.progress import History, Progress
from fastmlp._training.roles import Observer, Settings, Trainer, Validator
from fastmlp._typing import Array

ADAPTIVE_CUT = 5
ADAPTIVE_FLOOR = 1e-6

size_of = attrgetter("size")


def optimizer_for(settings: Settings, progress: Progress, network: Network) -> Optimizer:
    """Return the optimiser with today's settings, and with its moments if they still fit."""
    optimizer = progress.optimizer
    if settings.solver == "sgd":
        optimizer = optimizer if type(optimizer) is SGD else SGD()
        optimizer.momentum, optimizer.nesterov = settings.momentum, settings.nesterovs_momentum
    else:
        optimizer = optimizer if type(optimizer) is Adam else Adam()
        optimizer.beta_1, optimizer.beta_2 = settings.beta_1, settings.beta_2
        optimizer.epsilon = settings.epsilon
    optimizer.weight_decay = settings.weight_decay
    if optimizer.moments and optimizer.moments[0].size != sum(map(size_of, network._arrays())):
        optimizer.reset()  # the user has pruned or added units
    progress.optimizer, progress.curvature = optimizer, None
    return optimizer


def epoch_rate(settings: Settings, progress: Progress, history: History) -> float:
    """Return the next epoch's rate. As in scikit-learn, these two schedules are for SGD only."""
    rate = float(settings.learning_rate_init)
    if settings.solver == "sgd" and settings.learning_rate == "invscaling":
        return rate * math.pow(history.t_ + 1, -settings.power_t)
    if settings.solver == "sgd" and settings.learning_rate == "adaptive":
        return rate * math.pow(ADAPTIVE_CUT, -progress.rate_cuts)
    return rate


def is_out_of_patience(settings: Settings, progress: Progress, history: History) -> bool:
    """Say whether to stop, after first cutting an adaptive rate as far as it goes."""
    patience = settings.n_iter_no_change
    # A cosine schedule makes most of its gain at its end.
    if progress.stale_epochs <= patience or settings.learning_rate == "cosine":
        return False
    adaptive = settings.solver == "sgd" and settings.learning_rate == "adaptive"
    stop = not adaptive or epoch_rate(settings, progress, history) <= ADAPTIVE_FLOOR
    if not stop:
        progress.rate_cuts, progress.stale_epochs = progress.rate_cuts + 1, 0
    if settings.verbose:
        rate = epoch_rate(settings, progress, history)
        outcome = "stopping" if stop else f"the rate is now {rate:.3g}"
        print(f"Over {patience} epochs gained less than tol={settings.tol}: {outcome}.")
    return stop


class EarlyStopping:
    """Records validation results and keeps the best epoch's weights."""

    def __init__(self, validator: Validator, network: Network, history: History) -> None:
        self.validator, self.network, self.history = validator, network, history
        self.scores = history.validation_scores_ = list(history.validation_scores_ or ())
        self.losses = history.validation_loss_curve_ = list(history.validation_loss_curve_ or ())
        self.best_score = history.best_validation_score_ = -math.inf
        self.best_weights: list[Array] = []

    def judge(self, settings: Settings) -> bool:
        """Say whether the epoch improved by `tol`. One that diverged gets a loss of NaN."""
        history = self.history
        loss = math.nan if math.isnan(history.loss_) else self.validator.loss()
        score = self.validator.score(loss) if math.isfinite(loss) else math.nan
        self.losses.append(loss if math.isfinite(loss) else math.nan)
        self.scores.append(score)
        if settings.verbose:
            print(f"    validation score {score:.6f}, loss {loss:.6f}")
        improved = score >= self.best_score + settings.tol
        if score > self.best_score:
            self.best_weights = [array.copy() for array in self.network._arrays()]
            self.best_score = history.best_validation_score_ = score
            history.best_iteration_ = history.n_iter_
        return improved

    def restore_best(self) -> None:
        for array, best in zip(self.network._arrays(), self.best_weights, strict=False):
            array[...] = best


def judge_by_loss(settings: Settings, history: History) -> bool:
    """Say whether the epoch's training loss improved by `tol`."""
    best = math.inf if history.best_loss_ is None else history.best_loss_
    history.best_loss_ = min(best, history.loss_)
    return history.loss_ <= best - settings.tol


def train_epochs(
    trainer: Trainer,
    settings: Settings,
    progress: Progress,
    history: History,
    observer: Observer,
    validator: Validator | None,
) -> str:
    """Train, keep the progress and the history current, and return why training stopped."""
    optimizer = optimizer_for(settings, progress, trainer.network)
    early = EarlyStopping(validator, trainer.network, history) if validator else None
    reason = "max_iter"
    try:
        for index in range(settings.max_iter):
            observer.begin_iteration()
            optimizer.learning_rate = epoch_rate(settings, progress, history)
            history.add(trainer.epoch(optimizer, progress, index), verbose=settings.verbose)
            history.t_ += trainer.n_rows
            if early:
                observer.before_validation()
            improved = early.judge(settings) if early else judge_by_loss(settings, history)
            diverged = math.isnan(early.losses[-1] if early else history.loss_)
            if diverged:
                if not (early and early.best_weights):
                    raise DivergenceError
                optimizer.reset()
            progress.stale_epochs = 0 if improved else progress.stale_epochs + 1

            if observer.end_iteration() or diverged:
                reason = "diverged" if diverged else "callback"
                break
            if is_out_of_patience(settings, progress, history):
                reason = "no_improvement"
                break
    finally:
        if early:
            early.restore_best()
    if early and not early.best_weights:
        raise ValueError(
            "Every validation score was NaN or -inf, so early stopping has no epoch to keep. "
            "Check that `scoring` is defined for the validation rows."
        )
    return reason
