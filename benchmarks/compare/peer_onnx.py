"""Inference engines on their best graph: Gemm, Relu and Softmax nodes, and nothing else."""

from collections.abc import Callable
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper


def _graph(model: Any) -> bytes:
    nodes, constants, values = [], [], "X"
    for layer, arrays in enumerate(zip(model.coefs_, model.intercepts_, strict=True)):
        names = [f"coef{layer}", f"intercept{layer}"]
        constants += map(numpy_helper.from_array, arrays, names)
        nodes.append(helper.make_node("Gemm", [values, *names], [f"z{layer}"]))
        function = "Softmax" if layer == len(model.coefs_) - 1 else "Relu"
        nodes.append(helper.make_node(function, [f"z{layer}"], [values := f"a{layer}"]))
    first, last = (
        helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, width])
        for name, width in [("X", model.n_features_in_), (values, model.n_outputs_)]
    )
    graph = helper.make_graph(nodes, "mlp", [first], [last], constants)
    opsets = [helper.make_opsetid("", 17)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()


def prepare(model: Any, X: np.ndarray, threads: int) -> Callable[[], np.ndarray]:
    """Return ONNX Runtime's call for the probabilities of a multiclass ReLU model."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(_graph(model), options, ["CPUExecutionProvider"])
    outputs, feed = [session.get_outputs()[0].name], {"X": X}
    return lambda: session.run(outputs, feed)[0]


def prepare_openvino(model: Any, X: np.ndarray) -> Callable[[], np.ndarray]:
    """Return OpenVINO's, at its default precision, for this shape and without copies."""
    import openvino

    core = openvino.Core()
    graph = core.read_model(_graph(model))
    graph.reshape(list(X.shape))
    request = core.compile_model(graph, "CPU").create_infer_request()
    return lambda: request.infer([X], share_inputs=True, share_outputs=True)[0]
