"""Tells scikit-learn's callbacks, and a verbose user, how a fit is going."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.callback import CallbackContext

from fastmlp.tabular._trials import Trial, Watcher


class Reporter:
    """One task for the fit, a subtask for each split, and under it one for each network."""

    def __init__(self, estimator: Any, X: Any, y: Any) -> None:
        self.estimator, self.shown = estimator, {"estimator": estimator, "X": X, "y": y}
        self.fit = estimator._init_callback_context(max_subtasks=estimator.n_splits)
        self.fit.call_on_fit_task_begin(**self.shown)
        self.splits: list[CallbackContext] = []

    def begin_split(self) -> Watcher:
        self.splits.append(self.fit.subcontext(task_name="split", max_subtasks=2))
        self.splits[-1].call_on_fit_task_begin(**self.shown)
        return partial(self._watch, self.splits[-1])

    def _watch(self, split: CallbackContext, network: Any, fit: Callable[[], None]) -> None:
        context = split.subcontext(task_name="network")
        with context.propagate_callback_context(network):
            context.call_on_fit_task_begin(estimator=self.estimator)
            fit()
            context.call_on_fit_task_end(estimator=self.estimator)

    def end_split(self, trials: list[Trial], attributes: Callable[[], dict[str, Any]]) -> bool:
        """Report the last of the trials, and return whether a callback asks to stop."""
        if self.estimator.verbose:
            progress = f"Split {len(trials)} of {self.estimator.n_splits}"
            print(f"{progress}: validation loss {trials[-1].loss:.4g}", flush=True)
        split = self.splits[len(trials) - 1]
        return bool(split.call_on_fit_task_end(**self.shown, reconstruction_attributes=attributes))

    def end_fit(self, attributes: dict[str, Any]) -> None:
        self.fit.call_on_fit_task_end(**self.shown, reconstruction_attributes=attributes)
