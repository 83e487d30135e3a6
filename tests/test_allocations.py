"""What is allocated and kept, as tracemalloc sees it. The engine's buffers are traced too."""

import gc
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import polars as pl
import pytest
from models import classifier, regressor, task
from scipy import sparse


def traced(call):
    """Returns the bytes that the call keeps, and its peak."""
    call()  # imports and caches
    tracemalloc.start()
    try:
        call()
        gc.collect()
        return tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("source", ["float32", "float64", "uint8"])
@pytest.mark.parametrize("settings", [{}, {"early_stopping": True}, {"solver": "lbfgs"}], ids=str)
def test_x_is_not_copied(source, settings):
    X, y = np.ones((20_000, 400), source), np.arange(20_000) % 3
    model = classifier(dtype="float32", batch_size=100, max_iter=1, n_threads=2, **settings)
    assert traced(lambda: model.fit(X, y).predict(X))[1] < X.size / 2


def test_sparse_input_is_never_made_dense():
    X, y = sparse.eye_array(10_000, format="csc"), np.arange(10_000) % 3
    model = classifier(batch_size=1000, max_iter=1, early_stopping=True, n_threads=2)
    assert traced(lambda: model.fit(X, y).predict(X))[1] < 10_000**2 / 10


def test_labels_are_never_one_hot():
    X, y = np.ones((20_000, 2)), np.arange(20_000) % 500
    model = classifier(batch_size=50, max_iter=1, n_threads=2)
    assert traced(lambda: model.fit(X, y).predict(X))[1] < 20_000 * 500 / 2


def test_state_does_not_grow_with_the_rows():
    small, large = (
        len(pickle.dumps(regressor(early_stopping=True).fit(*task(rows)[::2])))
        for rows in (100, 10_000)
    )
    assert abs(large - small) < 50


def test_repeated_calls_keep_nothing():
    X, y, _ = task(16)
    model, compressed, bad = classifier(dropout=0.1), sparse.csr_array(X), X * np.nan

    def calls():
        for _ in range(1000):
            model.partial_fit(X, y, classes=[0, 1, 2]).predict_proba(compressed)
            model.loss_curve_.clear()
            with pytest.raises(ValueError, match="NaN"):
                model.predict(bad)

    assert traced(calls)[0] < 16_000  # less than the smallest object in each round


@pytest.mark.parametrize(
    "form",
    [
        np.asfortranarray,
        pd.DataFrame,
        lambda X: pd.DataFrame(X).astype({0: "float32", 1: bool}),
        pl.DataFrame,
    ],
)
def test_prediction_reads_columns_in_place(form):
    X = np.ones((20_000, 100))
    model, held = regressor(n_threads=2).fit(form(X[:20]), np.arange(20)), form(X)
    assert traced(lambda: model.predict(held))[1] < X.size
