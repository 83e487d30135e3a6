"""What release 0.1.0 stored of the MLPs, Network and the optimisers."""

from typing import Any

from fastmlp._typing import State


def from_version_1(state: State) -> State:
    """Only the two MLPs have a version 1."""
    training = state["training"] and state["training"] | {"curvature": None}
    attributes = dict(state["attributes"])
    if attributes.keys() >= {"classes_", "out_activation_", "n_outputs_"}:
        is_logistic = attributes["out_activation_"] == "logistic"
        attributes["multilabel_"] = is_logistic and attributes["n_outputs_"] > 1
    parameters = state["parameters"] | {"precision": None}
    return state | {"parameters": parameters, "attributes": attributes, "training": training}


def popped(attributes: dict[str, Any], names: str) -> State:
    return {name: attributes.pop(name) for name in names.split()}


def unversioned_network(attributes: dict[str, Any]) -> State:
    names = "activation loss dtype alpha l1_alpha dropout label_smoothing quantile huber_delta"
    return {
        "version": 2,
        "parameters": popped(attributes, f"{names} n_threads") | {"precision": None},
        "attributes": popped(attributes, "coefs intercepts slopes"),
    }


def unversioned_optimizer(attributes: dict[str, Any], settings: str, moments: list[str]) -> State:
    return {
        "version": 2,
        "parameters": popped(attributes, f"learning_rate weight_decay {settings}"),
        "steps": attributes.pop("steps", 0),  # both were class attributes until the first step
        "moments": dict(zip(moments, attributes.pop("moments", ()), strict=False)),
    }


def unversioned_sgd(attributes: dict[str, Any]) -> State:
    return unversioned_optimizer(attributes, "momentum nesterov", ["velocity"])


def unversioned_adam(attributes: dict[str, Any]) -> State:
    return unversioned_optimizer(attributes, "beta_1 beta_2 epsilon", ["mean", "mean_square"])
