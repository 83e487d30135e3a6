"""The estimators' parameters, and their checks: each alone and then together."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, fields
from numbers import Integral
from typing import Any, ClassVar

import numpy as np
from sklearn.metrics import get_scorer_names

from fastmlp._network import rules
from fastmlp._network.rules import COUNT, ParameterError, Rule, checker, either, one_of
from fastmlp._training.roles import Settings
from fastmlp._typing import Init, Quantile, Seed


def hidden_sizes(value: Any) -> list[int]:
    """Return hidden_layer_sizes, which may be one number, as a list."""
    return list(value) if type(value) is tuple or np.iterable(value) else [value]


def instance_of(kind: Any, expected: str) -> Rule:
    return Rule(lambda value: isinstance(value, kind), expected)


OWN_LOSSES = ("absolute_error", "huber", "quantile")  # which scikit-learn's MLP lacks
SCORER = Rule(lambda value: one_of(*get_scorer_names()).allows(value), "a scorer's name")
RULES = rules.RULES | {
    "hidden_layer_sizes": Rule(
        lambda value: (
            not isinstance(value, Iterator) and all(map(COUNT.allows, hidden_sizes(value)))
        ),
        "a whole number above 0 or a sequence of them",
    ),
    "loss": one_of(*rules.REGRESSION_LOSSES),
    "dtype": either(one_of(None), rules.FLOAT_TYPE),
    "solver": one_of("adam", "sgd", "lbfgs"),
    "batch_size": either(one_of("auto"), COUNT),
    "learning_rate": one_of("constant", "invscaling", "adaptive", "cosine"),
    "learning_rate_init": rules.POSITIVE,
    "random_state": either(
        one_of(None), rules.SEED, instance_of(np.random.RandomState, "a RandomState")
    ),
    "verbose": instance_of(Integral | np.bool_, "a bool or an int"),
    "validation_fraction": rules.FRACTION,
    "n_iter_no_change": either(COUNT, Rule(lambda value: value == math.inf, "infinity")),
    "scoring": either(one_of(None, "loss"), rules.CALLABLE, SCORER),
    "class_weight": either(one_of(None, "balanced"), instance_of(Mapping, "a dict")),
    **dict.fromkeys(("power_t", "tol"), rules.NON_NEGATIVE),
    **dict.fromkeys(("max_iter", "max_fun"), COUNT),
    **dict.fromkeys(("shuffle", "warm_start", "nesterovs_momentum", "early_stopping"), rules.FLAG),
}


class OwnParameters:
    """Those that each estimator places in its signature itself, or else keeps at these values."""

    hidden_layer_sizes: int | Sequence[int]
    activation: str
    loss: str = "log_loss"
    class_weight: Mapping[Any, float] | str | None = None
    label_smoothing: float = 0.0
    quantile: Quantile = 0.5
    huber_delta: float = 1.0


@dataclass(eq=False, repr=False)
class Parameters(OwnParameters):
    """The keywords of both estimators. The dataclass writes __init__."""

    _: KW_ONLY
    solver: str = "adam"
    alpha: float = 0.0001
    batch_size: int | str = "auto"
    learning_rate: str = "constant"
    learning_rate_init: float = 0.001
    power_t: float = 0.5
    max_iter: int = 200
    shuffle: bool = True
    random_state: Seed = None
    tol: float = 1e-4
    verbose: bool | int = False
    warm_start: bool = False
    momentum: float = 0.9
    nesterovs_momentum: bool = True
    early_stopping: bool = False
    validation_fraction: float = 0.1
    beta_1: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    n_iter_no_change: float = 10
    max_fun: int = 15000
    n_threads: int | None = None
    dtype: Any = None
    dropout: float = 0.0
    l1_alpha: float = 0.0
    weight_decay: float = 0.0
    init: Init = "glorot"
    scoring: Any = None
    precision: str | None = None

    _settings: ClassVar[Callable[[Any], Settings]]  # raises if a parameter is wrong

    def _is_scored_by_loss(self) -> bool:
        """R² rewards the mean, so it would keep the wrong epoch of a loss that aims elsewhere."""
        if self.scoring is None:
            return self.loss in OWN_LOSSES
        return bool(self.scoring == "loss")


def settings_method(cls: type[Parameters]) -> Callable[[Any], Settings]:
    return checker((field.name for field in fields(cls)), RULES, settings_of)


def settings_of(model: Parameters) -> Settings:
    check_combination(model)
    return Settings(*(getattr(model, field.name) for field in fields(Settings)))


def check_combination(model: Parameters) -> None:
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
    if model.precision is not None and model.dtype is not None:
        rules.check_precision(model.precision, model.dtype)
    if model.scoring is not None and not model.early_stopping:
        raise ParameterError("scoring is used only with early_stopping=True.")
    if model.dropout and not hidden_sizes(model.hidden_layer_sizes):
        raise ParameterError("dropout needs a hidden layer.")
    if model.loss != "quantile" and (np.ndim(model.quantile) or model.quantile != 0.5):
        raise ParameterError("quantile is used only with loss='quantile'.")
    if model.huber_delta != 1 and model.loss != "huber":
        raise ParameterError("huber_delta is used only with loss='huber'.")
