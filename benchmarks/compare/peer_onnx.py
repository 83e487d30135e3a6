"""ONNX Runtime on a model converted by skl2onnx, without ZipMap."""

from collections.abc import Callable
from typing import Any

import joblib
import numpy as np
import onnxruntime
from skl2onnx import to_onnx


def prepare_forms(model: Any, X: np.ndarray) -> dict[str, Callable[[], np.ndarray]]:
    """Return calls that give the probabilities of X, on one thread and on all."""
    graph = to_onnx(model, X[:1], options={"zipmap": False}).SerializeToString()
    outputs, feed = ["probabilities"], {"X": X}

    def prepare(threads: int) -> Callable[[], np.ndarray]:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        return lambda: session.run(outputs, feed)[0]

    return {"one thread": prepare(1), "all threads": prepare(joblib.cpu_count())}
