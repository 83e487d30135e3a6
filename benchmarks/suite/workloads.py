"""What is measured, shared by the asv suite and the comparison with peers."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import cycle, pairwise
from types import ModuleType
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import neural_network
from sklearn.callback import FitCallback

import fastmlp

from . import data

RUN_EVERY_EPOCH = {"random_state": 0, "tol": 0, "n_iter_no_change": 10**6}


@lru_cache(maxsize=2)
def _load(source: Callable[[], data.Dataset], rows: int | None, dtype: str) -> data.Dataset:
    X, y = source()
    X = X[:rows]
    return X.astype(dtype) if sparse.issparse(X) else np.ascontiguousarray(X, dtype), y[:rows]


@dataclass(frozen=True)
class Workload:
    """One whole ``fit``: the first `rows` rows of a data set, and the estimator's parameters."""

    source: Callable[[], data.Dataset]
    dtype: str
    params: dict[str, Any]
    rows: int | None = None
    target: float | None = None  # wanted speed-up over the fastest peer
    validation_rows: int = 0  # that many of the rows are also passed as X_val

    def load(self) -> data.Dataset:
        """Return X and y."""
        return _load(self.source, self.rows, self.dtype)

    def but(self, **params: Any) -> "Workload":
        """Return this workload with other estimator parameters."""
        return replace(self, params=self.params | params)

    @property
    def is_regression(self) -> bool:
        """Whether y holds float targets rather than class codes."""
        return self.load()[1].dtype.kind == "f"

    @property
    def is_dense_minibatch(self) -> bool:
        """Whether a plain loop over dense mini-batches can run it."""
        return self.settings["solver"] != "lbfgs" and not sparse.issparse(self.load()[0])

    @property
    def settings(self) -> dict[str, Any]:
        """Every parameter, defaults included."""
        defaults = neural_network.MLPClassifier().get_params() | {"batch_size": 200}
        return defaults | RUN_EVERY_EPOCH | self.params

    @property
    def layer_sizes(self) -> list[int]:
        """Units of each layer, input and output included."""
        X, y = self.load()
        outputs = y[0].size if self.is_regression else int(y.max()) + 1
        if outputs == 2 and not self.is_regression:
            outputs = 1
        return [X.shape[1], *self.settings["hidden_layer_sizes"], outputs]

    def estimator(self, library: ModuleType) -> Any:
        """Return an unfitted model from `fastmlp` or `sklearn.neural_network`."""
        kind = library.MLPRegressor if self.is_regression else library.MLPClassifier
        params = RUN_EVERY_EPOCH | self.params
        callbacks = params.pop("callbacks", None)
        return kind(**params).set_callbacks(*callbacks) if callbacks else kind(**params)

    def fit(self, library: ModuleType) -> Any:
        """Return a freshly fitted model."""
        X, y = self.load()
        held = self.validation_rows
        validation = {"X_val": X[:held], "y_val": y[:held]} if held else {}
        return self.estimator(library).fit(X, y, **validation)

    def batches(self, rows: int) -> Iterator[data.Dataset]:
        """Cycle through the data in batches, as a stream would deliver it."""
        X, y = self.load()
        return cycle([(X[i : i + rows], y[i : i + rows]) for i in range(0, len(y) - rows, rows)])

    def initial_weights(
        self, random_state: np.random.RandomState
    ) -> tuple[list[np.ndarray], list[np.ndarray]]:
        """Draw the Glorot weights that the estimators start from, for use by other loops."""
        gain = 2 if self.settings["activation"] == "logistic" else 6
        coefs, intercepts = [], []
        for shape in pairwise(self.layer_sizes):
            bound = np.sqrt(gain / sum(shape))
            coefs.append(random_state.uniform(-bound, bound, shape).astype(self.dtype))
            intercepts.append(random_state.uniform(-bound, bound, shape[1]).astype(self.dtype))
        return coefs, intercepts

    def epoch_orders(
        self, random_state: np.random.RandomState, rows: int | None = None
    ) -> Iterator[np.ndarray]:
        """Yield each epoch's row order; after `initial_weights`, these are the estimators' own."""
        order = np.arange(rows or len(self.load()[1]))
        for _ in range(self.settings["max_iter"]):
            order = order[random_state.permutation(len(order))]
            yield order


def _net(*hidden: int, epochs: int, **params: Any) -> dict[str, Any]:
    return {"hidden_layer_sizes": hidden, "max_iter": epochs, **params}


def _plain_sgd(rate: float, batch: int) -> dict[str, Any]:
    return {"solver": "sgd", "learning_rate_init": rate, "momentum": 0.0, "batch_size": batch}


TRAINING = {
    "mnist-sgd-50": Workload(
        data.mnist, "float64", _net(50, epochs=3, solver="sgd", learning_rate_init=0.1), 60_000, 3.5
    ),
    "mnist-adam-100": Workload(data.mnist, "float32", _net(100, epochs=3), 60_000, 3),
    "mnist-tanh-500-b20": Workload(
        data.mnist,
        "float32",
        _net(500, epochs=2, activation="tanh", **_plain_sgd(0.01, 20)),
        10_000,
        2.5,
    ),
    "mnist-wide-1024x2": Workload(
        data.mnist, "float32", _net(1024, 1024, epochs=1, batch_size=256), 12_000, 1.3
    ),
    "letter-default": Workload(data.letter, "float64", _net(100, epochs=20), target=5),
    "letter-256x3": Workload(
        data.letter, "float32", _net(256, 256, 256, epochs=4, batch_size=256), target=1.7
    ),
    "diamonds-64x2-b32": Workload(
        data.diamonds, "float32", _net(64, 64, epochs=3, batch_size=32), target=3
    ),
    "digits-16-fullbatch": Workload(
        data.digits,
        "float64",
        _net(16, epochs=500, activation="logistic", **_plain_sgd(1.0, 1797)),
        target=4,
    ),
    "digits-lbfgs": Workload(
        data.digits, "float64", _net(100, epochs=100, solver="lbfgs", alpha=1.0), target=3
    ),
    "reviews-sparse": Workload(data.reviews, "float64", _net(100, epochs=3), target=6),
}

IRIS = Workload(data.iris, "float64", {})

# Networks for prediction and streaming.
SERVING = {
    "letter-100": Workload(data.letter, "float32", _net(100, epochs=1)),
    "letter-256x3": Workload(data.letter, "float32", _net(256, 256, 256, epochs=1)),
    "mnist-100": Workload(data.mnist, "float32", _net(100, epochs=1), 20_000),
}
PREDICT_ROWS = [1, 64, 20_000]
PARTIAL_FIT_ROWS = [1, 32]

# The race with inference engines, on dense rows with no zeros to skip.
SERVED_SIZES = [[9, 75, 7], [40, 128, 64, 3], [120, 300, 100, 12], [384, 512, 256, 20]]
SERVED_ROWS = [1, 8, 50, 400, 15_000]


def served_model(sizes: list[int]) -> tuple[Any, np.ndarray]:
    """Return a classifier with these layers, trained for an epoch, and rows for it."""
    X = np.random.default_rng(0).standard_normal((max(SERVED_ROWS), sizes[0]), dtype="float32")
    model = fastmlp.MLPClassifier(sizes[1:-1], max_iter=1, random_state=0)
    return model.fit(X, data.linear_classes(X, sizes[-1])), X


# Dense layers of 300 to 2,000 units, for bfloat16.
WIDE = {
    f"{features}-{'-'.join(map(str, hidden))}-{classes}, batch {batch:,}": Workload(
        partial(data.embeddings, features, classes),
        "float32",
        _net(*hidden, epochs=epochs, batch_size=batch),
    )
    for features, hidden, classes, batch, epochs in [
        (300, (300, 300), 20, 256, 6),
        (384, (512, 256), 20, 200, 4),
        (768, (1024, 1024), 77, 1024, 1),
        (1000, (2000, 500), 10, 512, 1),
    ]
}

# Data that is mostly zeros until a StandardScaler centres it.
UNSCALED = {
    "mnist": TRAINING["mnist-adam-100"],
    "digits, enlarged": Workload(data.large_digits, "float64", _net(200, 50, epochs=30)),
    "one-hot": Workload(data.one_hot, "float32", _net(128, 64, epochs=5)),
}
STANDARDISED = {
    name: replace(workload, source=partial(data.standardised, workload.source))
    for name, workload in UNSCALED.items()
}

PRODUCT_PATHS = ["auto", "blas", "dense", "sparse"]


class _IdleCallback(FitCallback):
    """Does nothing, so that only the cost of calling back is measured."""

    def setup(self, estimator: Any, context: Any) -> None: ...
    def on_fit_task_begin(self, estimator: Any, context: Any) -> None: ...
    def on_fit_task_end(self, estimator: Any, context: Any) -> None: ...
    def teardown(self, estimator: Any, context: Any) -> None: ...


PLAIN_CLASSIFIER = TRAINING["letter-256x3"].but(max_iter=2)
PLAIN_REGRESSOR = replace(PLAIN_CLASSIFIER, source=data.diamonds, rows=20_000)
_VALIDATED = replace(PLAIN_CLASSIFIER.but(early_stopping=True), validation_rows=2000)

FEATURES = {
    "dropout": PLAIN_CLASSIFIER.but(dropout=0.2),
    "l1_alpha": PLAIN_CLASSIFIER.but(l1_alpha=1e-4),
    "weight_decay": PLAIN_CLASSIFIER.but(weight_decay=0.01),
    "class_weight": PLAIN_CLASSIFIER.but(class_weight="balanced"),
    "label_smoothing": PLAIN_CLASSIFIER.but(label_smoothing=0.1),
    "cosine": PLAIN_CLASSIFIER.but(learning_rate="cosine"),
    "he_init": PLAIN_CLASSIFIER.but(init="he"),
    "callbacks": PLAIN_CLASSIFIER.but(callbacks=[_IdleCallback()]),
    "X_val": _VALIDATED,
    "scoring_loss": _VALIDATED.but(scoring="loss"),
    "scoring_f1_macro": _VALIDATED.but(scoring="f1_macro"),
    "absolute_error": PLAIN_REGRESSOR.but(loss="absolute_error"),
    "huber": PLAIN_REGRESSOR.but(loss="huber"),
    "quantile": PLAIN_REGRESSOR.but(loss="quantile", quantile=0.9),
}

SKLEARN_ACTIVATIONS = ["identity", "logistic", "tanh", "relu"]
ACTIVATIONS = {
    name: PLAIN_CLASSIFIER.but(activation=name)
    for name in [*SKLEARN_ACTIVATIONS, "leaky_relu", "elu", "prelu", "selu", "gelu", "silu"]
}
