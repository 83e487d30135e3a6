"""What a fit asks of its data, and the data of a fit in this process."""

from dataclasses import dataclass, replace
from typing import Literal, Protocol, Self

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import check_scoring
from sklearn.model_selection import train_test_split

from fastmlp._estimators.labels import as_targets
from fastmlp._estimators.model import Model
from fastmlp._network import Network, Rows
from fastmlp._network.arrays import as_weights
from fastmlp._network.targets import as_columns, has_target, ranks_of
from fastmlp._training.local import Examples, LocalTrainer
from fastmlp._training.roles import Settings, Trainer, Validator
from fastmlp._typing import Array, Data

Given = tuple[Data, Data, ArrayLike | None]  # X, y and sample_weight, as the caller holds them
Part = Literal["X", "y", "weights"]

RANK_STRATA = 10


class Dataset(Protocol):
    """Checked rows with their targets and weights, wherever they are."""

    def __len__(self) -> int: ...

    def given(self, part: Part) -> Data:
        """Return that part of these rows, as scorers and callbacks should see it."""

    def has_weight(self) -> bool:
        """Say whether the rows' weights sum to anything but zero."""

    def class_totals(self, n_classes: int) -> Array:
        """Return the total weight of each class."""

    def weigh_classes(self, factors: Array) -> None:
        """Multiply each row's weight by its class's factor."""

    def split(
        self, fraction: float, random: np.random.RandomState, strata: Array | None
    ) -> tuple[Self, Self]:
        """Return training and validation rows. `strata` has the classes, if both must keep each."""

    def trainer(self, network: Network, settings: Settings) -> Trainer: ...

    def validator(self, network: Network, model: Model) -> Validator: ...


def take_rows(X: Data, order: Array | slice) -> Data:
    """Index an array, a CSR matrix or any library's DataFrame."""
    return nw.to_native(nw.from_native(X, pass_through=True)[order], pass_through=True)


@dataclass(slots=True)
class LocalDataset(Examples):
    """A Dataset in memory."""

    X: Data  # with its feature names, if any
    y: Array
    splits_by_rank: bool = False  # a quantile's loss hangs on the tails, so both parts need them

    @classmethod
    def of(cls, model: Model, given: Given, matrix: Data, y: Array) -> Self:
        is_named = "feature_names_in_" in model.__dict__ and hasattr(type(given[0]), "columns")
        rows, targets, weights = Rows(matrix), model._encode(y), as_weights(given[2], len(y))
        X, has_missing = given[0] if is_named else matrix, type(y) is not np.ndarray
        if has_missing:  # a metric that ignores the mask then meets NaN, and refuses
            y = np.ma.masked_invalid(as_columns(y, np.float64).reshape(y.shape))
        by_rank = model.loss == "quantile" and y.ndim == 1
        return cls(rows, targets, weights, None, X, y, by_rank, has_missing=has_missing)

    def shown(self) -> Array | None:
        """Return the numbers of the rows that have a target, or None for all."""
        if not self.has_missing:
            return self.order
        known = has_target(self.targets)
        return np.flatnonzero(known) if self.order is None else self.order[known[self.order]]

    def given(self, part: Part | Literal["targets"]) -> Data:
        whole, order = getattr(self, part), self.shown()
        return whole if order is None or whole is None else take_rows(whole, order)

    def has_weight(self) -> bool:
        if self.weights is None:
            return not self.has_missing or len(self.given("targets")) > 0
        return bool(self.given("weights").sum())

    def class_totals(self, n_classes: int) -> Array:
        return np.bincount(self.targets.ravel(), self.weights, n_classes)

    def weigh_classes(self, factors: Array) -> None:
        self.weights = factors[self.targets.ravel()] * (1 if self.weights is None else self.weights)

    def split(
        self, fraction: float, random: np.random.RandomState, strata: Array | None
    ) -> tuple[Self, Self]:
        """Pick the same rows as scikit-learn's MLP would, for the losses that it has."""
        codes = None
        if strata is not None:
            codes = self.targets[:, 0]
            if (rare := strata[np.flatnonzero(np.bincount(codes) == 1)]).size:
                raise ValueError(
                    f"Early stopping needs two rows of each class, but {rare} has one."
                )
        elif self.splits_by_rank:
            count = max(1, min(RANK_STRATA, int(min(fraction, 1 - fraction) * len(self)) - 1))
            codes = ranks_of(self.targets[:, 0]) * count // len(self)
        kept, held = train_test_split(
            np.arange(len(self)), test_size=fraction, random_state=random, stratify=codes
        )
        if len(held) < 2:
            raise ValueError(
                f"Early stopping would hold out only {len(held)} row. Raise validation_fraction, "
                "or pass more rows."
            )
        return replace(self, order=kept), replace(self, order=held)

    def trainer(self, network: Network, settings: Settings) -> Trainer:
        return LocalTrainer(network, self, settings)

    def validator(self, network: Network, model: Model) -> Validator:
        return LocalValidator(model, network, self)


class LocalValidator:
    """Measures the model on a LocalDataset."""

    def __init__(self, model: Model, network: Network, data: LocalDataset) -> None:
        self.model, self.data, self.engine = model, data, data.bind(network, len(data), len(data))
        self.targets, self.weights = data.given("targets"), data.given("weights")
        self.shown = data.shown()
        if model.scoring not in (None, "loss"):
            if isinstance(model.scoring, str) and np.ma.is_masked(data.given("y")):
                raise ValueError(
                    f"scoring={model.scoring!r} cannot judge rows that have only some of their "
                    "targets. Use None, 'loss', or a callable that takes a masked y."
                )
            self.scorer = check_scoring(model, model.scoring)
            self.X, self.y = data.given("X"), data.given("y")

    def loss(self) -> float:
        with self.engine:
            return self.engine.loss(self.data.order)

    def score(self, loss: float) -> float:
        model, data = self.model, self.data
        if model._is_scored_by_loss():
            return -loss
        if model.scoring is None:
            return model._default_score(data.rows, self.shown, self.targets, self.weights)
        weights = {} if self.weights is None else {"sample_weight": self.weights}
        return float(self.scorer(model, self.X, self.y, **weights))


def read_pair(model: Model, given: Given, *, reset: bool = False) -> tuple[Data, Array]:
    """Return X as the engine reads it, and y as an array."""
    matrix, y = (
        model._matrix(given[0], reset=reset),
        as_targets(given[1], keep_mask=model._allows_missing_targets),
    )
    if len(y) != matrix.shape[0]:
        raise ValueError(f"X has {matrix.shape[0]} rows, but y has {len(y)}.")
    return matrix, y
