"""Data sets from the folder in ``FASTMLP_DATA``, else stand-ins of the same shape and density."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.preprocessing import normalize, scale

Dataset = tuple[Any, np.ndarray]  # X, dense or CSR; y, class codes or float targets

FOLDER = Path(folder) if (folder := os.environ.get("FASTMLP_DATA")) else None
SOURCE = "real data" if FOLDER else "seeded stand-in data"


def linear_targets(X: Any, outputs: int) -> np.ndarray:
    """Return standardised (rows, outputs) targets that a network can learn from X."""
    return scale(X @ np.random.default_rng(1).standard_normal((X.shape[1], outputs)))


def linear_classes(X: Any, classes: int) -> np.ndarray:
    """Return learnable class codes among which every class occurs."""
    y = linear_targets(X, classes).argmax(axis=1)
    y[:classes] = np.arange(classes)
    return y


def noise(rows: int, features: int, dtype: str = "float32") -> Dataset:
    """Return ten classes of noise, built without temporaries so that memory can be measured."""
    rng = np.random.default_rng(0)
    if dtype == "uint8":
        X = rng.integers(256, size=(rows, features), dtype=dtype)
    else:
        X = rng.random((rows, features), dtype=dtype)
    return X, rng.integers(10, size=rows)


def mnist_pixels() -> Dataset:
    """MNIST (LeCun, Cortes, Burges): 70,000 x 784 uint8, 19% non-zero."""
    if FOLDER:
        with np.load(FOLDER / "mnist.npz") as archive:
            return archive["X"], archive["y"].astype(np.int64)
    # Each class inks its own half of the central 20 x 20 pixels more often than the other half.
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=70_000)
    ink_chance = np.pad(rng.choice([77, 116], (10, 20, 20)), ((0, 0), (4, 4), (4, 4)))
    ink_chance = ink_chance.reshape(10, 784).astype(np.uint8)  # out of 256
    X = rng.integers(256, size=(len(y), 784), dtype=np.uint8)
    X *= rng.integers(256, size=X.shape, dtype=np.uint8) < ink_chance[y]
    return X, y


def mnist() -> Dataset:
    """MNIST divided by 255."""
    X, y = mnist_pixels()
    return X / 255, y


def letter() -> Dataset:
    """UCI Letter Recognition (Slate): 20,000 x 16, standardised, 26 classes."""
    if FOLDER:
        table = pd.read_csv(FOLDER / "letter.csv.gz")
        y, _ = pd.factorize(table.pop("lettr"), sort=True)
        return scale(table), y
    X = np.random.default_rng(0).standard_normal((20_000, 16))
    return X, linear_classes(X, 26)


def diamonds() -> Dataset:
    """Diamond prices (ggplot2): 53,940 x 26 once one-hot encoded, standardised."""
    if FOLDER:
        table = pd.read_csv(FOLDER / "diamonds.csv.gz")
        y = scale(table.pop("price"))
        return scale(pd.get_dummies(table, dtype=float)), y
    X = np.random.default_rng(0).standard_normal((53_940, 26))
    return X, scale(np.abs(linear_targets(X, 4)).sum(axis=1))


def reviews() -> Dataset:
    """Amazon fine-food reviews (McAuley, Leskovec): 5,000 x 14,875 TF-IDF, 50 terms a row."""
    if FOLDER:
        table = pd.read_csv(FOLDER / "fine_foods.csv.gz")
        y, _ = pd.factorize(table["score"], sort=True)
        return TfidfVectorizer().fit_transform(table["review"]), y
    X = normalize(sparse.random(5000, 14_875, 0.00337, "csr", rng=np.random.default_rng(0)))
    return X, linear_classes(X, 2)


def digits() -> Dataset:
    """scikit-learn's bundled digits divided by 16: 1,797 x 64."""
    X, y = load_digits(return_X_y=True)
    return X / 16, y


def large_digits() -> Dataset:
    """The darker pixels of those digits, enlarged to 16 x 16 in a margin of 4: 1,797 x 576."""
    X, y = digits()
    images = np.where(X > 0.5, X, 0).reshape(-1, 8, 8).repeat(2, axis=1).repeat(2, axis=2)
    return np.pad(images, ((0, 0), (4, 4), (4, 4))).reshape(len(X), -1), y


def one_hot() -> Dataset:
    """20,000 rows of five numbers and twenty one-hot categories of 3 to 22 levels."""
    rng = np.random.default_rng(0)
    levels = [np.eye(count)[rng.integers(count, size=20_000)] for count in range(3, 23)]
    X = np.hstack([rng.standard_normal((20_000, 5)), *levels])
    return X, linear_classes(X, 4)


def embeddings(features: int, classes: int) -> Dataset:
    """16,384 dense normal rows."""
    X = np.random.default_rng(0).standard_normal((16_384, features), dtype="float32")
    return X, linear_classes(X, classes)


def standardised(source: Callable[[], Dataset]) -> Dataset:
    """The data behind a StandardScaler."""
    X, y = source()
    return scale(X), y


def iris() -> Dataset:
    """scikit-learn's bundled iris: 150 x 4."""
    return load_iris(return_X_y=True)
