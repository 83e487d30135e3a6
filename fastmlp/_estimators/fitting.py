"""The course of one fit or partial_fit: read the data, start or resume, solve, or roll back."""

import copy
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral

import numpy as np
from sklearn.callback import with_callbacks
from sklearn.utils import check_random_state

from fastmlp._estimators.callbacks import Publisher, Reporter, callbacks_of
from fastmlp._estimators.datasets import Dataset
from fastmlp._estimators.hooks import refuse_overrides
from fastmlp._estimators.labels import class_factors
from fastmlp._estimators.model import WEIGHTS, Model
from fastmlp._estimators.parameters import hidden_sizes
from fastmlp._network.arrays import realigned
from fastmlp._network.parameters import initial_parameters
from fastmlp._network.rollback import Rollback
from fastmlp._training.epochs import train_epochs
from fastmlp._training.lbfgs import train_lbfgs
from fastmlp._training.local import LocalTrainer
from fastmlp._training.progress import History, Progress
from fastmlp._training.roles import Settings, Trainer

Datasets = tuple[Dataset, Dataset | None]  # for training and for validation


class Fit:
    """One call. An error leaves the model as it was, and Ctrl-C keeps what has been gained."""

    def __init__(self, model: Model, settings: Settings, *, incremental: bool) -> None:
        self.model, self.settings, self.incremental = model, settings, incremental
        self.fresh = "coefs_" not in model.__dict__ or not (incremental or model.warm_start)
        self.rollback = Rollback()
        self.observer: Publisher | None = None  # from the moment that the model is whole

    def run(self, read: Callable[[], Datasets]) -> str:
        """Train on what `read` returns, and return why training stopped."""
        model = self.model
        self.rollback.keep_attributes(model)
        try:
            data, held = read()
            self.progress = start(model) if self.fresh else self.resume()
            self.network = model._network()
            if model.precision and model.solver == "lbfgs":
                self.network._layers(writable=False)  # refuses float64
                self.network.precision = None  # rounding would derail the line search
            data, held = self.weigh_and_split(data, held)
            reason = self.train(data, held)
        except BaseException as error:
            if isinstance(error, Exception) or self.observer is None:
                self.rollback.undo()
            else:
                self.observer.publish()
                model.stop_reason_ = "interrupted"
            raise
        finally:
            own_the_stream(model)
        return reason

    def resume(self) -> Progress:
        """Apply the parameters to a fitted model, or refuse those that it cannot take."""
        model, state = self.model, self.model.__dict__
        model._check_outputs()
        model._require_trainable_output()
        sizes = [*map(len, model.intercepts_[:-1])]
        if sizes != hidden_sizes(model.hidden_layer_sizes):
            raise ValueError(
                f"hidden_layer_sizes={model.hidden_layer_sizes} does not match the sizes in "
                f"intercepts_, {sizes}. Fit anew, without warm_start, to change them."
            )
        if model.dtype is not None and model.dtype != model._dtype:
            raise ValueError(
                f"A fitted model keeps its dtype, {model._dtype}: fit anew to change it."
            )
        if "_progress" not in state:  # the weights came from elsewhere
            state.update(vars(History()) | state, _progress=Progress(*stream_of(model)))
        elif (seed := model.random_state) != model._progress.seed and isinstance(seed, Integral):
            reseed(model)
        if type(model.coefs_) is not list or type(model.intercepts_) is not list:
            model.coefs_, model.intercepts_ = list(model.coefs_), list(model.intercepts_)
        model.n_layers_ = len(sizes) + 2
        if model.solver == "lbfgs":  # as in scikit-learn, so they may be another model's arrays
            for name in state.keys() & WEIGHTS:
                state[name] = [realigned(np.array(array, model._dtype)) for array in state[name]]
        progress = model._progress
        self.rollback.keep_attributes(progress)
        self.rollback.keep_length(model.loss_curve_)
        if progress.optimizer:
            self.rollback.keep_attributes(progress.optimizer)
        return progress

    def back_up(self) -> None:
        """Copy the arrays that training changes in place."""
        self.network._back_up(self.rollback, self.progress.optimizer)

    def weigh_and_split(self, data: Dataset, held: Dataset | None) -> Datasets:
        model = self.model
        if model.class_weight is not None:
            totals = data.class_totals(len(model.classes_))
            factors = class_factors(model.class_weight, model.classes_, totals)
            for part in (data,) if held is None else (data, held):
                part.weigh_classes(factors)
        if held is None and model.early_stopping and model.solver != "lbfgs":
            if not self.fresh:
                self.rollback.keep_stream(self.progress.random)
            data, held = split(model, data, self.progress)
        if not self.incremental:
            for role, rows in ("training", data), ("validation", held):
                if rows is not None and not rows.has_weight():
                    raise ValueError(
                        f"The {role} weights sum to zero, or no {role} row has a target."
                    )
        return data, held

    def train(self, data: Dataset, held: Dataset | None) -> str:
        model = self.model
        history = History(model.loss_curve_, model.t_)
        if held is not None:
            history.validation_scores_ = model.validation_scores_
            history.validation_loss_curve_ = model.validation_loss_curve_
        if self.incremental:
            history.best_loss_ = model.best_loss_
        else:
            self.progress.stale_epochs = self.progress.rate_cuts = 0
        if self.incremental and not data.has_weight():  # no step, and no loss to record
            model.n_iter_, model.stop_reason_ = 0, None
            return "no_weight"
        trainer = data.trainer(self.network, self.settings)
        is_watched = bool(callbacks_of(model))
        if not self.fresh:
            self.protect(trainer, is_watched=is_watched)
        if is_watched:  # a callback context takes longer to set up than a small partial_fit
            self.observer = Reporter(model, history)
            reason: str = solve_with_callbacks(model, self, trainer, data, held, self.observer)
        else:
            self.observer = Publisher(model, history)
            reason = self.solve(trainer, held, self.observer)
        history.stop_reason_ = None if self.incremental else reason
        self.observer.publish()
        return reason

    def protect(self, trainer: Trainer, *, is_watched: bool) -> None:
        """Back up, unless this is a stream's single step, for which that would cost too much."""
        is_streamed = self.incremental and not is_watched
        if is_streamed and isinstance(trainer, LocalTrainer) and trainer.steps == 1:
            trainer.before_risk = self.back_up
            if not self.model.dropout:  # nothing is drawn before the step has succeeded
                return
        else:
            self.network._layers(writable=True)
            self.back_up()
        self.rollback.keep_stream(self.progress.random)

    def solve(self, trainer: Trainer, held: Dataset | None, observer: Publisher) -> str:
        settings, progress, history = self.settings, self.progress, observer.history
        validator = None if held is None else held.validator(self.network, self.model)
        with trainer:
            if settings.solver == "lbfgs":
                return train_lbfgs(trainer, settings, progress, history, observer)
            return train_epochs(trainer, settings, progress, history, observer, validator)


@with_callbacks  # type: ignore[untyped-decorator]
def solve_with_callbacks(
    model: Model,
    fit: Fit,
    trainer: Trainer,
    data: Dataset,
    held: Dataset | None,
    reporter: Reporter,
) -> str:
    fit.settings = replace(fit.settings)  # callbacks may steer this copy
    reporter.begin_fit(data, held, fit.settings)
    reason = fit.solve(trainer, held, reporter)
    reporter.end_fit()
    return reason


def start(model: Model) -> Progress:
    """Give the model new weights and no history."""
    refuse_overrides(type(model))  # again, for those assigned to a class after it was made
    sizes = [model.n_features_in_, *hidden_sizes(model.hidden_layer_sizes), model.n_outputs_]
    progress, state = Progress(*stream_of(model)), model.__dict__
    drawn = initial_parameters(sizes, model.activation, model.init, model._dtype, progress.random)
    state.update({f"{name}_": arrays for name, arrays in drawn.items()})
    if model.activation != "prelu":
        del model.slopes_
    state.update(vars(History()), n_layers_=len(sizes), _progress=progress)
    return progress


def stream_of(model: Model) -> tuple[np.random.RandomState, int | None]:
    """Return the stream that random_state stands for, and its integer seed if it has one."""
    seed = int(model.random_state) if isinstance(model.random_state, Integral) else None
    return check_random_state(model.random_state), seed


def reseed(model: Model) -> None:
    """Draw from a new random_state, but keep the optimiser, schedule and validation rows."""
    random, seed = stream_of(model)
    model._progress = replace(model._progress, random=random, seed=seed)


def own_the_stream(model: Model) -> None:
    """Leave the caller's or NumPy's global stream, which only the first call draws from."""
    progress = model.__dict__.get("_progress")
    is_unseeded = progress and progress.seed is None
    if is_unseeded and model._progress.random is check_random_state(model.random_state):
        model._progress.random = copy.deepcopy(model._progress.random)


def split(model: Model, data: Dataset, progress: Progress) -> tuple[Dataset, Dataset]:
    """Hold out validation rows. Later fits replay the draw, and so keep the same rows."""
    is_binary = model.out_activation_ == "logistic" and model.n_outputs_ == 1
    strata = model.classes_ if is_binary else None
    if progress.split_random is None:
        progress.split_random = copy.deepcopy(progress.random)
        return data.split(model.validation_fraction, progress.random, strata)
    return data.split(model.validation_fraction, copy.deepcopy(progress.split_random), strata)
