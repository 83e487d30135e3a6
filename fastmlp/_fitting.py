"""The course of one fit or partial_fit: check the data, start or resume, solve, or roll back."""

import copy
from dataclasses import replace
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.callback import with_callbacks
from sklearn.utils import check_random_state

from fastmlp._arrays import as_weights
from fastmlp._callbacks import Reporter
from fastmlp._dataset import Dataset, Holdout
from fastmlp._engine.rows import Rows
from fastmlp._epochs import AUTO_BATCH_SIZE, train_epochs
from fastmlp._labels import as_targets
from fastmlp._lbfgs import train_lbfgs
from fastmlp._network import Network
from fastmlp._parameters import hidden_sizes
from fastmlp._progress import Progress
from fastmlp._typing import Array, Data
from fastmlp._weights import initial_weights

if TYPE_CHECKING:
    from fastmlp._base import BaseMLP

Given = tuple[Data, Data, ArrayLike | None]  # X, y and sample_weight, as the caller holds them


def train(
    model: "BaseMLP",
    given: Given,
    *,
    incremental: bool,
    classes: ArrayLike | None = None,
    validation: Given | None = None,
) -> str:
    """Train and return why it stopped. An error leaves the model as it was; Ctrl-C keeps gains."""
    state = vars(model)
    before = state.copy()
    fresh = "coefs_" not in state or not (incremental or model.warm_start)
    curve_length = len(state.get("loss_curve_", ()))
    backup: list[tuple[Array, Array]] = []
    started = False
    try:
        data, held = read_data(model, given, validation, classes, fresh, incremental)
        if not (fresh or incremental) and "_progress" in state:
            model._progress = copy.deepcopy(model._progress)  # `before` keeps the original
        progress = start(model, data) if fresh else resume(model)
        network = model._network()
        if not fresh and not (incremental and is_one_step(model, data)):
            network._layers(writable=True)
            backup = [(array, array.copy()) for array in network._arrays()]
        if held is None and model.early_stopping and model.solver != "lbfgs":
            data, held = split(model, data, progress)
        if not incremental:
            data.require_weight("training")
        holdout = None if held is None else Holdout(model, network, held)

        model.n_iter_ = 0
        model.best_validation_score_ = model.best_iteration_ = model.stop_reason_ = None
        if not incremental:
            model.best_loss_ = None
            progress.stale_epochs = progress.rate_cuts = 0
        started = True
        solver = solve_with_callbacks if "_skl_callbacks" in state else solve
        reason: str = solver(model, network, data, 1 if incremental else model.max_iter, holdout)
    except BaseException as error:
        if started and not isinstance(error, Exception):
            model.stop_reason_ = "interrupted"
            raise
        for array, saved in backup:
            array[...] = saved
        del before.get("loss_curve_", [])[curve_length:]
        model.__dict__ = before
        raise
    finally:
        own_the_stream(model)
    model.stop_reason_ = reason
    return reason


def is_one_step(model: "BaseMLP", data: Dataset) -> bool:
    """One step needs no backup: it changes no weight unless its loss is finite."""
    return len(data) <= (AUTO_BATCH_SIZE if isinstance(model.batch_size, str) else model.batch_size)


def own_the_stream(model: "BaseMLP") -> None:
    """Leave the caller's or NumPy's global stream, which only the first call draws from."""
    progress = vars(model).get("_progress")
    if (
        progress
        and progress.seed is None
        and progress.random is check_random_state(model.random_state)
    ):
        progress.random = copy.deepcopy(progress.random)


def read_data(
    model: "BaseMLP",
    given: Given,
    validation: Given | None,
    classes: ArrayLike | None,
    fresh: bool,
    incremental: bool,
) -> tuple[Dataset, Dataset | None]:
    """Return the training and validation data. A new model learns its features and targets."""
    matrix, y = read_pair(model, given, reset=fresh)
    if fresh:
        inferred = np.float32 if matrix.dtype == np.float32 else np.float64
        model._dtype = np.dtype(inferred if model.dtype is None else model.dtype)
    elif "_dtype" not in vars(model):  # the user has assigned weights to a new estimator
        model._dtype = model._weights_dtype()
    if fresh or (classes is not None and "classes_" not in vars(model)):
        model._learn_targets(y, classes)
    else:
        model._check_continuation(y, incremental=incremental)

    data = as_dataset(model, given, matrix, y)
    held = as_dataset(model, validation, *read_pair(model, validation)) if validation else None
    if not fresh:  # a new model has nothing to lose, and finds bad values as it trains
        data.rows.check(model._dtype)
    if held is not None:
        held.rows.check(model._dtype)
    model._weigh_classes(data, held)
    return data, held


def read_pair(model: "BaseMLP", given: Given, *, reset: bool = False) -> tuple[Data, Array]:
    matrix, y = model._matrix(given[0], reset=reset), as_targets(given[1])
    if len(y) != matrix.shape[0]:
        raise ValueError(f"X has {matrix.shape[0]} rows, but y has {len(y)}.")
    return matrix, y


def as_dataset(model: "BaseMLP", given: Given, matrix: Data, y: Array) -> Dataset:
    X = given[0] if "feature_names_in_" in vars(model) else matrix
    return Dataset(X, y, Rows(matrix), model._encode(y), as_weights(given[2], len(y)))


def stream_of(model: "BaseMLP") -> tuple[np.random.RandomState, int | None]:
    """Return the stream that random_state stands for, and its integer seed if it has one."""
    seed = int(model.random_state) if isinstance(model.random_state, Integral) else None
    return check_random_state(model.random_state), seed


def new_progress(model: "BaseMLP") -> Progress:
    model._progress = Progress(*stream_of(model))
    return model._progress


def reseed(model: "BaseMLP") -> None:
    """Draw from a new random_state, but keep the optimiser, schedule and validation rows."""
    random, seed = stream_of(model)
    model._progress = replace(model._progress, random=random, seed=seed)


def empty_history() -> dict[str, Any]:
    unmeasured = dict.fromkeys(("best_loss_", "validation_scores_", "validation_loss_curve_"))
    return {"t_": 0, "loss_curve_": [], **unmeasured}


def start(model: "BaseMLP", data: Dataset) -> Progress:
    """Give the model new weights and no history."""
    sizes = [data.rows.shape[1], *hidden_sizes(model.hidden_layer_sizes), model.n_outputs_]
    progress, state = new_progress(model), model.__dict__
    model.coefs_, model.intercepts_, state["slopes_"] = initial_weights(
        sizes, model.activation, model.init, model._dtype, progress.random
    )
    if model.activation != "prelu":
        del state["slopes_"]
    state.update(empty_history(), n_layers_=len(sizes))
    return progress


def resume(model: "BaseMLP") -> Progress:
    """Apply the parameters to a fitted model, or refuse those that it cannot take."""
    model._check_outputs()
    sizes = [np.size(intercept) for intercept in model.intercepts_[:-1]]
    if sizes != hidden_sizes(model.hidden_layer_sizes):
        raise ValueError(
            f"hidden_layer_sizes={model.hidden_layer_sizes} does not match the sizes in "
            f"intercepts_, {sizes}. Fit anew, without warm_start, to change them."
        )
    if model.dtype is not None and model.dtype != model._dtype:
        raise ValueError(f"A fitted model keeps its dtype, {model._dtype}: fit anew to change it.")
    state = model.__dict__
    if "_progress" not in state:  # the weights came from elsewhere
        state.update(empty_history() | state)
        new_progress(model)
    elif model.random_state != model._progress.seed and isinstance(model.random_state, Integral):
        reseed(model)
    if type(model.coefs_) is not list or type(model.intercepts_) is not list:
        model.coefs_, model.intercepts_ = list(model.coefs_), list(model.intercepts_)
    state["n_layers_"] = len(sizes) + 2
    return model._progress


def split(model: "BaseMLP", data: Dataset, progress: Progress) -> tuple[Dataset, Dataset]:
    """Hold out validation rows. Later fits replay the draw, and so keep the same rows."""
    strata = None
    if model.out_activation_ == "logistic" and model.n_outputs_ == 1:
        strata = data.targets[:, 0]
        if (rare := vars(model)["classes_"][np.flatnonzero(np.bincount(strata) == 1)]).size:
            raise ValueError(f"Early stopping needs two rows of each class, but {rare} has one.")
    if progress.split_random is None:
        progress.split_random = copy.deepcopy(progress.random)
        return data.split(model.validation_fraction, progress.random, strata)
    return data.split(model.validation_fraction, copy.deepcopy(progress.split_random), strata)


def solve(
    model: "BaseMLP",
    network: Network,
    data: Dataset,
    iterations: int,
    holdout: Holdout | None,
    reporter: Reporter | None = None,
) -> str:
    if model.solver == "lbfgs":
        model._progress.optimizer = None  # its moments would describe weights long gone
        return train_lbfgs(model, network, data, reporter)
    return train_epochs(model, model._progress, network, data, iterations, holdout, reporter)


@with_callbacks  # type: ignore[untyped-decorator]
def solve_with_callbacks(
    model: "BaseMLP", network: Network, data: Dataset, iterations: int, holdout: Holdout | None
) -> str:
    """Kept apart, as a callback context takes longer to set up than a small partial_fit."""
    reporter = Reporter(model, data, iterations)
    reason = solve(model, network, data, iterations, holdout, reporter)
    reporter.end_fit()
    return reason
