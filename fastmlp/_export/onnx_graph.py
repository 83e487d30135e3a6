"""Writes a network's forward pass as ONNX nodes."""

from collections.abc import Callable, Mapping
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import helper

from fastmlp._network import Network
from fastmlp._network.targets import ranks_of
from fastmlp._typing import Array, FloatType, Quantile

DEFAULT_OPSET = 18
ML_OPSET = 3

Signature = tuple[DTypeLike, list[int | None]]  # a tensor's dtype (object: text) and shape


class Graph:
    """Adds nodes and returns their outputs' names. Operands other than names become constants."""

    def __init__(self, dtype: FloatType) -> None:
        self.dtype, self.numbers = dtype, count()
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def new_name(self, op: str) -> str:
        return f"fastmlp/{op.lower()}_{next(self.numbers)}"  # unlike any column's name

    def constant(self, values: ArrayLike, dtype: DTypeLike) -> str:
        name = self.new_name("constant")
        self.constants.append(onnx.numpy_helper.from_array(np.asarray(values, dtype), name))
        return name

    def add_node(self, op: str, inputs: list[str], outputs: list[str], **attributes: Any) -> None:
        self.nodes.append(helper.make_node(op, inputs, outputs, self.new_name(op), **attributes))

    def __call__(self, op: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        inputs = [x if isinstance(x, str) else self.constant(x, self.dtype) for x in operands]
        output = output or self.new_name(op)
        self.add_node(op, inputs, [output], **attributes)
        return output

    def cast(self, x: str, dtype: DTypeLike, output: str = "") -> str:
        return self("Cast", x, output=output, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def model(
        self, inputs: Mapping[str, Signature], outputs: Mapping[str, Signature], opset: int | None
    ) -> onnx.ModelProto:
        graph = helper.make_graph(
            self.nodes, "fastmlp", declared(inputs), declared(outputs), self.constants
        )
        opsets = [helper.make_opsetid("", opset or DEFAULT_OPSET)]
        if any(node.domain == "ai.onnx.ml" for node in self.nodes):
            opsets.append(helper.make_opsetid("ai.onnx.ml", ML_OPSET))
        return helper.make_model_gen_version(graph, opset_imports=opsets, producer_name="fastmlp")


def declared(tensors: Mapping[str, Signature]) -> list[onnx.ValueInfoProto]:
    return [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(np.dtype(dtype)), shape)
        for name, (dtype, shape) in tensors.items()
    ]


# ONNX Runtime has PRelu, Elu, Selu and Gelu for float32 only, so these use simpler operators.
def leaky(g: Graph, z: str, slope: ArrayLike) -> str:
    return g("Add", g("Relu", z), g("Mul", g("Min", z, 0), slope))


def elu(g: Graph, z: str, alpha: float) -> str:
    return g("Add", g("Relu", z), g("Mul", g("Sub", g("Exp", g("Min", z, 0)), 1), alpha))


def gelu(g: Graph, z: str) -> str:
    erf = g.cast(g("Erf", g.cast(g("Mul", z, 0.5**0.5), np.float32)), g.dtype)  # Erf likewise
    return g("Mul", g("Mul", z, 0.5), g("Add", erf, 1))


def logistic(g: Graph, z: str) -> str:
    """Keep small probabilities accurate, which ONNX Runtime's Sigmoid rounds to zero."""
    return g("Reciprocal", g("Add", g("Exp", g("Neg", z)), 1))


# name -> function of (graph, pre-activation, learned slopes)
ACTIVATIONS: dict[str, Callable[[Graph, str, Any], str]] = {
    "identity": lambda g, z, _: z,
    "logistic": lambda g, z, _: logistic(g, z),
    "tanh": lambda g, z, _: g("Tanh", z),
    "relu": lambda g, z, _: g("Relu", z),
    "leaky_relu": lambda g, z, _: leaky(g, z, 0.01),
    "elu": lambda g, z, _: elu(g, z, 1),
    "prelu": leaky,
    "selu": lambda g, z, _: g("Mul", elu(g, z, 1.6732632423543772), 1.0507009873554805),
    "gelu": lambda g, z, _: gelu(g, z),
    "silu": lambda g, z, _: g("Mul", z, logistic(g, z)),
}


def onnx_labels(classes: Array) -> Array:
    """Return the classes as strings or int64, the two kinds of label that ONNX models have."""
    labels = classes.tolist()
    if all(isinstance(label, str) for label in labels):
        return np.array([label.encode() for label in labels], object)
    if classes.dtype.kind in "biuf" and all(-(2**63) <= label < 2**63 for label in labels):
        return classes.astype(np.int64)
    raise ValueError(f"ONNX labels must be strings or fit in int64, unlike {classes}.")


def logits(g: Graph, network: Network, z: str) -> str:
    """Take inputs of the graph's dtype through the layers."""
    for layer, (coef, intercept) in enumerate(zip(network.coefs, network.intercepts, strict=True)):
        if layer:
            slopes = network.slopes[layer - 1] if network.activation == "prelu" else None
            z = ACTIVATIONS[network.activation](g, z, slopes)
        z = g("Gemm", z, coef, intercept)
    return z


def outputs(g: Graph, z: str, function: str, quantiles: Quantile | None = None) -> str:
    """Apply the output function to the logits, or put them in the order of a list of quantiles."""
    if quantiles is not None:
        ascending, places = g.new_name("sorted"), g.new_name("places")
        width = g.constant([np.size(quantiles)], np.int64)
        g.add_node("TopK", [z, width], [ascending, places], axis=1, largest=0)
        return g("Gather", ascending, g.constant(ranks_of(quantiles), np.int64), axis=1)
    if function == "softmax":
        return g("Softmax", z, axis=1)
    return g("Exp", z) if function == "exp" else ACTIVATIONS[function](g, z, None)


def classify(g: Graph, model: Any, z: str) -> list[str]:
    """Return the labels and the probabilities for the logits."""
    scores, threshold = z, 0.0
    probabilities = outputs(g, z, model.out_activation_)
    if not model._is_decided_by_logits():
        scores, threshold = probabilities, 0.5
    if model._is_multilabel():
        return [g.cast(g("Greater", scores, threshold), np.int64), probabilities]
    if model.n_outputs_ == 1 and len(model.classes_) == 2:
        codes = g.cast(g("Greater", scores, threshold), np.int64)
        codes = g("Reshape", codes, g.constant([-1], np.int64))
        first = g("Sub", 1, probabilities) if threshold else logistic(g, g("Neg", z))
        probabilities = g("Concat", first, probabilities, axis=1)
    else:
        codes = g("ArgMax", scores, axis=1, keepdims=0)
        if len(model.classes_) == 1:
            probabilities = g("Softmax", z, axis=1)
    labels = onnx_labels(np.asarray(model.classes_))
    return [g("Gather", g.constant(labels, labels.dtype), codes), probabilities]
