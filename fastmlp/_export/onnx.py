"""Exports estimators, and pipelines that end in one, through skl2onnx."""

from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline

from fastmlp._estimators.base import BaseMLP
from fastmlp._estimators.datasets import take_rows
from fastmlp._typing import Data


def to_onnx(model: Any, X: Data, *, target_opset: int | None = None) -> Any:
    """Export a fitted model to ONNX. This needs ``pip install fastmlp[onnx]``.

    The network computes in the model's own dtype. A classifier has the outputs "label" and
    "probabilities"; a regressor has "variable", of shape (n_samples, n_outputs).

    Parameters
    ----------
    model : MLPClassifier, MLPRegressor or Pipeline
        A pipeline must end in one of the two, and skl2onnx must know its other steps.
    X : array-like, DataFrame or sparse matrix of shape (n_samples, n_features)
        At least one row of input. A pandas DataFrame gives the graph one input of shape
        (n_samples, 1) for each column. Anything else gives one dense input, "X"; numbers other
        than float32 and float64 are declared in the model's dtype.
    target_opset : int, optional
        The ONNX operator set, at least 13. By default the newest that skl2onnx supports.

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
    try:
        import skl2onnx

        from fastmlp._export.onnx_graph import register
    except ModuleNotFoundError as error:
        raise ImportError("to_onnx needs skl2onnx: pip install 'fastmlp[onnx]'.") from error

    final = model
    while isinstance(final, Pipeline):
        final = final[-1]
    if not isinstance(final, BaseMLP):
        raise TypeError(
            "to_onnx takes fastmlp's MLPClassifier or MLPRegressor, or a Pipeline that ends in "
            f"one, not {type(final).__name__}."
        )
    if target_opset is not None and target_opset < 13:
        raise ValueError(f"target_opset must be at least 13, not {target_opset}.")
    row = X.tocsr()[:1].toarray() if sparse.issparse(X) else take_rows(X, slice(1))
    model.predict(row)  # refuses an unfitted model, and columns that are not the model's
    if not hasattr(row, "iloc"):
        row = np.asarray(row)
        if row.dtype.kind in "biuf" and row.dtype not in (np.float32, np.float64):
            row = row.astype(final._network().dtype)
    register(type(final))
    options = {id(final): {"zipmap": False}} if is_classifier(final) else None
    return skl2onnx.to_onnx(model, row, target_opset=target_opset, options=options)
