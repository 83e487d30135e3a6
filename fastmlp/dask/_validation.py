"""Measures a model on validation rows that are spread over the cluster."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import is_classifier

from fastmlp._estimators.datasets import LocalDataset
from fastmlp._estimators.model import Model
from fastmlp._network import inference
from fastmlp._training.roles import Validator
from fastmlp._typing import Array
from fastmlp.dask._cluster import Cluster
from fastmlp.dask._pieces import for_engine, join, take, total_weight


class ClusterValidator:
    """Means and the sums behind R² add up over partitions, but a scorer needs all rows at once."""

    def __init__(
        self, cluster: Cluster, model: Model, snapshot: Callable[[], Model], sources: list[Any]
    ) -> None:
        self.cluster, self.model, self.snapshot = cluster, model, snapshot
        self.pieces = cluster.map(take, sources)
        if model.scoring not in (None, "loss"):
            self.pieces = [cluster.submit(join, *self.pieces)]

    def measure(self, function: Callable[..., Any]) -> list[Any]:
        """Return the function's result for each piece that has weight."""
        futures = self.cluster.map(function, self.pieces, model=self.shared)
        return [result for result in self.cluster.results(futures) if result is not None]

    def mean(self, function: Callable[..., Any]) -> float:
        weights, values = zip(*self.measure(function), strict=True)
        return float(np.average(values, weights=weights))

    def loss(self) -> float:
        self.shared = self.cluster.send(self.snapshot())  # score() is of the same weights
        return self.mean(weighted_loss)

    def score(self, loss: float) -> float:
        if self.model._is_scored_by_loss():
            return -loss
        if self.model.scoring is not None or is_classifier(self.model):
            return self.mean(weighted_score)
        sums = np.stack(self.measure(r2_sums), axis=1)  # (4, pieces, outputs)
        weights, means, spreads, errors = sums[:, :, sums[0].sum(axis=0) != 0]
        mean = (weights * means).sum(axis=0) / weights.sum(axis=0)
        spread = (spreads + weights * (means - mean) ** 2).sum(axis=0)
        error = errors.sum(axis=0)
        return float(1 - np.divide(error, spread, out=np.sign(error), where=spread != 0).mean())


def local_validator(piece: LocalDataset, model: Model) -> Validator:
    data = for_engine(piece)
    if model.scoring not in (None, "loss") and hasattr(model, "feature_names_in_"):
        data = replace(data, X=pd.DataFrame(data.X, columns=model.feature_names_in_, copy=False))
    return data.validator(model._network(), model)


def weighted_loss(piece: LocalDataset, model: Model) -> tuple[float, float] | None:
    weight = total_weight(piece)
    return (weight, local_validator(piece, model).loss()) if weight else None


def weighted_score(piece: LocalDataset, model: Model) -> tuple[float, float] | None:
    weight = total_weight(piece)
    return (weight, local_validator(piece, model).score(np.nan)) if weight else None


def r2_sums(piece: LocalDataset, model: Model) -> Array:
    """Return each output's weight, mean, and sums of squares about the mean and the prediction."""
    known = ~np.isnan(piece.targets)
    weights = known * (1.0 if piece.weights is None else piece.weights[:, None])
    y, totals = np.where(known, piece.targets, 0).astype(np.float64), weights.sum(axis=0)
    mean = np.divide((weights * y).sum(axis=0), totals, np.zeros_like(totals), where=totals != 0)
    rows = for_engine(piece).rows
    predicted = inference.outputs(model._layers(), rows, model.n_threads, model.out_activation_)
    squares = ((weights * (y - centre) ** 2).sum(axis=0) for centre in (mean, predicted))
    return np.array([totals, mean, *squares])
