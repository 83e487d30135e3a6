"""Checked data for one call, and the part of it that early stopping holds out."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from sklearn.metrics import check_scoring
from sklearn.model_selection import train_test_split
from sklearn.utils import _safe_indexing

from fastmlp._engine.rows import Rows
from fastmlp._engine.training import Trainer
from fastmlp._network import KINDS, Network
from fastmlp._typing import Array, Data

if TYPE_CHECKING:
    from fastmlp._base import BaseMLP


@dataclass(slots=True)
class Dataset:
    """The rows in `order` (None: all) of the caller's data, which is not copied for that."""

    X: Data  # as scorers and callbacks should see it: with its feature names, if any
    y: Array
    rows: Rows
    targets: Array  # (rows,) class codes for softmax, else (rows, outputs)
    weights: Array | None
    order: Array | None = None

    def __len__(self) -> int:
        return len(self.targets if self.order is None else self.order)

    def select(self, array: Data) -> Data:
        """Return this dataset's rows of an array that has one for each row of X."""
        return array if self.order is None or array is None else _safe_indexing(array, self.order)

    def require_weight(self, role: str) -> None:
        """Refuse rows that would count for nothing."""
        if self.weights is not None and not self.select(self.weights).sum():
            raise ValueError(f"The sample weights of the {role} rows sum to zero.")

    def split(
        self, fraction: float, random: np.random.RandomState, strata: Array | None
    ) -> tuple["Dataset", "Dataset"]:
        """Return training and validation rows, the same that scikit-learn's MLP would pick."""
        kept, held = train_test_split(
            np.arange(len(self)), test_size=fraction, random_state=random, stratify=strata
        )
        if len(held) < 2:
            raise ValueError(
                f"Early stopping would hold out only {len(held)} row. Raise validation_fraction, "
                "or pass more rows."
            )
        return replace(self, order=kept), replace(self, order=held)

    def trainer(self, network: Network, batch_size: int, epochs: int) -> Trainer:
        """Bind the network to this data."""
        # scikit-learn reports the squared error's mean over outputs, but descends on its sum.
        scale = 1 / self.targets.shape[1] if network.loss == "squared_error" else 1
        return Trainer(
            network._layers(writable=True), KINDS, self.rows, self.targets, self.weights, network,
            batch_size, len(self) * epochs, network.n_threads, scale,
        )  # fmt: skip


class Holdout:
    """Measures the model on validation rows."""

    def __init__(self, model: "BaseMLP", network: Network, data: Dataset) -> None:
        self.model, self.network, self.data = model, network, data
        self.trainer = data.trainer(network, len(data), 1)
        self.targets, self.weights = data.select(data.targets), data.select(data.weights)
        data.require_weight("validation")
        if model.scoring not in (None, "loss"):
            self.scorer = check_scoring(model, model.scoring)
            self.X, self.y = data.select(data.X), data.select(data.y)

    def loss(self) -> float:
        """Return the mean loss, without penalties."""
        with self.trainer:
            return self.trainer.loss(self.data.order)

    def score(self, loss: float) -> float:
        """Return the model's `scoring`, where higher is better."""
        if self.model.scoring is None:
            return self.model._default_score(self)
        if self.model.scoring == "loss":
            return -loss
        weights = {} if self.weights is None else {"sample_weight": self.weights}
        return float(self.scorer(self.model, self.X, self.y, **weights))
