"""Exports a Network, an estimator, or a pipeline that ends in one."""

from functools import partial
from importlib.util import find_spec
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from fastmlp._estimators.base import BaseMLP
from fastmlp._estimators.datasets import take_rows
from fastmlp._network import Network
from fastmlp._network.arrays import as_matrix
from fastmlp._network.network import OUTPUT_FOR_LOSS
from fastmlp._typing import Array, Data, FloatType
from fastmlp.tabular import TabularClassifier, TabularRegressor


def to_onnx(
    model: Any, X: Data, *, target_opset: int | None = None, coverage: float | None = None
) -> Any:
    """Export a fitted model to ONNX. This needs ``pip install fastmlp[onnx]``.

    The network computes in the model's own dtype. A classifier has the outputs "label" and
    "probabilities"; a regressor or a Network has "variable", of shape (n_samples, n_outputs).
    A TabularRegressor also has "interval". The Tabular estimators take dates as seconds since 1970.

    Parameters
    ----------
    model : MLPClassifier, MLPRegressor, TabularClassifier, TabularRegressor, Network or Pipeline
        A pipeline must end in one of the two MLPs, and skl2onnx must know its other steps.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        At least one row of input. A DataFrame gives the graph one input of shape
        (n_samples, 1) for each column. Anything else gives one dense input, "X"; numbers other
        than float32 and float64 are declared in the model's dtype.
    target_opset : int, optional
        The ONNX operator set, at least 13. By default a recent one that ONNX Runtime runs.
    coverage : float, optional
        Of a TabularRegressor's "interval"; by default 0.9.

    Returns
    -------
    onnx.ModelProto

    Examples
    --------
    >>> from fastmlp import MLPClassifier
    >>> X = np.array([[0.0], [1.0]])
    >>> model = MLPClassifier(solver="lbfgs", random_state=0).fit(X, ["no", "yes"])
    >>> [output.name for output in to_onnx(model, X).graph.output]
    ['label', 'probabilities']
    """
    if find_spec("skl2onnx") is None:
        raise ImportError("to_onnx needs skl2onnx: pip install 'fastmlp[onnx]'.")
    if target_opset is not None and target_opset < 13:
        raise ValueError(f"target_opset must be at least 13, not {target_opset}.")
    if coverage is not None and not isinstance(model, TabularRegressor):
        raise ValueError("coverage is used only with a TabularRegressor.")
    if isinstance(model, TabularClassifier | TabularRegressor):
        from fastmlp._export.onnx_ensemble import ensemble_to_onnx

        return ensemble_to_onnx(model, X, target_opset, coverage)
    if isinstance(model, Network):
        return network_to_onnx(model, X, target_opset)
    return pipeline_to_onnx(model, X, target_opset)


def first_row(X: Data) -> Data:
    return X.tocsr()[:1].toarray() if sparse.issparse(X) else take_rows(X, slice(1))


def as_input(row: Data, dtype: FloatType) -> Array:
    """Return a dense row, with numbers other than float32 and float64 in `dtype`."""
    array = np.asarray(row)
    is_converted = array.dtype.kind in "biuf" and array.dtype not in (np.float32, np.float64)
    return array.astype(dtype) if is_converted else array


def network_to_onnx(network: Network, X: Data, target_opset: int | None) -> Any:
    from fastmlp._export.onnx_graph import Graph, Signature, dtype_of, logits, outputs

    predicted, g = network.predict(first_row(X)), Graph(np.dtype(network.dtype))
    inputs: dict[str, Signature]
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        inputs = {str(each.name): (dtype_of(each), [None, 1]) for each in frame.iter_columns()}
    else:
        row = as_input(as_matrix(first_row(X)), g.dtype)
        inputs = {"X": (row.dtype, [None, row.shape[1]])}
    z = logits(g, network, g("Concat", *(g.cast(name, g.dtype) for name in inputs), axis=1))
    is_list = network.loss == "quantile" and np.ndim(network.quantile)
    function = OUTPUT_FOR_LOSS.get(network.loss, "identity")
    z = outputs(g, z, function, network.quantile if is_list else None)
    name = g("Identity", z, output="variable_1" if "variable" in inputs else "variable")
    return g.model(inputs, {name: (g.dtype, [None, predicted.shape[1]])}, target_opset)


def pipeline_to_onnx(model: Any, X: Data, target_opset: int | None) -> Any:
    import skl2onnx

    from fastmlp._export.onnx_converter import register
    from fastmlp._export.onnx_tables import export_on_columns

    final = model
    while isinstance(final, Pipeline):
        final = final[-1]
    if not isinstance(final, BaseMLP):
        raise TypeError(
            "to_onnx takes one of fastmlp's models, or a Pipeline that ends in its MLPClassifier "
            f"or MLPRegressor, not {type(final).__name__}."
        )
    model.predict(first_row(X))  # refuses an unfitted model, and columns that are not the model's
    register(type(final))
    options = {"own_dtype": True} | ({"zipmap": False} if is_classifier(final) else {})
    convert = partial(
        skl2onnx.to_onnx, model, target_opset=target_opset, options={id(final): options}
    )
    if isinstance(frame := nw.from_native(X, pass_through=True), nw.DataFrame):
        return export_on_columns(model, frame, lambda types: convert(initial_types=types))
    return convert(as_input(first_row(X), final._weights_dtype()))
