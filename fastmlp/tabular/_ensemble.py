"""The members of a tabular ensemble: their validation folds, their recipe and their blend."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.preprocessing import StandardScaler

from fastmlp.tabular._encoding import Floats, TableEncoder

_N_FOLDS = 5
_BATCH_SIZE = 128
_MIN_BATCHES = 4  # per epoch
_MIN_EPOCHS = 24
_MIN_STEPS = 500


def validation_masks(strata: NDArray[np.intp], rng: np.random.RandomState) -> Iterator[Any]:
    """Yield the validation rows of stratified five-fold splits, reshuffled without end.

    The only row of a stratum always trains, so every network sees every class.
    """
    can_validate = np.flatnonzero(np.bincount(strata)[strata] > 1)
    while True:
        rows = rng.permutation(can_validate)
        rows = rows[np.argsort(strata[rows], kind="stable")]
        for fold in range(np.clip(len(rows), 1, _N_FOLDS)):
            mask = np.zeros(len(strata), dtype=bool)
            mask[rows[fold::_N_FOLDS]] = True
            yield mask


def network_settings(n_rows: int) -> list[dict[str, Any]]:
    """The parameters of a split's two networks. Small tables get more epochs."""
    batch_size = min(_BATCH_SIZE, math.ceil(n_rows / _MIN_BATCHES))
    n_epochs = max(_MIN_EPOCHS, math.ceil(_MIN_STEPS / max(n_rows / batch_size, _MIN_BATCHES)))
    shared = {
        "hidden_layer_sizes": (128, 128, 128),
        "activation": "silu",
        "dtype": "float32",
        "learning_rate": "cosine",
        "beta_2": 0.95,
        "alpha": 0.0,
        "weight_decay": 0.2,
        "batch_size": batch_size,
        "max_iter": n_epochs,
        "n_iter_no_change": n_epochs,  # the schedule runs to its end
        "tol": 0.0,
    }
    return [
        shared | {"learning_rate_init": 0.01, "dropout": 0.1},  # on the plain inputs
        shared | {"learning_rate_init": 0.005},  # on the ramps too
    ]


def _outputs(network: Any, inputs: Floats) -> Floats:
    """Class probabilities, (n_rows, n_classes), or scaled targets, (n_rows, 1)."""
    outputs = network.predict_proba(inputs) if is_classifier(network) else network.predict(inputs)
    return np.asarray(outputs, dtype=np.float64).reshape(len(inputs), -1)


def _residuals(network: Any, inputs: Floats, y: NDArray[Any]) -> Floats:
    truth = y[:, None] == network.classes_ if is_classifier(network) else y[:, None]
    residuals: Floats = _outputs(network, inputs) - truth
    return residuals


def negative_squared_error(
    network: Any, inputs: Floats, y: NDArray[Any], sample_weight: Floats | None = None
) -> float:
    """Score an epoch. For classes this is the Brier score, which a few rows cannot dominate."""
    errors = np.square(_residuals(network, inputs, y)).sum(axis=1)
    return -float(np.average(errors, weights=sample_weight))


@dataclass
class Member:
    """Two networks on one split: the first reads the plain inputs, the second the ramps too."""

    encoder: TableEncoder
    networks: list[Any]
    target_scaler: StandardScaler | None

    def views(self, inputs: Floats) -> list[Floats]:
        """Each network's columns of the encoded rows."""
        return [inputs[:, : self.encoder.n_plain], inputs]

    def predict(self, X: Floats) -> Floats:
        """Each network's outputs, (2, n_rows, n_outputs), in the target's units."""
        views = self.views(self.encoder.transform(X))
        outputs: Floats = np.stack(list(map(_outputs, self.networks, views)))
        if self.target_scaler is not None:
            # Not `scale_`, which is one for a constant target and would let noise through.
            outputs = self.target_scaler.mean_ + np.sqrt(self.target_scaler.var_) * outputs
        return outputs

    def error_products(self, inputs: Floats, y: NDArray[Any], weights: Floats) -> Floats:
        """The weighted inner products of the two networks' residuals, (2, 2)."""
        pairs = zip(self.networks, self.views(inputs), strict=True)
        residuals = np.stack([_residuals(network, view, y) for network, view in pairs])
        products: Floats = np.einsum("aro,bro,r->ab", residuals, residuals, weights)
        return products


def best_blend(error_products: Floats) -> Floats:
    """The convex weights of the two networks that give the least squared error."""
    (plain, both), (_, ramps) = error_products
    disagreement = plain - 2 * both + ramps
    share = np.clip((plain - both) / disagreement, 0, 1) if disagreement > 0 else 0.5
    return np.array([1 - share, share])
