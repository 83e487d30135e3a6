"""Writes an estimator's forward pass as ONNX nodes, for skl2onnx."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx.helper import np_dtype_to_tensor_dtype
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types
from sklearn.base import ClassifierMixin, is_classifier

from fastmlp._typing import Array, FloatType


class Graph:
    """Adds nodes and returns their outputs' names. Operands other than names become constants."""

    def __init__(self, scope: Any, container: Any, dtype: FloatType) -> None:
        self.scope, self.container, self.dtype = scope, container, dtype

    def constant(self, values: ArrayLike, dtype: DTypeLike) -> str:
        array = np.asarray(values, dtype)
        name: str = self.scope.get_unique_variable_name("constant")
        self.container.add_initializer(
            name, np_dtype_to_tensor_dtype(array.dtype), array.shape, array.ravel()
        )
        return name

    def __call__(self, op: str, *operands: Any, output: str = "", **attributes: Any) -> str:
        inputs = [x if isinstance(x, str) else self.constant(x, self.dtype) for x in operands]
        output = output or self.scope.get_unique_variable_name(op.lower())
        name = self.scope.get_unique_operator_name(op)
        self.container.add_node(op, inputs, output, name=name, **attributes)
        return output

    def cast(self, x: str, dtype: DTypeLike) -> str:
        return self("Cast", x, to=np_dtype_to_tensor_dtype(np.dtype(dtype)))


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


def declare_outputs(operator: Any) -> None:
    model, rows = operator.raw_operator, operator.inputs[0].get_first_dimension()
    is_single = model._network().dtype == np.float32
    floats = data_types.FloatTensorType if is_single else data_types.DoubleTensorType
    if not is_classifier(model):
        operator.outputs[0].type = floats([rows, model.n_outputs_])
        return
    shape = [rows, len(model.classes_)]
    if model._is_multilabel():
        operator.outputs[0].type = data_types.Int64TensorType(shape)
    elif onnx_labels(model.classes_).dtype == object:
        operator.outputs[0].type = data_types.StringTensorType([rows])
    else:
        operator.outputs[0].type = data_types.Int64TensorType([rows])
    operator.outputs[1].type = floats(shape)


def convert(scope: Any, operator: Any, container: Any) -> None:
    model = operator.raw_operator
    network = model._network()
    g = Graph(scope, container, network.dtype)
    columns = [g.cast(variable.full_name, g.dtype) for variable in operator.inputs]
    z = g("Concat", *columns, axis=1) if len(columns) > 1 else columns[0]
    for layer, (coef, intercept) in enumerate(zip(network.coefs, network.intercepts, strict=True)):
        if layer:
            slopes = network.slopes[layer - 1] if model.activation == "prelu" else None
            z = ACTIVATIONS[model.activation](g, z, slopes)
        z = g("Gemm", z, coef, intercept)
    if is_classifier(model):
        results = classify(g, model, z)
    else:
        results = [g("Exp", z) if model.out_activation_ == "exp" else z]
    for result, variable in zip(results, operator.outputs, strict=True):
        g("Identity", result, output=variable.full_name)


def classify(g: Graph, model: Any, z: str) -> list[str]:
    """Return the labels and the probabilities for the logits."""
    if model._is_multilabel():
        return [g.cast(g("Greater", z, 0), np.int64), logistic(g, z)]
    if len(model.classes_) == 2:  # the softmax of (0, z) is (1 - logistic(z), logistic(z))
        z = g("Concat", g("Sub", z, z), z, axis=1)
    labels = onnx_labels(model.classes_)
    codes = g("ArgMax", z, axis=1, keepdims=0)
    return [g("Gather", g.constant(labels, labels.dtype), codes), g("Softmax", z, axis=1)]


def register(cls: type) -> None:
    """Teach skl2onnx one estimator class."""
    is_classifier_class = issubclass(cls, ClassifierMixin)
    update_registered_converter(
        cls,
        "FastMLPClassifier" if is_classifier_class else "FastMLPRegressor",
        declare_outputs,
        convert,
        options={"zipmap": [True, False]} if is_classifier_class else None,
    )
