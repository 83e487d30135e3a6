"""Observers that show a fit's history on the estimator, and tell scikit-learn's callbacks."""

from typing import Any

from fastmlp._estimators.datasets import Dataset
from fastmlp._estimators.model import WEIGHTS, Model
from fastmlp._training.progress import History
from fastmlp._training.roles import Settings


def has_callbacks(estimator: object) -> bool:
    """scikit-learn has no public way to ask. A test fails if this name goes."""
    return "_skl_callbacks" in estimator.__dict__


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

    def begin_fit(self, data: Dataset, settings: Settings) -> None:
        self.publish()
        self.settings, weights = settings, data.given("weights")
        # Callables are evaluated only if a callback asks for their value.
        self.arguments = {
            "estimator": self.model,
            "X": lambda: data.given("X"),
            "y": lambda: data.given("y"),
            "metadata": {} if weights is None else {"sample_weight": weights},
            "reconstruction_attributes": self.weights_now,
        }
        self.fit = self.model._init_callback_context(max_subtasks=settings.max_iter)
        self.fit.call_on_fit_task_begin(**self.arguments)

    def weights_now(self) -> dict[str, Any]:
        """Return copies, since training goes on changing the model's arrays."""
        names = self.model.__dict__.keys() & WEIGHTS
        return {name: [array.copy() for array in getattr(self.model, name)] for name in names}

    def begin_iteration(self) -> None:
        self.iteration = self.fit.subcontext(task_name="iteration")
        self.iteration.call_on_fit_task_begin(**self.arguments)
        for name in ("learning_rate_init", "tol", "n_iter_no_change"):  # a callback may steer these
            setattr(self.settings, name, getattr(self.model, name))

    def end_iteration(self) -> bool:
        self.publish()
        return bool(self.iteration.call_on_fit_task_end(**self.arguments))

    def end_fit(self) -> None:
        self.publish()
        self.fit.call_on_fit_task_end(**self.arguments)
