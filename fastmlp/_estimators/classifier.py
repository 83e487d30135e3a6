"""The classifier: labels in, classes and probabilities out."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import log_expit, log_softmax
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from fastmlp._estimators import docs
from fastmlp._estimators.base import BaseMLP, can_partial_fit, one_column
from fastmlp._estimators.features import read_features
from fastmlp._estimators.labels import as_indicators, as_targets, encode, find_classes
from fastmlp._estimators.parameters import settings_method
from fastmlp._network import Rows, inference
from fastmlp._network.arrays import as_present, as_weights
from fastmlp._storage.stored import public
from fastmlp._typing import Array, Data


@public
@dataclass(eq=False, repr=False)
class MLPClassifier(ClassifierMixin, BaseMLP):  # type: ignore[misc]
    """A multi-layer perceptron for binary, multiclass and multilabel targets.

    It replaces ``sklearn.neural_network.MLPClassifier``, and gives the same model for the same
    seed.

    Parameters
    ----------
    {parameters}
    class_weight : dict or "balanced", optional
        Multiplies each row's weight by its class's. "balanced" gives all classes the same total.
    label_smoothing : float, default=0.0
        The share of each target that is spread evenly over the classes.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted labels, or the column numbers of a multilabel y.
    multilabel_ : bool
        Whether y had a column for each label.
    {attributes}

    Examples
    --------
    >>> from sklearn.datasets import load_digits
    >>> X, y = load_digits(return_X_y=True)
    >>> model = MLPClassifier(random_state=0).fit(X[:1500] / 16, y[:1500])
    >>> model.score(X[1500:] / 16, y[1500:]) > 0.9
    True
    """

    hidden_layer_sizes: int | Sequence[int] = (100,)
    activation: str = "relu"
    _: KW_ONLY
    class_weight: Mapping[Any, float] | str | None = None
    label_smoothing: float = 0.0

    @available_if(can_partial_fit)  # type: ignore[untyped-decorator]
    def partial_fit(
        self,
        X: Data,
        y: Data,
        sample_weight: ArrayLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Self:
        """Train for one epoch on these rows, carrying on from earlier calls.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their labels, which may cover only some of the classes.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.
        classes : array-like of shape (n_classes,), optional
            Every label that will ever occur. The first call needs it.

        Returns
        -------
        self
        """
        known = self.__dict__.get("classes_")
        if known is None and classes is None:
            raise ValueError("The first call of partial_fit needs `classes`, all possible labels.")
        if not (
            known is None
            or classes is None
            or np.array_equal(classes, known)
            or np.array_equal(find_classes(np.asarray(classes)), known)
        ):
            raise ValueError(f"classes={classes} differs from the model's classes, {known}.")
        if isinstance(self.class_weight, str):
            raise ValueError(
                "partial_fit cannot balance classes from one batch. Pass class_weight as a dict, "
                "for example from sklearn.utils.class_weight.compute_class_weight."
            )
        return self._partial_fit(X, y, sample_weight, known if classes is None else classes)

    def predict(self, X: Data) -> Array:
        """Predict each row's most probable class.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_labels)
            Labels, or 0 and 1 for a multilabel model.
        """
        layers, X = self._layers(), read_features(self, X, by_column=True)
        usual = "logistic" if self.n_outputs_ == 1 else "softmax"
        if self.out_activation_ == usual and not self._is_multilabel():
            return inference.labels(layers, X, self.n_threads, self.classes_)
        if self._is_decided_by_logits():
            return (inference.values(layers, X, self.n_threads) > 0).astype(int)
        outputs = inference.outputs(layers, X, self.n_threads, self.out_activation_)
        if self._is_multilabel():
            return (outputs > 0.5).astype(int)
        codes = outputs.argmax(axis=1) if self.n_outputs_ > 1 else outputs[:, 0] > 0.5
        return np.take(self.classes_, codes.astype(np.intp), mode="clip")

    def predict_proba(self, X: Data) -> Array:
        """Predict the probability of each class, or of each label of a multilabel model.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        layers, X = self._layers(), read_features(self, X, by_column=True)
        if self.n_outputs_ > 1:
            return inference.outputs(layers, X, self.n_threads, self.out_activation_)
        if not self._is_decided_by_logits():
            second = inference.outputs(layers, X, self.n_threads, self.out_activation_)
            return np.hstack([1 - second, second])
        probabilities = inference.probabilities(layers, X, self.n_threads, "logistic")
        return np.ones_like(probabilities[:, :1]) if len(self.classes_) == 1 else probabilities

    def predict_log_proba(self, X: Data) -> Array:
        """Compute ``log(predict_proba(X))``, which stays finite where a probability underflows.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Columns follow ``classes_``.
        """
        probabilities = self.predict_proba(X)
        if not self._is_decided_by_logits():
            return np.asarray(np.log(probabilities))
        underflows = probabilities < np.finfo(probabilities.dtype).tiny
        logs: Array = np.log(probabilities, out=probabilities, where=~underflows)
        if underflows.any():
            z = self._logits(X)
            if self.out_activation_ == "softmax":
                exact = log_softmax(z, axis=1)
            else:
                exact = log_expit(z if self._is_multilabel() else np.hstack([-z, z]))
            np.copyto(logs, exact, where=underflows)
        return logs

    def score(self, X: Data, y: Data, sample_weight: ArrayLike | None = None) -> float:
        """Compute the accuracy. A multilabel row counts only if all its labels are right.

        Parameters
        ----------
        X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,) or (n_samples, n_labels)
            Their labels.
        sample_weight : array-like of shape (n_samples,), optional
            How much each row counts.

        Returns
        -------
        float
        """
        self._check_outputs()
        labels = as_targets(y, warn=False)
        weights = as_weights(sample_weight, len(labels))
        is_plain = type(self).predict is MLPClassifier.predict and self._is_decided_by_logits()
        if is_plain and (weights is None or weights.sum()):
            try:
                targets = self._encode(labels)
            except (TypeError, ValueError):  # labels that the model has not seen, for one
                pass
            else:
                if (rows := Rows(read_features(self, X, by_column=True))).shape[0] == len(labels):
                    return self._default_score(rows, None, targets, weights)
        if labels.ndim == 1:
            find_classes(labels)  # refuses missing labels, which would count as mistakes
        return float(accuracy_score(labels, self.predict(X), sample_weight=weights))

    def _logits(self, X: Data) -> Array:
        return inference.values(
            self._layers(), read_features(self, X, by_column=True), self.n_threads
        )

    def _is_multilabel(self) -> bool:
        state = self.__dict__
        if "multilabel_" in state:
            return self.multilabel_
        # The model was assembled by hand, perhaps with the binarizer that scikit-learn's needs.
        self._refuse_incomplete("classes_")
        if kind := getattr(state.get("_label_binarizer"), "y_type_", ""):
            return kind.startswith("multilabel")
        are_columns = np.array_equal(self.classes_, range(self.n_outputs_))
        return self.out_activation_ == "logistic" and self.n_outputs_ > 1 and are_columns

    def _trainable_output(self) -> str:
        return "logistic" if self._is_multilabel() or self.n_outputs_ == 1 else "softmax"

    def _is_decided_by_logits(self) -> bool:
        """Say whether out_activation_ is the usual one, and not one that was set by hand."""
        return self.out_activation_ == self._trainable_output()

    def _learn_targets(self, y: Array, classes: ArrayLike | None) -> None:
        if classes is not None:
            self.classes_ = find_classes(as_present(classes, "classes").ravel())
        else:
            self.classes_ = find_classes(y) if y.ndim == 1 else np.arange(y.shape[1])
        if y.ndim == 2 and len(self.classes_) != y.shape[1]:
            self.classes_ = np.arange(y.shape[1])
        self.multilabel_ = y.ndim == 2
        self.n_outputs_ = len(self.classes_) if self.multilabel_ or len(self.classes_) > 2 else 1
        self.out_activation_ = self._trainable_output()

    def _continue_targets(self, y: Array, classes: ArrayLike | None, *, incremental: bool) -> None:
        state = self.__dict__
        if "multilabel_" not in state:  # assembled by hand: what the user has set stays
            given = {name: state[name] for name in state.keys() & {"classes_", "out_activation_"}}
            self._learn_targets(y, given.get("classes_", classes))
            state.update(given)
            if len(self.classes_) == len(self.intercepts_[-1]):  # two classes may have two units
                self.n_outputs_ = len(self.classes_)
                self.out_activation_ = given.get("out_activation_", self._trainable_output())
        if type(self.classes_) is not np.ndarray:
            self.classes_ = np.asarray(self.classes_)
        if not incremental and y.ndim == 1 and not np.array_equal(find_classes(y), self.classes_):
            raise ValueError(
                f"A warm fit needs the model's classes, {self.classes_}, but y has "
                f"{find_classes(y)}. Use partial_fit for a batch with only some of them."
            )

    def _encode(self, y: Array) -> Array:
        expected = (self.n_outputs_,) if self._is_multilabel() else ()
        if y.shape[1:] != expected:
            raise ValueError(f"y has shape {y.shape}, but the model needs {(len(y), *expected)}.")
        if expected:
            if self.class_weight is not None:
                raise ValueError("class_weight has no meaning for a multilabel y.")
            return as_indicators(y)
        codes = encode(y, self.classes_)
        return codes if self.n_outputs_ > 1 else codes[:, None]

    def _default_score(
        self, rows: Rows, order: Array | None, targets: Array, weights: Array | None
    ) -> float:
        if self._is_multilabel():
            predicted = inference.values(self._layers(), rows, self.n_threads, order=order) > 0
            hits = (predicted == targets).all(axis=1)
        else:
            codes = inference.labels(self._layers(), rows, self.n_threads, order=order)
            hits = np.minimum(codes, len(self.classes_) - 1) == targets.ravel()
        return float(np.average(hits, weights=weights))

    def _output_gradient(self, outputs: Array, output: int | None) -> Array:
        columns = len(self.classes_)
        if self.out_activation_ == "softmax":
            if output is None:
                chosen = np.arange(columns) == outputs.argmax(axis=1, keepdims=True)
            else:
                chosen = one_column(outputs, output, columns)
            return np.asarray((outputs * chosen).sum(axis=1, keepdims=True) * (chosen - outputs))
        if self._is_multilabel():
            signs = one_column(outputs, output, columns)
        else:  # the two columns move against each other, and a single one not at all
            chosen = one_column(outputs, -1 if output is None else output, columns)
            signs = chosen[-1] - chosen[0]
        return np.asarray(outputs * (1 - outputs) * signs)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


MLPClassifier._settings = settings_method(MLPClassifier)
docs.complete(MLPClassifier)
