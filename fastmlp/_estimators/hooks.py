"""Refuses recipes that rely on the private parts of scikit-learn's MLP, which we never call."""

from dataclasses import dataclass
from typing import NoReturn

OWN_LOOP = "For a loss, gradient or training loop of your own, use fastmlp.Network."
WAYS = {
    "_init_coef _initialize": "Pass init=, or assign coefs_ and intercepts_ and call partial_fit.",
    "_forward_pass _forward_pass_fast": "Call hidden_activations, or fastmlp.Network's forward.",
    "_update_no_improvement_count _score _score_with_function": "Pass scoring= or set callbacks.",
    "_fit _fit_stochastic _fit_lbfgs": f"Set callbacks to watch or stop a fit. {OWN_LOOP}",
    "_backprop _compute_loss_grad _loss_grad_lbfgs _unpack": OWN_LOOP,
    "_validate_input _check_solver _predict": "Override fit, partial_fit or predict instead.",
    "_optimizer": f"Call set_params, for example with learning_rate_init. {OWN_LOOP}",
}


@dataclass(frozen=True)
class Absent:
    """An attribute that can be neither read nor set, and says what to do instead."""

    message: str

    def __get__(self, *_: object) -> NoReturn:
        raise AttributeError(self.message)

    def __set__(self, *_: object) -> NoReturn:
        raise AttributeError(self.message)


HOOKS = {
    name: Absent(f"fastmlp does not use scikit-learn's private {name}. {way}")
    for names, way in WAYS.items()
    for name in names.split()
}


class WithoutHooks:
    """Has an Absent for each hook, and refuses a subclass that replaces one."""

    def __init_subclass__(cls, **options: object) -> None:
        super().__init_subclass__(**options)
        refuse_overrides(cls)


def refuse_overrides(cls: type) -> None:
    for base in cls.__mro__[: cls.__mro__.index(WithoutHooks)]:
        for name in HOOKS.keys() & vars(base).keys():
            raise TypeError(f"{base.__name__} overrides {name} in vain. {HOOKS[name].message}")


for name, absent in HOOKS.items():
    setattr(WithoutHooks, name, absent)
