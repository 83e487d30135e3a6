"""The tabular classifier."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.utils import column_or_1d

from fastmlp._estimators.labels import as_targets, class_factors, encode, find_classes
from fastmlp._estimators.parameters import RULES
from fastmlp._storage.stored import public
from fastmlp._typing import Array, Seed
from fastmlp.tabular._base import TabularEnsemble, Targets, row_weights
from fastmlp.tabular._goals import Classes
from fastmlp.tabular._model import Ensemble, in_blocks


class Labels(Targets):
    """The networks learn only the classes that have weight, numbered from 0."""

    def __init__(self, class_weight: Mapping[Any, float] | str | None) -> None:
        RULES["class_weight"].check("class_weight", class_weight)
        self.class_weight = class_weight

    def learn(self, y: Any, sample_weight: ArrayLike | None) -> tuple[Array, Array]:
        labels = column_or_1d(as_targets(y))
        self.classes = find_classes(labels)
        totals = np.bincount(encode(labels, self.classes), row_weights(sample_weight, len(labels)))
        self.factors = (totals > 0).astype(float)
        if self.class_weight is not None:
            self.factors *= class_factors(self.class_weight, self.classes, totals)
        self.positions = np.flatnonzero(self.factors)
        if len(self.positions) < 2:
            raise ValueError("y has only one class of positive weight, or none; two are needed.")
        self.goal = Classes(len(self.positions))
        return self.read(labels, sample_weight)

    def read(self, y: Any, sample_weight: ArrayLike | None) -> tuple[Array, Array]:
        codes = encode(column_or_1d(as_targets(y)), self.classes)
        weights = row_weights(sample_weight, len(codes)) * self.factors[codes]
        return self.positions.searchsorted(codes), weights

    def complete(self, ensemble: Ensemble) -> dict[str, Any]:
        ensemble.class_positions = self.positions
        return {"classes_": self.classes}


@public
class TabularClassifier(ClassifierMixin, TabularEnsemble):  # type: ignore[misc]
    """An ensemble of MLP classifiers that takes a raw table and needs no settings.

    Each validation split fits its own encoders and two networks, kept at their best epochs.
    Their probabilities are averaged, with more weight on the encoding that validated better.

    Parameters
    ----------
    n_splits : int, default=5
        How many validation splits to train on, with two networks each. Time grows in
        proportion. Five make one cross-validation, and more repeat it with new folds.
    class_weight : dict, "balanced" or None, default=None
        A weight for each class label, multiplied into ``sample_weight``. "balanced" gives
        every class the same total weight.
    column_kinds : dict, optional
        Overrules how the named columns are read: "number", "date", "category", "text" or
        "ignore". "date_dmy", "date_mdy" and "date_ymd" also give the order of day, month and
        year. The keys are column names, or positions for an array.
    random_state : int, RandomState instance or None, default=None
        Seeds the folds, the encoders and the networks.
    n_threads : int or None, default=None
        The most threads to use; by default, the cores this process may use. Splits train side by
        side. The result is the same for any number.
    verbose : bool, default=False
        Whether to print a line per split. ``set_callbacks`` takes a progress bar too.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.
    column_kinds_ : dict
        How each column was read: "number", "date", "category", "text", "ignore" or "empty".
    feature_importances_ : ndarray of shape (n_features_in_,)
        How much the validation loss rises when each column is shuffled, as shares of the total.
    blend_ : ndarray of shape (2,)
        The weights of the networks on scaled numbers and on piecewise-linear numbers.
    networks_ : list of MLPClassifier
        The fitted networks, two per split. They take encoded rows, not raw ones.
    n_features_in_ : int
        The number of columns seen in ``fit``.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in ``fit``, if they were all strings.

    Examples
    --------
    >>> X = [[1.5, "red"], [None, "red"], [900.0, "blue"], [700.0, None]] * 10
    >>> y = ["small", "small", "large", "large"] * 10
    >>> TabularClassifier(random_state=0).fit(X, y).predict([[800.0, "blue"]]).tolist()
    ['large']
    """

    classes_: Array

    def __init__(
        self,
        n_splits: int = 5,
        *,
        class_weight: Mapping[Any, float] | str | None = None,
        column_kinds: Mapping[Any, str] | None = None,
        random_state: Seed = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_splits, column_kinds, random_state, n_threads, verbose)
        self.class_weight = class_weight

    def _targets(self) -> Labels:
        return Labels(self.class_weight)

    def predict_proba(self, X: Any) -> Array:
        """Predict the probability of each class.

        Parameters
        ----------
        X : DataFrame, list of dicts or array-like of shape (n_samples, n_features)
            Raw rows. Named columns are matched by name, and extra ones ignored.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        table = self._read(X)
        learned = in_blocks(self._ensemble.probabilities, table, self.n_threads)
        if learned.shape[1] == len(self.classes_):
            return learned
        probabilities = np.zeros((len(table), len(self.classes_)))
        probabilities[:, self._ensemble.class_positions] = learned
        return probabilities

    def predict(self, X: Any) -> Array:
        """Predict the most probable class.

        Parameters
        ----------
        X : DataFrame, list of dicts or array-like of shape (n_samples, n_features)
            Raw rows. Named columns are matched by name, and extra ones ignored.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from ``classes_``.
        """
        best = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[best])
