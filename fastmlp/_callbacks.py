"""Reports a fit's iterations to scikit-learn's callbacks."""

from typing import TYPE_CHECKING, Any

from fastmlp._dataset import Dataset

if TYPE_CHECKING:
    from fastmlp._base import BaseMLP


class Reporter:
    """One task for the fit, with a subtask for each epoch or L-BFGS iteration."""

    def __init__(self, model: "BaseMLP", data: Dataset, iterations: int) -> None:
        self.model, weights = model, data.select(data.weights)
        # Callables are evaluated only if a callback asks for their value.
        self.arguments = {
            "estimator": model,
            "X": lambda: data.select(data.X),
            "y": lambda: data.select(data.y),
            "metadata": {} if weights is None else {"sample_weight": weights},
            "reconstruction_attributes": self.weights_now,
        }
        self.fit = model._init_callback_context(max_subtasks=iterations)
        self.fit.call_on_fit_task_begin(**self.arguments)

    def weights_now(self) -> dict[str, Any]:
        """Return copies, since training goes on changing the model's arrays."""
        names = {"coefs_", "intercepts_", "slopes_"} & vars(self.model).keys()
        return {name: [array.copy() for array in getattr(self.model, name)] for name in names}

    def begin_iteration(self) -> None:
        self.iteration = self.fit.subcontext(task_name="iteration")
        self.iteration.call_on_fit_task_begin(**self.arguments)

    def end_iteration(self) -> bool:
        """Return whether a callback asks to stop."""
        return bool(self.iteration.call_on_fit_task_end(**self.arguments))

    def end_fit(self) -> None:
        self.fit.call_on_fit_task_end(**self.arguments)
