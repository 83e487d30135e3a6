"""Exports a Network, an estimator, or a pipeline that ends in one."""

from importlib.util import find_spec
from typing import Any

import numpy as np

from fastmlp._export.onnx_inputs import feed_of, first_rows, signatures
from fastmlp._network import Network
from fastmlp._network.network import OUTPUT_FOR_LOSS
from fastmlp._typing import Data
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
        At least one row of input. A pipeline's graph is checked on the first 100.
        A DataFrame gives the graph one input of shape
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
    from fastmlp._export.onnx_pipeline import pipeline_to_onnx

    return pipeline_to_onnx(model, X, target_opset)


def network_to_onnx(network: Network, X: Data, target_opset: int | None) -> Any:
    from fastmlp._export.onnx_graph import Graph, logits, outputs

    g, rows = Graph(np.dtype(network.dtype)), first_rows(X)
    shape = network.predict(rows).shape
    inputs = signatures(feed_of(X, g.dtype))
    z = logits(g, network, g("Concat", *(g.cast(name, g.dtype) for name in inputs), axis=1))
    is_list = network.loss == "quantile" and np.ndim(network.quantile)
    function = OUTPUT_FOR_LOSS.get(network.loss, "identity")
    z = outputs(g, z, function, network.quantile if is_list else None)
    name = g("Identity", z, output="variable_1" if "variable" in inputs else "variable")
    return g.model(inputs, {name: (g.dtype, [None, shape[1]])}, target_opset)
