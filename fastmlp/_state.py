"""An estimator's versioned state: the named fields that both files and pickles carry.

Stored models must open in every later release. So no field here changes its name or meaning
unless VERSION rises and MIGRATIONS gains a step. docs/deployment.md describes the fields.
"""

from collections.abc import Callable
from dataclasses import fields
from typing import TYPE_CHECKING, Any

import numpy as np

from fastmlp._arrays import aligned_copy
from fastmlp._optimizers import SGD, Adam, Optimizer
from fastmlp._progress import Progress
from fastmlp._version import __version__

if TYPE_CHECKING:
    from fastmlp._base import BaseMLP

State = dict[str, Any]

VERSION = 1
# version -> a function that turns a state of that version into one of the next
MIGRATIONS: dict[int, Callable[[State], State]] = {}

ESTIMATORS = ("MLPClassifier", "MLPRegressor")
ATTRIBUTES = (
    "coefs_", "intercepts_", "slopes_", "classes_", "n_features_in_", "feature_names_in_",
    "n_layers_", "n_outputs_", "out_activation_", "loss_", "loss_curve_", "best_loss_",
    "validation_scores_", "validation_loss_curve_", "best_validation_score_", "best_iteration_",
    "stop_reason_", "n_iter_", "t_",
)  # fmt: skip
# solver -> its optimiser and the names of that one's moments
OPTIMIZERS: dict[str, tuple[type[Optimizer], tuple[str, ...]]] = {
    "sgd": (SGD, ("velocity",)),
    "adam": (Adam, ("mean", "mean_square")),
}


def own_name(model: object) -> str | None:
    """Return the public name of the model's class, or None for a user's subclass."""
    cls = type(model)
    is_ours = cls.__module__.startswith("fastmlp.") and cls.__name__ in ESTIMATORS
    return cls.__name__ if is_ours else None


def check_version(state: State) -> None:
    version = state.get("version")
    if type(version) is not int or version < 1:
        raise ValueError("The stored model has no valid format version.")
    if version > VERSION:
        raise ValueError(
            f"The model was stored in format version {version} by fastmlp "
            f"{state.get('written_by')}, but fastmlp {__version__} reads only up to version "
            f"{VERSION}. Upgrade fastmlp."
        )


def migrate(state: State) -> State:
    """Bring a state of any earlier version up to date."""
    check_version(state)
    for version in range(state["version"], VERSION):
        state = MIGRATIONS[version](state) | {"version": version + 1}
    return state


def capture(model: "BaseMLP") -> tuple[State, dict[str, Any]]:
    """Return the state, which shares the model's arrays, and the attributes that it leaves out."""
    rest = vars(model).copy()
    dtype, progress = rest.pop("_dtype", None), rest.pop("_progress", None)
    state = {
        "version": VERSION,
        "written_by": __version__,
        "parameters": {f.name: rest.pop(f.name) for f in fields(model) if f.name in rest},
        "attributes": {name: rest.pop(name) for name in ATTRIBUTES if name in rest},
        "dtype": None if dtype is None else dtype.name,
        "training": None if progress is None else capture_progress(progress),
    }
    return state, rest


def restore(model: "BaseMLP", state: State) -> None:
    """Give the model an up-to-date state."""
    target = model.__dict__
    target.update(state["parameters"], **state["attributes"])
    if type(target.get("coefs_")) is list:
        model.coefs_ = list(map(realigned, model.coefs_))
    if state["dtype"] is not None:
        model._dtype = np.dtype(state["dtype"])
    if state["training"] is not None:
        model._progress = restore_progress(state["training"])


def realigned(coef: Any) -> Any:
    """Align weights as fit does, for speed. Memory maps stay shared between processes."""
    is_plain = type(coef) is np.ndarray and coef.flags.writeable and coef.dtype.kind == "f"
    return aligned_copy(coef, coef.dtype) if is_plain else coef


def capture_progress(progress: Progress) -> State:
    optimizer = progress.optimizer
    return {
        "random": progress.random,
        "seed": progress.seed,
        "split_random": progress.split_random,
        "stale_epochs": progress.stale_epochs,
        "rate_cuts": progress.rate_cuts,
        "optimizer": None if optimizer is None else capture_optimizer(optimizer),
    }


def restore_progress(training: State) -> Progress:
    optimizer = training["optimizer"]
    return Progress(
        random=training["random"],
        seed=training["seed"],
        optimizer=None if optimizer is None else restore_optimizer(optimizer),
        split_random=training["split_random"],
        stale_epochs=training["stale_epochs"],
        rate_cuts=training["rate_cuts"],
    )


def capture_optimizer(optimizer: Optimizer) -> State:
    """Its settings need no storing: each call takes them from the estimator's parameters."""
    solver = next(name for name, (cls, _) in OPTIMIZERS.items() if isinstance(optimizer, cls))
    moments = dict(zip(OPTIMIZERS[solver][1], optimizer.moments, strict=False))
    return {"solver": solver, "steps": optimizer.steps, "moments": moments}


def restore_optimizer(stored: State) -> Optimizer:
    cls, names = OPTIMIZERS[stored["solver"]]
    optimizer = cls()
    optimizer.steps = stored["steps"]
    if stored["moments"]:
        optimizer.moments = tuple(stored["moments"][name] for name in names)
    return optimizer
