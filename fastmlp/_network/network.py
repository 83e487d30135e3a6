"""The low-level interface: weights, a loss, and the engine's operations on them."""

import math
import operator
from collections.abc import Sequence
from itertools import chain
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from fastmlp._engine import inference
from fastmlp._engine.layers import Layers
from fastmlp._engine.rows import Rows
from fastmlp._engine.training import Trainer, apply_gradient, backpropagate
from fastmlp._network.arrays import (
    as_finite,
    as_masked,
    as_matrix,
    as_present,
    as_weights,
    has_mask,
    realigned,
    refuse_masked,
)
from fastmlp._network.optimizers import Optimizer
from fastmlp._network.parameters import KINDS, Gradients, initial_parameters
from fastmlp._network.rollback import Rollback
from fastmlp._network.rules import SEED, check_precision, checker
from fastmlp._network.targets import as_codes, as_columns, for_loss, has_target, uncrossed
from fastmlp._storage.stored import Saved, public, refuse_unknown
from fastmlp._typing import Array, Data, Init, Quantile, Seed, State

EngineTrainer = Trainer

SETTINGS = (
    "activation", "loss", "dtype", "alpha", "l1_alpha", "dropout", "label_smoothing", "quantile",
    "huber_delta", "n_threads", "precision",
)  # fmt: skip
# The other losses take the logits as they are.
OUTPUT_FOR_LOSS = {
    "softmax_cross_entropy": "softmax",
    "binary_cross_entropy": "logistic",
    "poisson": "exp",
}

check_settings = checker(SETTINGS)
read_parameters = operator.attrgetter(*(kind.name for kind in KINDS))


class DivergenceError(ValueError):
    """The loss or a step stopped being finite."""

    def __init__(self, *_: object) -> None:
        super().__init__(
            "Training diverged: the loss or the weights overflowed. Scale the data, for example "
            "with StandardScaler, or lower the learning rate."
        )


@public
class Network(Saved):
    """A multi-layer perceptron for people who write their own training loop.

    Every attribute may be changed between calls, and the arrays in place too. X is always a 2-D
    array-like or a SciPy sparse matrix.

    Parameters
    ----------
    layer_sizes : sequence of int
        The number of inputs, of units in each hidden layer, and of outputs.
    activation : str, default="relu"
        Of the hidden layers; any that :class:`MLPClassifier` takes.
    loss : str, default="squared_error"
        "softmax_cross_entropy", whose y holds class codes from 0, or one whose y has a column for
        each output: "binary_cross_entropy", "squared_error" (halved), "poisson" (half the
        deviance), "absolute_error", "huber" or "quantile". A batch's loss is the weighted mean
        over rows of the sum over outputs, plus the penalties. With the last five, masked entries
        of y (``numpy.ma``) carry no loss, and a row that has no other carries no weight.
    dtype : {"float64", "float32"}, optional
        Of the weights and of all arithmetic. By default float64, or float32 with ``precision``.
    precision : {"bfloat16"}, optional
        As in :class:`MLPClassifier`.
    init : {"glorot", "he"} or callable, default="glorot"
        As in :class:`MLPClassifier`.
    random_state : int or numpy.random.RandomState, optional
        For the initial weights.
    alpha, l1_alpha : float, default=0.0
        The penalty is ``alpha / 2 * sum(w**2) + l1_alpha * sum(abs(w))`` over the coefs, divided
        by the batch's total weight.
    dropout : float, default=0.0
        The share of hidden units dropped in calls that get a ``seed``.
    label_smoothing : float, default=0.0
        For the two cross-entropies.
    quantile : float or list of float, default=0.5
        For the quantile loss. A list has one for each output, and then y is a single column.
    huber_delta : float, default=1.0
        The error at which the Huber loss turns linear.
    n_threads : int, optional
        The most threads to use; by default, the cores this process may use.

    Attributes
    ----------
    coefs : list of ndarray of shape (fan_in, fan_out)
    intercepts : list of ndarray of shape (fan_out,)
    slopes : list of ndarray of shape (fan_out,)
        One for each hidden layer with "prelu", and otherwise empty.

    Examples
    --------
    >>> from fastmlp import Adam
    >>> X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    >>> network = Network([2, 16, 2], loss="softmax_cross_entropy", random_state=0)
    >>> adam = Adam(0.05)
    >>> for _ in range(100):
    ...     loss, gradients = network.loss_and_gradients(X, y)
    ...     network.step(adam, gradients)
    >>> network.predict(X).argmax(axis=1)
    array([0, 1, 1, 0])
    """

    coefs: list[Array]
    intercepts: list[Array]
    slopes: list[Array]

    def __init__(
        self,
        layer_sizes: Sequence[int],
        *,
        activation: str = "relu",
        loss: str = "squared_error",
        dtype: DTypeLike | None = None,
        precision: str | None = None,
        init: Init = "glorot",
        random_state: Seed = None,
        alpha: float = 0.0,
        l1_alpha: float = 0.0,
        dropout: float = 0.0,
        label_smoothing: float = 0.0,
        quantile: Quantile = 0.5,
        huber_delta: float = 1.0,
        n_threads: int | None = None,
    ) -> None:
        self.activation, self.loss, self.n_threads = activation, loss, n_threads
        self.alpha, self.l1_alpha, self.dropout = alpha, l1_alpha, dropout
        self.label_smoothing, self.quantile = label_smoothing, quantile
        self.huber_delta, self.precision = huber_delta, precision
        self.dtype: np.dtype[Any] = np.dtype("float32" if dtype is None and precision else dtype)
        self._check_settings()
        if not isinstance(random_state, np.random.RandomState):
            random_state = np.random.RandomState(random_state)
        sizes = list(layer_sizes)
        vars(self).update(initial_parameters(sizes, activation, init, self.dtype, random_state))
        self._layers(writable=False)

    @classmethod
    def from_weights(
        cls,
        coefs: Sequence[ArrayLike],
        intercepts: Sequence[ArrayLike],
        slopes: Sequence[ArrayLike] = (),
        **settings: Any,
    ) -> Self:
        """Build a network from copies of the given arrays.

        Parameters
        ----------
        coefs, intercepts, slopes : sequence of array-like
            As the attributes of the same names.
        **settings
            As for the constructor. ``dtype`` is float32 by default if the first coefs are.

        Returns
        -------
        Network
        """
        if len(coefs) and np.asarray(coefs[0]).dtype == np.float32:
            settings.setdefault("dtype", "float32")
        network = cls([1, 1], **settings)
        network.coefs, network.intercepts, network.slopes = (
            [as_finite(array, network.dtype, "A weight array").copy() for array in arrays]
            for arrays in (coefs, intercepts, slopes)
        )
        network._layers(writable=False)
        return network

    def forward(self, X: Data, *, seed: int | None = None) -> Array:
        """Compute the last layer's linear outputs, the logits.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_inputs)
        seed : int, optional
            Turns dropout on. The same seed drops the same units in :meth:`backward`.

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
        """
        self._check_settings(seed)
        layers, dropout = self._layers(writable=False), 0 if seed is None else self.dropout
        return inference.values(
            layers, as_matrix(X, by_column=True), self.n_threads, dropout=dropout, seed=seed or 0
        )

    def predict(self, X: Data) -> Array:
        """Compute the outputs: softmax, logistic or exp of the logits, if the loss implies one.

        With a list of quantiles, each row's logits are put in the quantiles' order.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_inputs)

        Returns
        -------
        ndarray of shape (n_rows, n_outputs)
        """
        self._check_settings()
        layers, function = self._layers(writable=False), OUTPUT_FOR_LOSS.get(self.loss, "identity")
        outputs = inference.outputs(layers, as_matrix(X, by_column=True), self.n_threads, function)
        is_list = self.loss == "quantile" and np.ndim(self.quantile)
        return uncrossed(outputs, self.quantile) if is_list else outputs

    def hidden_activations(self, X: Data, layer: int = -1) -> Array:
        """Compute a hidden layer's activations.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_inputs)
        layer : int, default=-1
            The hidden layer, from 0, or from the end if negative.

        Returns
        -------
        ndarray of shape (n_rows, n_units)
        """
        hidden = len(self.coefs) - 1
        if not -hidden <= operator.index(layer) < hidden:
            raise ValueError(f"There is no layer {layer} among {hidden} hidden layers.")
        layers = self._layers(writable=False)
        return inference.values(
            layers, as_matrix(X, by_column=True), self.n_threads, level=layer % hidden + 1
        )

    def loss_and_gradients(
        self,
        X: Data,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        *,
        seed: int | None = None,
    ) -> tuple[float, Gradients]:
        """Compute the loss of one batch and its gradients, penalties included.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_inputs)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        sample_weight : array-like of shape (n_rows,), optional
        seed : int, optional
            Turns dropout on.

        Returns
        -------
        loss : float
        gradients : Gradients
        """
        self._check_settings(seed)
        rows = Rows(as_matrix(X))
        layers = self._layers(writable=False)
        with self._checked_trainer(layers, rows, y, sample_weight, rows.shape[0]) as trainer:
            loss, flat = trainer.gradient(seed)
        if not (math.isfinite(loss) and np.isfinite(flat).all()):
            raise DivergenceError
        return loss, self._unflatten(flat)

    def backward(
        self, X: Data, output_gradient: ArrayLike, *, seed: int | None = None
    ) -> tuple[Gradients, Array]:
        """Backpropagate the gradient of a loss of your own. Nothing is averaged or penalised.

        The network remembers nothing between calls, so this repeats the forward pass.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_inputs)
        output_gradient : array-like of shape (n_rows, n_outputs)
            The gradient with respect to ``forward(X)``.
        seed : int, optional
            The seed that :meth:`forward` got.

        Returns
        -------
        gradients : Gradients
        input_gradient : ndarray of shape (n_rows, n_inputs)
        """
        self._check_settings(seed)
        rows = Rows(as_matrix(X))
        deltas = as_finite(output_gradient, self.dtype, "output_gradient")
        flat, input_gradient = backpropagate(
            self._layers(writable=False), KINDS, rows, deltas, self.dropout, seed, self.n_threads
        )
        if not (np.isfinite(flat).all() and np.isfinite(input_gradient).all()):
            raise ValueError(f"The gradients overflow {flat.dtype}. Scale the data.")
        return self._unflatten(flat), input_gradient

    def step(self, optimizer: Optimizer, gradients: Gradients) -> None:
        """Update the weights in place. A step that would overflow raises, and changes nothing.

        Parameters
        ----------
        optimizer : SGD or Adam
        gradients : Gradients
        """
        optimizer.check()
        layers = self._layers(writable=True)
        arrays = [*chain(*read_parameters(Gradients(*gradients)))]
        shapes, expected = list(map(np.shape, arrays)), [w.shape for w in self._arrays()]
        if shapes != expected:
            raise ValueError(f"The gradients have shapes {shapes}, but the weights {expected}.")
        refuse_masked(arrays, "A gradient")
        flat = as_finite(np.concatenate(arrays, axis=None), self.dtype, "A gradient")
        rollback = Rollback()
        rollback.keep_attributes(optimizer)
        if (is_finite := apply_gradient(layers, KINDS, optimizer, flat, only_if_safe=True)) is None:
            self._back_up(rollback, optimizer)
            is_finite = apply_gradient(layers, KINDS, optimizer, flat)
        if not is_finite:
            rollback.undo()
            raise DivergenceError

    def train_epoch(
        self,
        X: Data,
        y: ArrayLike,
        optimizer: Optimizer,
        batch_size: int = 200,
        order: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        *,
        seed: int | None = None,
    ) -> float:
        """Take one step for each mini-batch, all in compiled code.

        An epoch that diverges raises, and leaves the weights and the optimiser as they were.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_rows, n_inputs)
        y : array-like of shape (n_rows,) or (n_rows, n_outputs)
        optimizer : SGD or Adam
        batch_size : int, default=200
        order : array-like of int, optional
            The rows to visit, such as a permutation; by default all, in order.
        sample_weight : array-like of shape (n_rows,), optional
        seed : int, optional
            For dropout, which then needs it. Use a new one for each epoch.

        Returns
        -------
        float
            The mean of the mini-batches' losses, each counted by its rows.
        """
        optimizer.check()
        self._check_settings(seed)
        if self.dropout and seed is None:
            raise ValueError("seed must be given when there is dropout.")
        rows = Rows(as_matrix(X))
        rows.check(self.dtype)
        if order is not None:
            order = as_codes(order, rows.shape[0], "order").astype(np.intp)
        batch_size = min(operator.index(batch_size), rows.shape[0] if order is None else len(order))
        layers = self._layers(writable=True)
        rollback = Rollback()
        rollback.keep_attributes(optimizer)
        with self._checked_trainer(layers, rows, y, sample_weight, batch_size) as trainer:
            is_one_step = batch_size == (rows.shape[0] if order is None else len(order))
            loss = trainer.safe_step(optimizer, order, seed) if is_one_step else None
            if loss is None:
                self._back_up(rollback, optimizer)
                loss = trainer.epoch(optimizer, order, seed)
        if math.isnan(loss):
            rollback.undo()
            raise DivergenceError
        return loss

    def _check_settings(self, seed: int | None = None) -> None:
        if seed is not None:
            SEED.check("seed", seed)
        check_settings(self)
        if self.label_smoothing and not self.loss.endswith("cross_entropy"):
            raise ValueError(f"label_smoothing needs a cross-entropy loss, not {self.loss!r}.")

    def _layers(self, *, writable: bool) -> Layers:
        bfloat16 = self.precision is not None and check_precision(self.precision, self.dtype)
        return Layers(
            self.coefs, self.intercepts, self.slopes, self.activation, self.dtype, writable,
            bfloat16,
        )  # fmt: skip

    def _arrays(self) -> list[Array]:
        """All weight arrays, in the order of flat gradients and moments."""
        return [*chain(*read_parameters(self))]

    def _unflatten(self, flat: Array) -> Gradients:
        """Return views of a flat array, shaped like the weights."""
        groups, start = Gradients([], [], []), 0
        for views, arrays in zip(read_parameters(groups), read_parameters(self), strict=True):
            for shape in map(np.shape, arrays):
                views.append(flat[start : start + math.prod(shape)].reshape(shape))
                start += views[-1].size
        return groups

    def _back_up(self, rollback: Rollback, optimizer: Optimizer | None) -> None:
        """Copy the arrays that a step changes, once `_layers` has made the weights writable."""
        moments = () if optimizer is None else optimizer.moments
        rollback.keep_values([*chain(*read_parameters(self), moments)])

    def _bind(
        self,
        layers: Layers,
        rows: Rows,
        targets: Array,
        weights: Array | None,
        batch_rows: int,
        total_rows: int,
        loss_scale: float = 1,
        has_missing: bool = False,
    ) -> Trainer:
        """Bind checked data. `total_rows` estimates how many rows will pass."""
        if has_missing:
            weights = has_target(targets) * (1.0 if weights is None else weights)
        return Trainer(
            layers, KINDS, rows, targets, weights, self, batch_rows, total_rows, self.n_threads,
            loss_scale, has_missing,
        )  # fmt: skip

    def _checked_trainer(
        self, layers: Layers, rows: Rows, y: ArrayLike, weights: ArrayLike | None, batch_rows: int
    ) -> Trainer:
        count, outputs, has_missing = rows.shape[0], len(self.intercepts[-1]), has_mask(y)
        if self.loss == "softmax_cross_entropy":
            targets = as_codes(y, outputs, "y").astype(np.int32)
        else:
            columns = as_columns(as_masked(y) if has_missing else as_present(y, "y"), self.dtype)
            targets = for_loss(columns, self.loss, self.quantile)
            if targets.shape != (count, outputs):
                raise ValueError(
                    f"y and quantile give targets of shape {targets.shape}, but X and the last "
                    f"layer need {(count, outputs)}."
                )
        weights = as_weights(weights, count)
        return self._bind(layers, rows, targets, weights, batch_rows, count, 1, has_missing)

    def _capture(self, attributes: dict[str, Any]) -> State:
        return {
            "parameters": {name: attributes.pop(name) for name in SETTINGS},
            "attributes": {kind.name: attributes.pop(kind.name) for kind in KINDS},
        }

    def _restore(self, state: State) -> None:
        vars(self).update(state["parameters"], **state["attributes"])
        self.coefs = list(map(realigned, self.coefs))

    def _check_whole(self, state: State) -> None:
        refuse_unknown(state["parameters"], *SETTINGS)
        refuse_unknown(state["attributes"], *(kind.name for kind in KINDS))
        self._check_settings()
        self._layers(writable=False)
