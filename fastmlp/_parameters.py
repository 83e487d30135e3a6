"""Checks the estimators' parameters, each alone and then together."""

import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.metrics import get_scorer_names
from sklearn.utils import check_scalar

from fastmlp._engine.kernels import ACTIVATIONS, LOSSES

if TYPE_CHECKING:
    from fastmlp._base import BaseMLP

Rule = Callable[[Any, str], object]  # raises if the value of the named parameter is wrong


class ParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. Like scikit-learn's, it can be caught as either."""


def number(kind: type, low: float, high: float = math.inf, closed: str = "left") -> Rule:
    def rule(value: Any, name: str) -> None:
        check_scalar(value, name, kind, min_val=low, max_val=high, include_boundaries=closed)
        if value != value:
            raise ValueError(f"{name} must be a number, not NaN.")

    return rule


def satisfies(test: Callable[[Any], bool], expected: str) -> Rule:
    def rule(value: Any, name: str) -> None:
        if not test(value):
            raise ValueError(f"{name} must be {expected}, not {value!r}.")

    return rule


def is_among(value: object, options: Iterable[str | None]) -> bool:
    return (value is None or isinstance(value, str)) and value in options


def one_of(*options: str) -> Rule:
    return satisfies(lambda value: is_among(value, options), f"one of {options}")


def is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) >= 1


def hidden_sizes(value: Any) -> list[int]:
    """Return hidden_layer_sizes, which may be one number, as a list."""
    return list(value) if np.iterable(value) else [value]


flag = satisfies(lambda value: isinstance(value, bool | np.bool_), "True or False")
positive = number(Real, 0, closed="neither")
non_negative = number(Real, 0)
fraction = number(Real, 0, 1)

RULES: dict[str, Rule] = {
    "hidden_layer_sizes": satisfies(
        lambda value: not isinstance(value, Iterator) and all(map(is_count, hidden_sizes(value))),
        "a whole number above 0 or a sequence of them",
    ),
    "activation": one_of(*ACTIVATIONS),
    "solver": one_of("adam", "sgd", "lbfgs"),
    "alpha": non_negative,
    "batch_size": satisfies(
        lambda value: is_count(value) or is_among(value, ["auto"]), "'auto' or at least 1"
    ),
    "learning_rate": one_of("constant", "invscaling", "adaptive", "cosine"),
    "learning_rate_init": positive,
    "power_t": non_negative,
    "max_iter": number(Integral, 1),
    "shuffle": flag,
    "random_state": satisfies(
        lambda value: (
            isinstance(value, np.random.RandomState | None)
            or (isinstance(value, Integral) and 0 <= int(value) < 2**32)
        ),
        "None, an integer from 0 to 2**32 - 1 or a RandomState",
    ),
    "tol": non_negative,
    "verbose": satisfies(lambda value: isinstance(value, Integral | np.bool_), "a bool or an int"),
    "warm_start": flag,
    "momentum": number(Real, 0, 1, "both"),
    "nesterovs_momentum": flag,
    "early_stopping": flag,
    "validation_fraction": fraction,
    "beta_1": fraction,
    "beta_2": fraction,
    "epsilon": positive,
    "n_iter_no_change": satisfies(
        lambda value: is_count(value) or value == math.inf, "a whole number above 0, or infinity"
    ),
    "max_fun": number(Integral, 1),
    "n_threads": satisfies(lambda value: value is None or is_count(value), "None or at least 1"),
    "dtype": satisfies(
        lambda value: value in (None, "float32", "float64", np.float32, np.float64),
        "None, 'float32' or 'float64'",
    ),
    "dropout": fraction,
    "l1_alpha": non_negative,
    "weight_decay": non_negative,
    "init": satisfies(
        lambda value: callable(value) or is_among(value, ["glorot", "he"]),
        "'glorot', 'he' or a callable",
    ),
    "scoring": satisfies(
        lambda value: (
            is_among(value, [None, "loss"])
            or callable(value)
            or is_among(value, get_scorer_names())
        ),
        "None, 'loss', a scorer's name or a callable",
    ),
    "class_weight": satisfies(
        lambda value: isinstance(value, Mapping) or is_among(value, [None, "balanced"]),
        "None, 'balanced' or a dict",
    ),
    "label_smoothing": fraction,
    "loss": one_of(*(loss for loss in LOSSES if not loss.endswith("cross_entropy"))),
    "quantile": number(Real, 0, 1, "neither"),
    "huber_delta": positive,
}


class ParameterCheck:
    """Checks one class's parameters, skipping the values that passed in the previous check.

    A full check takes longer than a small partial_fit.
    """

    def __init__(self, names: Iterable[str]) -> None:
        self.names = tuple(names)
        self.read = operator.attrgetter(*self.names)
        self.passed: tuple[object, ...] = (object(),) * len(self.names)

    def __call__(self, model: "BaseMLP") -> None:
        values, passed = self.read(model), self.passed
        if any(map(operator.is_not, values, passed)):
            for name, value, known in zip(self.names, values, passed, strict=True):
                if value is not known:
                    try:
                        RULES[name](value, name)
                    except (TypeError, ValueError) as error:
                        raise ParameterError(f"{type(model).__name__}: {error}") from None
            self.passed = values
        check_combination(model)


def check_combination(model: "BaseMLP") -> None:
    """Refuse what would otherwise be ignored. scikit-learn's own parameters keep its leniency."""
    if model.solver == "lbfgs":
        for setting, is_set in (
            ("dropout", model.dropout),
            ("weight_decay", model.weight_decay),
            ("learning_rate='cosine'", model.learning_rate == "cosine"),
            ("scoring", model.scoring is not None),
        ):
            if is_set:
                raise ParameterError(f"{setting} needs solver='adam' or 'sgd', not 'lbfgs'.")
    if model.scoring is not None and not model.early_stopping:
        raise ParameterError("scoring is used only with early_stopping=True.")
    if model.dropout and not hidden_sizes(model.hidden_layer_sizes):
        raise ParameterError("dropout needs a hidden layer.")
    if model.quantile != 0.5 and model.loss != "quantile":
        raise ParameterError("quantile is used only with loss='quantile'.")
    if model.huber_delta != 1 and model.loss != "huber":
        raise ParameterError("huber_delta is used only with loss='huber'.")
