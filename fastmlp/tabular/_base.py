"""scikit-learn's contract for the tabular ensembles: all but their targets."""

from abc import abstractmethod
from collections.abc import Mapping
from contextlib import closing
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.callback import CallbackSupportMixin, with_callbacks
from sklearn.utils import Tags, check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data

from fastmlp._network.arrays import as_weights
from fastmlp._network.rules import COUNT, RULES
from fastmlp._storage.stored import Saved, refuse_unknown
from fastmlp._typing import Array, Seed, State
from fastmlp.tabular import _state
from fastmlp.tabular._fitting import run_splits
from fastmlp.tabular._frames import in_order_of
from fastmlp.tabular._goals import Goal
from fastmlp.tabular._importance import as_shares
from fastmlp.tabular._model import Ensemble, thread_count
from fastmlp.tabular._pooling import pool_trials
from fastmlp.tabular._reader import Reader, Table
from fastmlp.tabular._reporting import Reporter
from fastmlp.tabular._splits import group_codes
from fastmlp.tabular._trials import SEED_LIMIT, Sample, Trial

_LEAST_WEIGHT = 1e-12  # beside the largest, so that no batch weighs nothing in float32
# The fitted attributes that do not follow from the ensemble.
STORED_ATTRIBUTES = ("classes_", "feature_importances_")


class Targets:
    """One fit's reading of y. It leaves the estimator alone, so a failed fit changes nothing."""

    goal: Goal

    @abstractmethod
    def learn(self, y: Any, sample_weight: ArrayLike | None) -> tuple[Array, Array]:
        """Settle the goal. Return the training targets as it takes them, and the rows' weights."""

    @abstractmethod
    def read(self, y: Any, sample_weight: ArrayLike | None) -> tuple[Array, Array]:
        """Return the same for validation rows."""

    @abstractmethod
    def complete(self, ensemble: Ensemble) -> dict[str, Any]:
        """Tell the ensemble what it needs of the targets, and return fitted attributes."""


def row_weights(sample_weight: ArrayLike | None, n_rows: int) -> Array:
    weights = as_weights(sample_weight, n_rows)
    if weights is None:
        return np.ones(n_rows)
    if (weights < 0).any():
        raise ValueError(f"sample_weight must not be negative; it holds {weights.min()}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to learn from.")
    return weights


def _sample(table: Table, y: Array, weights: Array, groups: Array | None = None) -> Sample:
    """`table` and `groups` hold only the rows of positive weight."""
    kept = weights > 0
    return Sample(table, y[kept], np.maximum(weights[kept] / weights.max(), _LEAST_WEIGHT), groups)


def _attributes_of(ensemble: Ensemble) -> dict[str, Any]:
    reader = ensemble.reader
    attributes = {
        "_ensemble": ensemble,
        "column_kinds_": reader.kinds,
        "n_features_in_": len(reader.names),
        "networks_": [network for member in ensemble.members for network in member.networks],
        "blend_": ensemble.blend,
    }
    if reader.has_names and all(isinstance(name, str) for name in reader.names):
        attributes["feature_names_in_"] = np.array(reader.names, dtype=object)
    return attributes


class TabularEnsemble(Saved, CallbackSupportMixin, BaseEstimator):  # type: ignore[misc]
    """What the classifier and the regressor share."""

    _ensemble: Ensemble

    def __init__(
        self,
        n_splits: int,
        column_kinds: Mapping[Any, str] | None,
        random_state: Seed,
        n_threads: int | None,
        verbose: bool,
    ) -> None:
        self.n_splits = n_splits
        self.column_kinds = column_kinds
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _targets(self) -> Targets:
        """Check the parameters that concern y, and return a reader of it."""

    @with_callbacks  # type: ignore[untyped-decorator]
    def fit(
        self,
        X: Any,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        groups: ArrayLike | None = None,
        X_val: Any = None,
        y_val: ArrayLike | None = None,
        sample_weight_val: ArrayLike | None = None,
    ) -> Self:
        """Fit the encoders and the networks of each split.

        Parameters
        ----------
        X : DataFrame, list of dicts or array-like of shape (n_samples, n_features)
            Raw rows, with numbers, booleans, dates, categories, text and missing values.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. A regressor takes several, with NaN for a missing one.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight. Rows of weight zero are left out.
        groups : array-like of shape (n_samples,), optional
            Rows with the same label, such as one customer's, stay on one side of every split.
        X_val, y_val, sample_weight_val : optional
            Rows to validate and calibrate on, such as the latest ones. Every member then trains
            on all of X.

        Returns
        -------
        self
        """
        COUNT.check("n_splits", self.n_splits)
        RULES["n_threads"].check("n_threads", self.n_threads)
        if (X_val is None) != (y_val is None) or (X_val is None and sample_weight_val is not None):
            raise ValueError("Validation data needs both X_val and y_val.")
        if y is None:
            raise ValueError("fit requires y to be passed, but the target y is None.")
        targets = self._targets()
        codes, weights = targets.learn(y, sample_weight)
        # A class's weight does not make its rows' rare levels any commoner.
        counts = row_weights(sample_weight, len(weights)) * (weights > 0)
        reader, table = Reader.learn(X, counts, self.column_kinds)
        group_numbers = None if groups is None else group_codes(groups, weights > 0)
        data, validation = _sample(table, codes, weights, group_numbers), None
        if X_val is not None:
            codes, weights = targets.read(in_order_of(y, y_val), sample_weight_val)
            if len(table := reader.read(X_val)) != len(weights):
                raise ValueError(f"X_val has {len(table)} rows, but y_val has {len(weights)}.")
            if not weights.any():
                raise ValueError("y_val has no target of positive weight.")
            validation = _sample(table[weights > 0], codes, weights)

        def attributes(trials: list[Trial]) -> dict[str, Any]:
            ensemble = pool_trials(reader, targets.goal, trials, validation or data)
            importances = as_shares(np.sum([trial.loss_rises for trial in trials], 0))
            own = targets.complete(ensemble) | {"feature_importances_": importances}
            return _attributes_of(ensemble) | own

        reporter, trials = Reporter(self, X, y), []
        splits = run_splits(
            reader,
            targets.goal,
            data,
            validation,
            n_splits=self.n_splits,
            n_threads=thread_count(self.n_threads),
            seed=check_random_state(self.random_state).randint(SEED_LIMIT),
            begin_split=reporter.begin_split,
        )
        with closing(splits):
            for trial in splits:
                trials.append(trial)
                if reporter.end_split(trials, partial(attributes, trials)):
                    break
        fitted = attributes(trials)
        before = self.__dict__.copy()
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted)
        try:
            reporter.end_fit(fitted)
        except Exception:
            self.__dict__ = before
            raise
        return self

    def _read(self, X: Any) -> Table:
        if "_ensemble" not in self.__dict__:
            check_is_fitted(self, "_ensemble")
        return self._ensemble.reader.read(X, self._check_unnamed)

    def _check_unnamed(self, X: Any) -> None:
        validate_data(self, X, skip_check_array=True, reset=False)

    def _capture(self, attributes: dict[str, Any]) -> State:
        ensemble = attributes.get("_ensemble")
        for name in _attributes_of(ensemble) if ensemble else ():
            attributes.pop(name, None)
        names = [name for name in self.get_params(deep=False) if name in attributes]
        return {
            "parameters": {name: attributes.pop(name) for name in names},
            "attributes": {n: attributes.pop(n) for n in STORED_ATTRIBUTES if n in attributes},
            "ensemble": ensemble and _state.capture(ensemble),
        }

    def _restore(self, state: State) -> None:
        self.__dict__.update(state["parameters"], **state["attributes"])
        if state["ensemble"] is not None:
            self.__dict__.update(_attributes_of(_state.restore(state["ensemble"])))

    def _check_whole(self, state: State) -> None:
        check_is_fitted(self, "_ensemble")
        refuse_unknown(state["parameters"], *self.get_params(deep=False))
        refuse_unknown(state["attributes"], *STORED_ATTRIBUTES)
        self.predict([dict.fromkeys(self._ensemble.reader.names)])
