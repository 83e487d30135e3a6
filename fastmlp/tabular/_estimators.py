"""scikit-learn's contract for the tabular ensembles."""

from abc import ABC, abstractmethod
from dataclasses import replace
from numbers import Integral
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, is_classifier
from sklearn.callback import CallbackContext, CallbackSupportMixin, with_callbacks
from sklearn.preprocessing import StandardScaler
from sklearn.utils import (
    Tags,
    check_consistent_length,
    check_random_state,
    check_scalar,
    column_or_1d,
    gen_batches,
)
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.validation import check_is_fitted, validate_data

from fastmlp._estimators.classifier import MLPClassifier
from fastmlp._estimators.labels import encode, find_classes
from fastmlp._estimators.regressor import MLPRegressor
from fastmlp._network.arrays import as_finite, as_weights
from fastmlp.tabular._columns import TableReader, column_names, split_columns
from fastmlp.tabular._encoding import BATCH_ROWS, Floats, TableEncoder
from fastmlp.tabular._ensemble import (
    Member,
    best_blend,
    negative_squared_error,
    network_settings,
    validation_masks,
)

_SEED_LIMIT = 2**31 - 1


def _check_weights(sample_weight: ArrayLike | None, n_rows: int) -> Floats:
    weights = as_weights(sample_weight, n_rows)
    if weights is None:
        return np.ones(n_rows)
    if weights.min() < 0:
        raise ValueError(f"sample_weight must not be negative; it holds {weights.min()}.")
    if not weights.any():
        raise ValueError("Every sample_weight is zero, so there is nothing to learn from.")
    return weights


class _TabularEnsemble(CallbackSupportMixin, BaseEstimator, ABC):  # type: ignore[misc]
    """What the classifier and the regressor share: all but the targets."""

    def __init__(
        self,
        n_splits: int = 5,
        *,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        self.n_splits = n_splits
        self.random_state = random_state
        self.n_threads = n_threads
        self.verbose = verbose

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    @abstractmethod
    def _read_targets(
        self, y: NDArray[Any], weights: Floats
    ) -> tuple[NDArray[Any], Floats, dict[str, Any]]:
        """Return the targets as numbers, the rows' final weights, and fitted attributes."""

    @with_callbacks  # type: ignore[untyped-decorator]
    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the encoders and the networks of each split.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Raw rows, with numbers, booleans, strings, categoricals, dates and missing values.

        y : array-like of shape (n_samples,)
            The targets.

        sample_weight : array-like of shape (n_samples,), default=None
            Each row's weight in training and validation. Rows of weight zero are left out.

        Returns
        -------
        self : object
            The fitted estimator.
        """
        check_scalar(self.n_splits, "n_splits", Integral, min_val=1)
        rng = check_random_state(self.random_state)
        columns = split_columns(X)
        targets = column_or_1d(y, warn=True)
        check_consistent_length(columns[0].values, targets)
        weights = _check_weights(sample_weight, len(targets))
        targets, weights, fitted = self._read_targets(targets, weights)

        if not (kept := weights > 0).all():
            columns = [replace(column, values=column.values[kept]) for column in columns]
        reader = TableReader(columns)
        table, targets, weights = reader.read(columns), targets[kept], weights[kept]
        weights /= weights.mean()
        strata = targets if is_classifier(self) else np.zeros(len(targets), dtype=np.intp)
        names = column_names(X)
        fitted |= {"_reader": reader, "_names": names, "column_kinds_": reader.kinds}
        fitted["n_features_in_"] = len(columns)
        if names is not None and all(isinstance(name, str) for name in names):
            fitted["feature_names_in_"] = np.array(names, dtype=object)

        context = self._init_callback_context(max_subtasks=self.n_splits)
        context.call_on_fit_task_begin(estimator=self, X=X, y=y)
        members: list[Member] = []
        error_products = np.zeros((2, 2))
        for index, held in zip(range(self.n_splits), validation_masks(strata, rng), strict=False):
            split_context = context.subcontext(task_name="split", max_subtasks=2)
            split_context.call_on_fit_task_begin(estimator=self, X=X, y=y)
            encoder = TableEncoder(
                reader.is_category, is_classifier(self), rng.randint(_SEED_LIMIT)
            )
            member, products = self._fit_member(
                encoder, table, targets, weights, held, split_context
            )
            members = [*members, member]
            error_products += products
            fitted |= {
                "_members": members,
                "networks_": [network for member in members for network in member.networks],
                "blend_": best_blend(error_products),
            }
            if self.verbose:
                print(f"Split {index + 1} of {self.n_splits}: blend {fitted['blend_'].round(2)}")
            if split_context.call_on_fit_task_end(
                estimator=self, X=X, y=y, reconstruction_attributes=fitted
            ):
                break
        self.__dict__.pop("feature_names_in_", None)
        self.__dict__.update(fitted)
        context.call_on_fit_task_end(estimator=self, X=X, y=y, reconstruction_attributes=fitted)
        return self

    def _fit_member(
        self,
        encoder: TableEncoder,
        table: Floats,
        y: NDArray[Any],
        weights: Floats,
        held: NDArray[np.bool_],
        context: CallbackContext,
    ) -> tuple[Member, Floats]:
        """Train on all rows but `held`, which only pick the best epochs and measure errors."""
        train = ~held
        member = Member(encoder, [], None)
        if not is_classifier(self):
            member.target_scaler = StandardScaler().set_output(transform="default")
            member.target_scaler.fit(y[train, None], sample_weight=weights[train])
            y = member.target_scaler.transform(y[:, None])[:, 0]
        inputs = encoder.fit_transform(table[train], y[train])
        if not held.any():  # one row per class: the training rows have to pick the epoch
            held = train
        held_inputs = encoder.transform(table[held])

        network_class = MLPClassifier if is_classifier(self) else MLPRegressor
        for settings, view, held_view in zip(
            network_settings(len(inputs)),
            member.views(inputs),
            member.views(held_inputs),
            strict=True,
        ):
            network = network_class(
                **settings,
                early_stopping=True,
                scoring=negative_squared_error,
                random_state=encoder.seed + len(member.networks),
                n_threads=self.n_threads,
            )
            network_context = context.subcontext(task_name="network")
            with network_context.propagate_callback_context(network):
                network_context.call_on_fit_task_begin(estimator=self)
                network.fit(
                    view,
                    y[train],
                    weights[train],
                    X_val=held_view,
                    y_val=y[held],
                    sample_weight_val=weights[held],
                )
                network_context.call_on_fit_task_end(estimator=self)
            member.networks.append(network)
        return member, member.error_products(held_inputs, y[held], weights[held])

    def _blended_outputs(self, X: Any) -> Floats:
        """The ensemble's outputs, (n_rows, n_outputs)."""
        check_is_fitted(self)
        columns = split_columns(X, self._names)
        if self._names is None or column_names(X) is None:
            validate_data(self, X, skip_check_array=True, reset=False)
        table = self._reader.read(columns)
        chunks = []
        for rows in gen_batches(len(table), BATCH_ROWS):
            total = sum(member.predict(table[rows]) for member in self._members)
            chunks.append(np.einsum("a,aro->ro", self.blend_ / len(self._members), total))
        return np.concatenate(chunks)


class TabularClassifier(ClassifierMixin, _TabularEnsemble):  # type: ignore[misc]
    """An ensemble of MLP classifiers that takes a raw table and needs no settings.

    Each validation split fits its own encoders and two networks, kept at their best epochs.
    Their probabilities are averaged, with more weight on the encoding that validated better.

    Parameters
    ----------
    n_splits : int, default=5
        How many validation splits to train on, with two networks each. Time grows in
        proportion. Five make one cross-validation, and more repeat it with new folds.

    class_weight : dict, "balanced" or None, default=None
        A weight for each class label, multiplied into `sample_weight`. "balanced" gives
        every class the same total weight.

    random_state : int, RandomState instance or None, default=None
        Seeds the folds, the encoders and the networks.

    n_threads : int or None, default=None
        Threads for each network, as in :class:`fastmlp.MLPClassifier`.

    verbose : bool, default=False
        Whether to print a line per split. `set_callbacks` takes a progress bar too.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The sorted class labels.

    column_kinds_ : dict
        How each column was read: "number", "date", "category" or "empty". The keys are
        column names, or positions for an array.

    blend_ : ndarray of shape (2,)
        The weights of the networks on scaled numbers and on piecewise-linear numbers.

    networks_ : list of MLPClassifier
        The fitted networks, two per split. They take encoded rows, not raw ones.

    n_features_in_ : int
        The number of columns seen in `fit`.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`, if they were all strings.

    Examples
    --------
    >>> from fastmlp import TabularClassifier
    >>> X = [[1.5, "red"], [None, "red"], [900.0, "blue"], [700.0, None]] * 10
    >>> y = ["small", "small", "large", "large"] * 10
    >>> TabularClassifier(random_state=0).fit(X, y).predict([[800.0, "blue"]]).tolist()
    ['large']
    """

    def __init__(
        self,
        n_splits: int = 5,
        *,
        class_weight: dict[Any, float] | str | None = None,
        random_state: int | np.random.RandomState | None = None,
        n_threads: int | None = None,
        verbose: bool = False,
    ) -> None:
        super().__init__(n_splits, random_state=random_state, n_threads=n_threads, verbose=verbose)
        self.class_weight = class_weight

    def _read_targets(
        self, y: NDArray[Any], weights: Floats
    ) -> tuple[NDArray[Any], Floats, dict[str, Any]]:
        classes = find_classes(y)
        codes = encode(y, classes)
        with np.errstate(divide="ignore"):  # "balanced", for a class whose rows all weigh zero
            by_class = compute_class_weight(
                self.class_weight, classes=classes, y=y, sample_weight=weights
            )
        weights = weights * np.where(weights > 0, by_class[codes], 0)
        if not (np.isfinite(weights) & (weights >= 0)).all():
            raise ValueError(f"class_weight must be finite and not negative: {self.class_weight}.")
        if len(np.unique(codes[weights > 0])) < 2:
            raise ValueError("y has only one class of positive weight, or none; two are needed.")
        return codes, weights, {"classes_": classes}

    def predict_proba(self, X: Any) -> Floats:
        """Predict the probability of each class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Raw rows. A DataFrame's columns are matched by name, and extra ones ignored.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of `classes_`.
        """
        outputs = self._blended_outputs(X)
        probabilities = np.zeros((len(outputs), len(self.classes_)))
        # The networks never saw a class of weight zero.
        probabilities[:, self.networks_[0].classes_] = outputs / outputs.sum(axis=1, keepdims=True)
        return probabilities

    def predict(self, X: Any) -> NDArray[Any]:
        """Predict the most probable class.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Raw rows. A DataFrame's columns are matched by name, and extra ones ignored.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        best = self.predict_proba(X).argmax(axis=1)
        labels: NDArray[Any] = self.classes_[best]
        return labels


class TabularRegressor(RegressorMixin, _TabularEnsemble):  # type: ignore[misc]
    """An ensemble of MLP regressors that takes a raw table and needs no settings.

    Each validation split fits its own encoders and two networks, kept at their best epochs.
    Their predictions are averaged, with more weight on the encoding that validated better.
    The target is standardised for training and restored in predictions.

    Parameters
    ----------
    n_splits : int, default=5
        How many validation splits to train on, with two networks each. Time grows in
        proportion. Five make one cross-validation, and more repeat it with new folds.

    random_state : int, RandomState instance or None, default=None
        Seeds the folds, the encoders and the networks.

    n_threads : int or None, default=None
        Threads for each network, as in :class:`fastmlp.MLPRegressor`.

    verbose : bool, default=False
        Whether to print a line per split. `set_callbacks` takes a progress bar too.

    Attributes
    ----------
    column_kinds_ : dict
        How each column was read: "number", "date", "category" or "empty". The keys are
        column names, or positions for an array.

    blend_ : ndarray of shape (2,)
        The weights of the networks on scaled numbers and on piecewise-linear numbers.

    networks_ : list of MLPRegressor
        The fitted networks, two per split. They take encoded rows, not raw ones.

    n_features_in_ : int
        The number of columns seen in `fit`.

    feature_names_in_ : ndarray of shape (n_features_in_,)
        The column names seen in `fit`, if they were all strings.

    Examples
    --------
    >>> from fastmlp import TabularRegressor
    >>> X = [[30, "flat"], [None, "flat"], [120, "house"], [150, "house"]] * 10
    >>> y = [100_000, 150_000, 400_000, 500_000] * 10
    >>> TabularRegressor(random_state=0).fit(X, y).predict([[120, "house"]]).round(-5)
    array([400000.])
    """

    def _read_targets(
        self, y: NDArray[Any], weights: Floats
    ) -> tuple[NDArray[Any], Floats, dict[str, Any]]:
        return as_finite(y, np.float64, "y"), weights, {}

    def predict(self, X: Any) -> Floats:
        """Predict the target.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            Raw rows. A DataFrame's columns are matched by name, and extra ones ignored.

        Returns
        -------
        predictions : ndarray of shape (n_samples,)
            In the units of the `y` given to `fit`.
        """
        return self._blended_outputs(X)[:, 0]
