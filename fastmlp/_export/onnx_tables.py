"""Gives an exported pipeline one input for each column of a DataFrame, by name and type.

skl2onnx changes names, and casts columns that it joins to the type of the first. So it sees all
numbers as floats of one type, and the real inputs are put in front of its graph afterwards.
"""

from collections.abc import Callable
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
import onnx
from skl2onnx.common import data_types
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from fastmlp._export.onnx_graph import Graph, declared, dtype_of

PREFIX = "pipeline/"
TENSOR_TYPES = {
    np.dtype(np.float32): data_types.FloatTensorType,
    np.dtype(np.float64): data_types.DoubleTensorType,
    np.dtype(object): data_types.StringTensorType,
}


def takes_columns_apart(model: Any) -> bool:
    while isinstance(model, Pipeline):
        model = next(step for _, step in model.steps if step not in (None, "passthrough"))
    return isinstance(model, ColumnTransformer | OneHotEncoder | OrdinalEncoder)


def impute_doubles(g: Graph, node: onnx.NodeProto) -> None:
    """Replace an Imputer, which ONNX Runtime has only for float32."""
    settings = {each.name: onnx.helper.get_attribute_value(each) for each in node.attribute}
    x, marker = node.input[0], settings["replaced_value_float"]
    is_missing = g("IsNaN", g.cast(x, np.float32)) if np.isnan(marker) else g("Equal", x, marker)
    g("Where", is_missing, settings["imputed_value_floats"], x, output=node.output[0])


def export_on_columns(
    model: Any, frame: nw.DataFrame[Any], convert: Callable[[list[tuple[str, Any]]], Any]
) -> onnx.ModelProto:
    """`convert` calls skl2onnx with the given initial types."""
    dtypes = {str(column.name): dtype_of(column) for column in frame.iter_columns()}
    numeric = [dtype for dtype in dtypes.values() if dtype.kind != "O"]
    floats = np.dtype(np.float32 if set(numeric) == {np.dtype(np.float32)} else np.float64)
    inner = {name: dtype if dtype.kind == "O" else floats for name, dtype in dtypes.items()}
    # Joining numbers here keeps their precision, as skl2onnx would round them to float32.
    is_joined = len(numeric) == len(dtypes) and not takes_columns_apart(model)
    if is_joined:
        exported = convert([("X", TENSOR_TYPES[floats]([None, len(dtypes)]))])
    else:
        exported = convert([(name, TENSOR_TYPES[inner[name]]([None, 1])) for name in dtypes])

    graph, g = onnx.compose.add_prefix(exported, PREFIX, inplace=True).graph, Graph(floats)
    if is_joined:
        columns = [g.cast(name, floats) for name in dtypes]
        g("Concat", *columns, axis=1, output=graph.input[0].name)
    else:
        for name, entry in zip(dtypes, graph.input, strict=True):
            g.cast(name, inner[name], output=entry.name)
    inferred = onnx.shape_inference.infer_shapes(exported).graph
    types = {v.name: v.type.tensor_type.elem_type for v in [*inferred.input, *inferred.value_info]}
    for node in graph.node:
        if node.op_type == "Imputer" and types.get(node.input[0]) == onnx.TensorProto.DOUBLE:
            impute_doubles(g, node)
        else:
            g.nodes.append(node)
    for result in graph.output:
        name = result.name.removeprefix(PREFIX)
        result.name = g("Identity", result.name, output=f"{name}_1" if name in dtypes else name)
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in g.nodes]
    del graph.node[:], graph.input[:]
    graph.node.extend(nodes)
    graph.initializer.extend(g.constants)
    graph.input.extend(declared({name: (dtype, [None, 1]) for name, dtype in dtypes.items()}))
    return exported  # type: ignore[no-any-return]
