"""The time of a prediction, the size of a file, and how a fit grows with the rows."""

import tempfile
import timeit
import tracemalloc
from functools import partial
from pathlib import Path

import pandas as pd
from sklearn.datasets import make_classification

import fastmlp
from benchmarks.tabular.accuracy import fit_seconds, heading, ours, row
from benchmarks.tabular.tables import Table

MANY_ROWS = 50_000


def report_serving(tables: dict[str, Table]) -> None:
    """Print the best of five timings of one record, and of many rows of a DataFrame."""
    heading(
        "Table", "Columns", "One record (µs)", "Many rows (µs each)", "File (kB)", "Over weights"
    )
    for name, table in tables.items():
        X, X_test, y, _ = table.split()
        model = ours(table).fit(X, y)
        records = X_test[:200].to_dict("records")
        many = pd.concat([X_test] * (MANY_ROWS // len(X_test) + 1))[:MANY_ROWS]

        def one_by_one(model: fastmlp.TabularRegressor = model, records: list = records) -> None:
            for record in records:
                model.predict([record])

        one = min(timeit.repeat(one_by_one, number=1)) / len(records)
        each = min(timeit.repeat(partial(model.predict, many), number=1)) / MANY_ROWS
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model.npz"))
            size = path.stat().st_size
        spreads = [member.spread for member in model._ensemble.members if member.spread]
        arrays = [a for n in model.networks_ for a in (*n.coefs_, *n.intercepts_)]
        weights = sum(a.nbytes for a in arrays + [a for n in spreads for a in n.coefs])
        times = f"{1e6 * one:.0f}", f"{1e6 * each:.1f}"
        row(name, X.shape[1], *times, f"{size / 1e3:,.0f}", f"{size / weights:.2f}")


def report_scaling(sizes: tuple[int, ...] = (10_000, 100_000, 1_000_000)) -> None:
    """Print one split's time and peak traced memory, beyond X itself, on 30 continuous columns."""
    model = fastmlp.TabularClassifier(n_splits=1, random_state=0)
    heading("Rows", "Fit (s)", "Peak memory (MB)")
    for n_rows in sizes:
        X, y = make_classification(n_rows, 30, n_informative=15, random_state=0)
        tracemalloc.start()
        seconds = fit_seconds(model, X, y)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        row(f"{n_rows:,}", f"{seconds:.1f}", f"{peak / 1e6:,.0f}")
