"""Exports an MLP, or a pipeline that ends in one, through skl2onnx.

skl2onnx changes names, and casts columns that it joins to the type of the first. So it sees all
numbers as floats of one type, and the real inputs are put in front of its graph afterwards.
"""

from typing import Any

import numpy as np
import onnx
import skl2onnx
from onnx.reference import ReferenceEvaluator
from skl2onnx.common import data_types
from sklearn.base import is_classifier
from sklearn.compose import ColumnTransformer
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder

from fastmlp._estimators.base import BaseMLP
from fastmlp._export.onnx_converter import register
from fastmlp._export.onnx_graph import Graph, declared
from fastmlp._export.onnx_inputs import Feed, feed_of, first_rows, signatures
from fastmlp._typing import Array, Data, FloatType

PREFIX = "pipeline/"
TENSOR_TYPES = {
    np.dtype(np.float32): data_types.FloatTensorType,
    np.dtype(np.float64): data_types.DoubleTensorType,
    np.dtype(object): data_types.StringTensorType,
}


def pipeline_to_onnx(model: Any, X: Data, target_opset: int | None) -> onnx.ModelProto:
    final = model
    while isinstance(final, Pipeline):
        final = final[-1]
    if not isinstance(final, BaseMLP):
        raise TypeError(
            "to_onnx takes one of fastmlp's models, or a Pipeline that ends in its MLPClassifier "
            f"or MLPRegressor, not {type(final).__name__}."
        )
    # This also refuses an unfitted model, and columns that are not the model's.
    expected = (model.predict_proba if is_classifier(final) else model.predict)(first_rows(X))
    register(type(final))
    own = {"own_dtype": True} | ({"zipmap": False} if is_classifier(final) else {})
    options = {"target_opset": target_opset, "options": {id(final): own}}
    feed = feed_of(X, final._weights_dtype())
    if all(values.dtype in (np.float32, object) for values in feed.values()):
        exported = convert(model, feed, np.dtype(np.float32), options)
    else:
        try:
            exported = convert(model, feed, np.dtype(np.float64), options)
        except (RuntimeError, onnx.shape_inference.InferenceError):  # some steps need float32
            exported = convert(model, feed, np.dtype(np.float32), options)
    if model is not final:
        check_results(exported, feed, expected, tolerance=0.1 if final.precision else 0.01)
    return exported


def check_results(exported: onnx.ModelProto, feed: Feed, expected: Array, tolerance: float) -> None:
    """Refuse a graph in which skl2onnx has mistranslated a step, as far as ONNX can tell."""
    text = [values for values in feed.values() if values.dtype == object]
    if not all(isinstance(cell, str) for values in text for cell in values.flat):
        return  # ONNX has no missing text
    try:
        results: Any = ReferenceEvaluator(exported).run(None, feed)
    except Exception:  # this evaluator lacks some operators that ONNX Runtime has
        return
    gap = np.abs(results[-1].ravel() - expected.ravel()).max()
    if not gap <= tolerance * np.abs(expected).max():
        raise ValueError(
            f"The ONNX graph would differ from the pipeline by {gap:.3g} on the rows given: "
            "skl2onnx does not translate one of its steps exactly. Replace that step, or apply it "
            "before the graph."
        )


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


def convert(model: Any, feed: Feed, floats: FloatType, options: dict[str, Any]) -> onnx.ModelProto:
    """Export with all numbers as `floats` inside, and the feed's names and types outside."""
    inner = {
        name: values.dtype if values.dtype == object else floats for name, values in feed.items()
    }
    shapes = {name: shape for name, (_, shape) in signatures(feed).items()}
    # Joining numbers here keeps their precision, as skl2onnx would round them to float32.
    is_joined = len(feed) > 1 and set(inner.values()) == {floats} and not takes_columns_apart(model)
    if is_joined:
        initial = [("X", TENSOR_TYPES[floats]([None, len(feed)]))]
    else:
        initial = [(name, TENSOR_TYPES[inner[name]](shapes[name])) for name in feed]
    exported: onnx.ModelProto = skl2onnx.to_onnx(model, initial_types=initial, **options)

    graph, g = onnx.compose.add_prefix(exported, PREFIX, inplace=True).graph, Graph(floats)
    if is_joined:
        columns = [g.cast(name, floats) for name in feed]
        g("Concat", *columns, axis=1, output=graph.input[0].name)
    else:
        for name, entry in zip(feed, graph.input, strict=True):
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
        result.name = g("Identity", result.name, output=f"{name}_1" if name in feed else name)
    nodes = [onnx.NodeProto.FromString(node.SerializeToString()) for node in g.nodes]
    del graph.node[:], graph.input[:]
    graph.node.extend(nodes)
    graph.initializer.extend(g.constants)
    graph.input.extend(declared(signatures(feed)))
    onnx.shape_inference.infer_shapes(exported, check_type=True, strict_mode=True)
    return exported
