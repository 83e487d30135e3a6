"""Loads MNIST (LeCun, Cortes and Burges) for the examples."""

import os
from pathlib import Path

import numpy as np
from sklearn.datasets import fetch_openml


def load_mnist(dtype: str = "float32") -> tuple[np.ndarray, np.ndarray]:
    """Return pixels (70000, 784) in [0, 1] and digits; the last 10,000 rows are the test set.

    Reads mnist.npz from the folder in FASTMLP_DATA, or else downloads from OpenML.
    """
    if folder := os.environ.get("FASTMLP_DATA"):
        with np.load(Path(folder, "mnist.npz")) as archive:
            X, y = archive["X"], archive["y"]
    else:
        X, y = fetch_openml("mnist_784", version=1, return_X_y=True, as_frame=False)
    return np.divide(X, 255, dtype=dtype, order="C"), y.astype(int)
