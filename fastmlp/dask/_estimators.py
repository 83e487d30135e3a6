"""The estimators for Dask. They differ from the local ones only in where the rows are."""

import copy
import os
from dataclasses import KW_ONLY, dataclass
from typing import Any, ClassVar, Self

import dask
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin, is_classifier

from fastmlp._estimators.base import BaseMLP
from fastmlp._estimators.classifier import MLPClassifier
from fastmlp._estimators.datasets import Given
from fastmlp._estimators.fitting import Datasets, Fit
from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._network.rules import COUNT, ParameterError, either, one_of
from fastmlp._typing import Data, State
from fastmlp.dask._cluster import Cluster
from fastmlp.dask._dataset import ClusterDataset
from fastmlp.dask._prediction import predict
from fastmlp.dask._reading import (
    FEATURES,
    concatenate,
    examples_of,
    features_of,
    is_collection,
    partitions_of,
    read_table,
)

REPLICAS = either(one_of(None), COUNT)
DOCSTRING = """A :class:`fastmlp.{local}` that trains and predicts on a Dask cluster.

    It has the local estimator's parameters, attributes and methods, and the two parameters below.
    ``fit`` takes X as a Dask array or DataFrame; y and the weights may be in any partitions, or in
    memory. Given a collection, the methods that predict return a lazy Dask array.

    "lbfgs" gives the local model. With "sgd" and "adam", replicas train apart and are averaged
    several times an epoch, which gives another model of about the same accuracy. The same seed and
    partitions give the same model on any number of workers.

    Parameters
    ----------
    client : distributed.Client, optional
        By default, the current one. Pickles and files leave it out.
    n_replicas : int, optional
        How many workers "sgd" and "adam" can keep busy. More than the cluster has only cost
        epochs. By default 2, then 4 from 32,768 steps an epoch, doubling as the steps grow fourfold
        up to 64; but never more than the partitions.
    """


class OnDask(BaseMLP):
    """What both estimators for Dask share."""

    client: Any
    n_replicas: int | None
    _local_class: ClassVar[Any]

    def to_local(self) -> Any:
        """Copy the model into the ordinary estimator, which needs no Dask and can train on.

        Returns
        -------
        MLPClassifier or MLPRegressor
        """
        local, (state, rest) = self._local_class(), self._local_state()
        local._restore(copy.deepcopy(state))
        vars(local).update(rest)
        return local

    def _local_state(self) -> tuple[State, dict[str, Any]]:
        state, rest = self._split_state()
        del state["parameters"]["client"], state["parameters"]["n_replicas"]
        return state, rest

    def _snapshot(self) -> Any:
        """Return a local estimator for tasks, without the optimiser or the callbacks."""
        local = self._local_class()
        local._restore(self._local_state()[0] | {"training": None})
        return local

    def _read(
        self, fit: Fit, given: Given, validation: Given | None, classes: ArrayLike | None = None
    ) -> Datasets:
        REPLICAS.check("n_replicas", self.n_replicas)
        if self.n_replicas is not None and self.solver == "lbfgs":
            raise ParameterError("n_replicas needs solver='adam' or 'sgd', not 'lbfgs'.")
        with Cluster(self.client) as cluster:
            table = read_table(cluster, self._snapshot(), given, reset=fit.fresh)
            dtype, features = features_of(table.X)
            for name in FEATURES:
                self.__dict__.pop(name, None)
            self.__dict__.update(features)
            self._adapt(fit, dtype, examples_of(table.y), classes)
            data = ClusterDataset.of(cluster, self._snapshot, self.n_replicas, given[0], table)
            if not validation:
                return data, None
            table = read_table(cluster, self._snapshot(), validation, reset=False)
            return data, ClusterDataset.of(cluster, self._snapshot, None, validation[0], table)

    def _apply(self, method: str, X: Data, **arguments: Any) -> Data:
        """Run a method of the local estimator: lazily on a collection, and otherwise at once."""
        if is_collection(X):
            return predict(self._snapshot(), X, method, **arguments)
        return getattr(self._local_class, method)(self, X, **arguments)

    def predict(self, X: Data) -> Data:
        """As the local estimator's, but lazy if X is a Dask collection."""
        return self._apply("predict", X)

    def hidden_activations(self, X: Data, layer: int = -1) -> Data:
        """As the local estimator's, but lazy if X is a Dask collection."""
        return self._apply("hidden_activations", X, layer=layer)

    def input_gradient(self, X: Data, output: int | None = None) -> Data:
        """As the local estimator's, but lazy if X is a Dask collection."""
        return self._apply("input_gradient", X, output=output)

    def score(self, X: Data, y: Data, sample_weight: ArrayLike | None = None) -> float:
        """As the local estimator's. The predictions, y and the weights come to the client."""
        columns = [self.predict(X), y, sample_weight]
        runs = [partitions_of(values) if is_collection(values) else [] for values in columns]
        computed = dask.compute(*runs, optimize_graph=False, scheduler=self.client)
        predicted, y, sample_weight = (
            concatenate(list(map(np.asanyarray, parts))) if parts else values
            for values, parts in zip(columns, computed, strict=True)
        )
        local = self._snapshot()
        local.predict = lambda _: predicted  # these two methods read X only through predict
        score = ClassifierMixin.score if is_classifier(self) else MLPRegressor.score
        return float(score(local, None, y, sample_weight))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Save :meth:`to_local`'s estimator, so that the file opens without Dask."""
        self.to_local().save(path)

    def _capture(self, attributes: dict[str, Any]) -> State:
        attributes["client"] = None  # a connection cannot be stored
        return super()._capture(attributes)

    def __sklearn_clone__(self) -> Self:
        """Share the client, which cannot be copied."""
        detached = copy.copy(self)
        detached.client = None
        twin: Self = super(OnDask, detached).__sklearn_clone__()
        twin.client = self.client
        return twin


@dataclass(eq=False, repr=False)
class DaskMLPClassifier(OnDask, MLPClassifier):
    __doc__ = DOCSTRING.format(local="MLPClassifier")

    _: KW_ONLY
    client: Any = None
    n_replicas: int | None = None

    _local_class = MLPClassifier

    def predict_proba(self, X: Data) -> Data:
        """As the local estimator's, but lazy if X is a Dask collection."""
        return self._apply("predict_proba", X)

    def predict_log_proba(self, X: Data) -> Data:
        """As the local estimator's, but lazy if X is a Dask collection."""
        return self._apply("predict_log_proba", X)


@dataclass(eq=False, repr=False)
class DaskMLPRegressor(OnDask, MLPRegressor):
    __doc__ = DOCSTRING.format(local="MLPRegressor")

    _: KW_ONLY
    client: Any = None
    n_replicas: int | None = None

    _local_class = MLPRegressor


# Pickles refer to public names only.
DaskMLPClassifier.__module__ = DaskMLPRegressor.__module__ = "fastmlp.dask"
