"""The values that each setting may take, for Network, the optimisers and the estimators alike."""

import math
import operator
from collections.abc import Callable, Iterable, Mapping
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

from fastmlp._engine.kernels import ACTIVATIONS, LOSSES
from fastmlp._engine.lookups import are_identical

REGRESSION_LOSSES = tuple(loss for loss in LOSSES if not loss.endswith("cross_entropy"))


class ParameterError(ValueError, TypeError):
    """A parameter has a wrong type or value. Like scikit-learn's, it can be caught as either."""


class Rule(NamedTuple):
    """A test of a value, and the words for what passes it."""

    allows: Callable[[Any], object]
    expected: str

    def check(self, name: str, value: object) -> None:
        if not self.allows(value):
            raise ParameterError(f"{name} must be {self.expected}, not {value!r}.")


def either(*rules: Rule) -> Rule:
    expected = " or ".join(rule.expected for rule in rules)
    return Rule(lambda value: any(rule.allows(value) for rule in rules), expected)


def one_of(*options: str | None) -> Rule:
    expected = " or ".join(map(repr, options))
    return Rule(lambda value: isinstance(value, str | None) and value in options, expected)


def number(test: Callable[[Any], object], interval: str) -> Rule:
    def allows(value: Any) -> object:
        return (isinstance(value, Real) or getattr(value, "shape", None) == ()) and test(value)

    return Rule(allows, f"a number in {interval}")


FLAG = Rule(lambda value: isinstance(value, bool | np.bool_), "True or False")
CALLABLE = Rule(callable, "a callable")
COUNT = Rule(lambda value: isinstance(value, Integral) and int(value) > 0, "a whole number above 0")
SEED = Rule(
    lambda value: isinstance(value, Integral) and 0 <= int(value) < 2**32,
    "an integer from 0 to 2**32 - 1",
)
FLOAT_TYPE = Rule(
    lambda value: value in ("float32", "float64", np.float32, np.float64), "'float32' or 'float64'"
)
POSITIVE = number(lambda value: 0 < value < math.inf, "(0, inf)")
NON_NEGATIVE = number(lambda value: 0 <= value < math.inf, "[0, inf)")
FRACTION = number(lambda value: 0 <= value < 1, "[0, 1)")
QUANTILE = number(lambda value: 0 < value < 1, "(0, 1)")


def are_quantiles(values: Any) -> bool:
    is_list = isinstance(values, list | tuple) or getattr(values, "ndim", None) == 1
    return is_list and all(map(QUANTILE.allows, values)) and 0 < len(values) == len(set(values))


RULES = {
    "activation": one_of(*ACTIVATIONS),
    "loss": one_of(*LOSSES),
    "dtype": FLOAT_TYPE,
    "precision": one_of(None, "bfloat16"),
    "init": either(one_of("glorot", "he"), CALLABLE),
    "n_threads": either(one_of(None), COUNT),
    "quantile": either(QUANTILE, Rule(are_quantiles, "a list of distinct ones")),
    "momentum": number(lambda value: 0 <= value <= 1, "[0, 1]"),
    **dict.fromkeys(("alpha", "l1_alpha", "learning_rate", "weight_decay"), NON_NEGATIVE),
    **dict.fromkeys(("dropout", "label_smoothing", "beta_1", "beta_2"), FRACTION),
    **dict.fromkeys(("epsilon", "huber_delta"), POSITIVE),
}


def check_precision(precision: object, dtype: Any) -> bool:
    """Return True for a precision that is set and suits the dtype, and otherwise raise."""
    RULES["precision"].check("precision", precision)
    if np.dtype(dtype) != np.float32:
        raise ParameterError(f"precision={precision!r} needs dtype float32, not {np.dtype(dtype)}.")
    return True


def checker(
    names: Iterable[str], rules: Mapping[str, Rule] = RULES, conclude: Callable[[Any], Any] = id
) -> Callable[[Any], Any]:
    """Return a function that checks an object's named attributes, then returns conclude(object).

    A full check takes longer than a small step, so values that passed last time are skipped.
    """
    chosen = {name: rules[name] for name in names}
    read = operator.attrgetter(*chosen)
    last: tuple[tuple[object, ...], Any] = (object(),) * len(chosen), None

    def check(owner: object) -> Any:
        nonlocal last
        values, (passed, conclusion) = read(owner), last
        if not are_identical(values, passed):
            for (name, rule), value, known in zip(chosen.items(), values, passed, strict=True):
                if value is not known:
                    rule.check(name, value)
            conclusion = conclude(owner)
            last = values, conclusion
        return conclusion

    return check
