"""Test error, fit time and intervals, beside CatBoost at its defaults."""

import time
from typing import Any
from unittest import mock

import catboost
import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

import fastmlp
from benchmarks.tabular.tables import Table
from fastmlp.tabular._goals import Numbers

COVERAGES = (0.8, 0.9, 0.95)


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*titles: str) -> None:
    row(*titles)
    print("|---" * len(titles) + "|")


def ours(table: Table) -> Any:
    cls = fastmlp.TabularClassifier if table.is_classification else fastmlp.TabularRegressor
    return cls(random_state=0)


def theirs(table: Table, X: pd.DataFrame, **settings: Any) -> Any:
    """CatBoost, with every text column as a category."""
    cls = catboost.CatBoostClassifier if table.is_classification else catboost.CatBoostRegressor
    text = list(X.select_dtypes(exclude=["number", "bool"]))
    return cls(cat_features=text, verbose=0, allow_writing_files=False, **settings)


def filled(X: pd.DataFrame) -> pd.DataFrame:
    """CatBoost refuses a missing level."""
    return X.fillna(dict.fromkeys(X.select_dtypes(exclude=["number", "bool"]), ""))


def error_of(model: Any, table: Table, X: pd.DataFrame, y: pd.Series) -> float:
    """1 - AUC for two classes, the log loss for more, and RMSE for regression."""
    if not table.is_classification:
        return root_mean_squared_error(y, model.predict(X))
    probabilities = model.predict_proba(X)
    if probabilities.shape[1] == 2:
        return 1 - roc_auc_score(y, probabilities[:, 1])
    return log_loss(y, probabilities, labels=model.classes_)


def fit_seconds(model: Any, X: Any, y: Any) -> float:
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def report_accuracy(tables: dict[str, Table]) -> None:
    """Print each table's test error. CatBoost runs only where its error is not on record."""
    heading("Table", "Rows", "Columns", "Metric", "CatBoost", "fastmlp", "Ratio")
    ratios = []
    for name, table in tables.items():
        X, X_test, y, y_test = table.split()
        our_error = error_of(ours(table).fit(X, y), table, X_test, y_test)
        their_error = table.catboost_error or error_of(
            theirs(table, X).fit(filled(X), y), table, filled(X_test), y_test
        )
        ratios.append(our_error / their_error)
        metric = "1 - AUC" if y.nunique() == 2 else "log loss"
        size = f"{len(X) + len(X_test):,}", X.shape[1]
        errors = f"{their_error:.5g}", f"{our_error:.5g}", f"{ratios[-1]:.3f}"
        row(name, *size, metric if table.is_classification else "RMSE", *errors)
    row("Geometric mean", *[""] * 5, f"{gmean(ratios):.3f}")


def report_time(tables: dict[str, Table]) -> None:
    """Print the time of one default fit of each library, on all cores."""
    heading("Table", "CatBoost (s)", "fastmlp (s)", "Ratio")
    times = []
    for name, table in tables.items():
        X, _, y, _ = table.split()
        pair = fit_seconds(theirs(table, X), filled(X), y), fit_seconds(ours(table), X, y)
        times.append(pair)
        row(name, f"{pair[0]:.2f}", f"{pair[1]:.2f}", f"{pair[1] / pair[0]:.2f}")
    for name, pair in ("Total", np.sum(times, 0)), ("Geometric mean", gmean(times)):
        row(name, f"{pair[0]:.2f}", f"{pair[1]:.2f}", f"{pair[1] / pair[0]:.2f}")


def interval_score(bounds: np.ndarray, y: np.ndarray, coverage: float) -> float:
    """The mean width, plus 2 / (1 - coverage) times the mean miss (Gneiting and Raftery, 2007)."""
    low, high = bounds.T
    misses = np.maximum(low - y, 0) + np.maximum(y - high, 0)
    return float(np.mean(high - low + 2 / (1 - coverage) * misses))


def catboost_bounds(table: Table) -> np.ndarray:
    """Return (coverages, test rows, 2) from one MultiQuantile model, sorted so as not to cross."""
    X, X_test, y, _ = table.split()
    levels = sorted(
        round((1 + side * coverage) / 2, 3) for coverage in COVERAGES for side in (-1, 1)
    )
    model = theirs(table, X, loss_function=f"MultiQuantile:alpha={','.join(map(str, levels))}")
    quantiles = np.sort(model.fit(filled(X), y).predict(filled(X_test)), axis=1)
    return np.array([quantiles[:, [2 - k, 3 + k]] for k in range(len(COVERAGES))])


def report_intervals(tables: dict[str, Table]) -> None:
    """Print the share of test rows covered, and the interval score over CatBoost's."""
    heading("Table", "Test rows", *(f"Covered at {c}" for c in COVERAGES), "Score ratio")
    ratios = []
    for name, table in tables.items():
        if table.is_classification:
            continue
        X, X_test, y, y_test = table.split()
        model, truth = ours(table).fit(X, y), y_test.to_numpy()
        bounds = [model.predict_interval(X_test, coverage) for coverage in COVERAGES]
        covered = [f"{np.mean((b[:, 0] <= truth) & (truth <= b[:, 1])):.3f}" for b in bounds]
        our_score, their_score = (
            np.mean([interval_score(b, truth, c) for b, c in zip(each, COVERAGES, strict=True)])
            for each in (bounds, catboost_bounds(table))
        )
        ratios.append(our_score / their_score)
        row(name, f"{len(truth):,}", *covered, f"{ratios[-1]:.2f}")
    row("Geometric mean", *[""] * 4, f"{gmean(ratios):.2f}")


def report_interval_cost(tables: dict[str, Table]) -> None:
    """Print what intervals add to a fit, from the best of three interleaved pairs."""
    heading("Table", "Without (s)", "With (s)", "Added")
    for name, table in tables.items():
        if table.is_classification:
            continue
        X, _, y, _ = table.split()
        pairs = []
        for _ in range(3):
            with mock.patch.object(Numbers, "has_intervals", False):
                without = fit_seconds(ours(table), X, y)
            pairs.append((without, fit_seconds(ours(table), X, y)))
        without, whole = np.min(pairs, 0)
        row(name, f"{without:.2f}", f"{whole:.2f}", f"{whole / without - 1:.0%}")
