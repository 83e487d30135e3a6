"""Teaches skl2onnx the two estimators, so that it can export them and their pipelines."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike
from onnx.helper import np_dtype_to_tensor_dtype
from skl2onnx import update_registered_converter
from skl2onnx.common import data_types
from sklearn.base import ClassifierMixin, is_classifier

from fastmlp._export.onnx_graph import Graph, classify, logits, onnx_labels, outputs
from fastmlp._typing import FloatType


class HostedGraph(Graph):
    """Adds its nodes to a graph that skl2onnx is building."""

    def __init__(self, scope: Any, container: Any, dtype: FloatType) -> None:
        self.scope, self.container, self.dtype = scope, container, dtype

    def constant(self, values: ArrayLike, dtype: DTypeLike) -> str:
        array = np.asarray(values, dtype)
        name: str = self.scope.get_unique_variable_name("constant")
        self.container.add_initializer(
            name, np_dtype_to_tensor_dtype(array.dtype), array.shape, array.ravel()
        )
        return name

    def new_name(self, op: str) -> str:
        return str(self.scope.get_unique_variable_name(op.lower()))

    def add_node(self, op: str, inputs: list[str], outputs: list[str], **attributes: Any) -> None:
        name = self.scope.get_unique_operator_name(op)
        self.container.add_node(op, inputs, outputs, name=name, **attributes)


def result_dtype(operator: Any) -> FloatType:
    """to_onnx asks for the model's dtype. skl2onnx's own callers expect their input's."""
    model = operator.raw_operator
    if operator.scope_inst.get_options(model, {"own_dtype": False})["own_dtype"]:
        dtype: FloatType = model._weights_dtype()
        return dtype
    is_double = isinstance(operator.inputs[0].type, data_types.DoubleTensorType)
    return np.dtype(np.float64 if is_double else np.float32)


def declare_outputs(operator: Any) -> None:
    model, rows = operator.raw_operator, operator.inputs[0].get_first_dimension()
    is_single = result_dtype(operator) == np.float32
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
    model._layers()  # refuses a model whose parts do not fit together
    network = model._network()
    g = HostedGraph(scope, container, network.dtype)
    columns = [g.cast(variable.full_name, g.dtype) for variable in operator.inputs]
    z = g("Concat", *columns, axis=1) if len(columns) > 1 else columns[0]
    z = logits(g, network, z)
    if is_classifier(model):
        results = classify(g, model, z)
    else:
        results = [outputs(g, z, model.out_activation_, getattr(model, "quantiles_", None))]
    results[-1] = g.cast(results[-1], result_dtype(operator))
    for result, variable in zip(results, operator.outputs, strict=True):
        g("Identity", result, output=variable.full_name)


def register(cls: type) -> None:
    """Teach skl2onnx one estimator class."""
    is_classifier_class = issubclass(cls, ClassifierMixin)
    flags = ["zipmap", "nocl", "output_class_labels"] if is_classifier_class else []
    update_registered_converter(
        cls,
        "FastMLPClassifier" if is_classifier_class else "FastMLPRegressor",
        declare_outputs,
        convert,
        options=dict.fromkeys(["own_dtype", *flags], (True, False)),
    )
