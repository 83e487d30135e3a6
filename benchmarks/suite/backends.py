"""The three backends that asv tracks, behind one set of method names."""

from typing import Any, Self

import numpy as np
from sklearn import neural_network

import fastmlp
from fastmlp import reference

from .workloads import Workload

BACKENDS = ["fastmlp", "reference", "scikit-learn"]


class _ReferenceModel:
    """`fastmlp.reference` behind the estimators' method names."""

    def __init__(self, workload: Workload) -> None:
        self.workload = workload
        self.settings = workload.settings

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        settings, regression = self.settings, self.workload.is_regression
        random_state = np.random.RandomState(settings["random_state"])
        self.network = reference.Network(
            *self.workload.initial_weights(random_state),
            activation=settings["activation"],
            loss="squared_error" if regression else "softmax_cross_entropy",
            alpha=settings["alpha"],
        )
        rate = settings["learning_rate_init"]
        if settings["solver"] == "adam":
            self.optimizer = reference.Adam(learning_rate=rate)
        else:
            self.optimizer = reference.SGD(rate, momentum=settings["momentum"], nesterov=True)
        for order in self.workload.epoch_orders(random_state, len(y)):
            self.partial_fit(X, y[:, None].astype(X.dtype) if regression else y, order)
        return self

    def partial_fit(self, X: np.ndarray, y: np.ndarray, order: np.ndarray | None = None) -> None:
        batch_size = self.settings["batch_size"]
        self.network.train_epoch(X, y, self.optimizer, batch_size=batch_size, order=order)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.network.predict(X).argmax(axis=1)


def make_model(workload: Workload, backend: str) -> Any:
    """Return an unfitted model, or make asv skip a workload that the backend cannot run."""
    if backend != "reference":
        return workload.estimator(fastmlp if backend == "fastmlp" else neural_network)
    if not workload.is_dense_minibatch:
        raise NotImplementedError("the reference loop trains on dense mini-batches")
    return _ReferenceModel(workload)
