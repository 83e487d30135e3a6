"""Observers that show a fit's history on the estimator, and tell scikit-learn's callbacks."""

from typing import Any

from sklearn import get_config
from sklearn.utils.metadata_routing import get_routing_for_object

from fastmlp._estimators.datasets import Dataset, Part
from fastmlp._estimators.model import WEIGHTS, Model
from fastmlp._training.progress import History
from fastmlp._training.roles import Settings
from fastmlp._typing import Data


def callbacks_of(estimator: object) -> Any:
    """scikit-learn has no public way to ask. A test fails if this name goes."""
    return estimator.__dict__.get("_skl_callbacks", ())


def metadata_for(model: Model, hook: str, data: Dataset, held: Dataset | None) -> dict[str, Data]:
    """From release 1.10, scikit-learn routes metadata to callbacks, and refuses any unasked for."""
    offers: dict[str, tuple[Dataset, Part]] = {"sample_weight": (data, "weights")}
    routers = [each for each in callbacks_of(model) if hasattr(each, "get_metadata_routing")]
    if routers and get_config()["enable_metadata_routing"]:
        if held is not None:
            offers |= {"X_val": (held, "X"), "y_val": (held, "y")}
            offers["sample_weight_val"] = held, "weights"
        asked = [get_routing_for_object(each).consumes(hook, offers) for each in routers]
        offers = {name: offers[name] for name in set().union(*asked)}
    given = {name: rows.given(part) for name, (rows, part) in offers.items()}
    return {name: value for name, value in given.items() if value is not None}


class Publisher:
    """Shows the history as fitted attributes whenever the user's code might look."""

    def __init__(self, model: Model, history: History) -> None:
        self.model, self.history = model, history

    def publish(self) -> None:
        self.model.__dict__.update(self.history.__dict__)

    def begin_iteration(self) -> None:
        pass

    def before_validation(self) -> None:
        self.publish()

    def end_iteration(self) -> bool:
        return False


class Reporter(Publisher):
    """One task for the fit, with a subtask for each epoch or L-BFGS iteration."""

    def begin_fit(self, data: Dataset, held: Dataset | None, settings: Settings) -> None:
        self.publish()
        self.settings = settings
        # Callables are evaluated only if a callback asks for their value.
        shared = {
            "estimator": self.model,
            "X": lambda: data.given("X"),
            "y": lambda: data.given("y"),
            "reconstruction_attributes": self.weights_now,
        }
        self.at_begin, self.at_end = (
            shared | {"metadata": metadata_for(self.model, hook, data, held)}
            for hook in ("on_fit_task_begin", "on_fit_task_end")
        )
        self.fit = self.model._init_callback_context(max_subtasks=settings.max_iter)
        self.fit.call_on_fit_task_begin(**self.at_begin)

    def weights_now(self) -> dict[str, Any]:
        """Return copies, since training goes on changing the model's arrays."""
        names = self.model.__dict__.keys() & WEIGHTS
        return {name: [array.copy() for array in getattr(self.model, name)] for name in names}

    def begin_iteration(self) -> None:
        self.iteration = self.fit.subcontext(task_name="iteration")
        self.iteration.call_on_fit_task_begin(**self.at_begin)
        for name in ("learning_rate_init", "tol", "n_iter_no_change"):  # a callback may steer these
            setattr(self.settings, name, getattr(self.model, name))

    def end_iteration(self) -> bool:
        self.publish()
        return bool(self.iteration.call_on_fit_task_end(**self.at_end))

    def end_fit(self) -> None:
        self.publish()
        self.fit.call_on_fit_task_end(**self.at_end)
