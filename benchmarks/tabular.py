"""Compare the tabular estimators' defaults with scikit-learn's.

python -m benchmarks.tabular            # everything below
python -m benchmarks.tabular tuning     # test error against gradient boosting
python -m benchmarks.tabular held-out   # the same, on tables that no default was tuned on
python -m benchmarks.tabular time       # fit time against scikit-learn's MLP
python -m benchmarks.tabular scaling    # time and memory up to a million rows
"""

import argparse
import time
import tracemalloc
import warnings
from functools import partial

import numpy as np
from scipy.stats import gmean
from sklearn.base import BaseEstimator, is_classifier
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import HistGradientBoostingClassifier, HistGradientBoostingRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import root_mean_squared_error, zero_one_loss
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OrdinalEncoder, scale

import fastmlp
from benchmarks.tabular_tables import HELD_OUT, TABLES, TUNING, Split

N_SPLITS = 3
SCALING_SPLITS = 1  # splits train one after another, so the default five take five times as long


def boosting(is_classification: bool, split: Split, seed: int) -> Pipeline:
    """Default gradient boosting, with every text column as a native categorical."""
    text = make_column_selector(dtype_exclude=["number", "bool"])(split[0])
    # Boosting takes at most 255 levels, so the rarest beyond that share one.
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=255
    )
    model = HistGradientBoostingClassifier if is_classification else HistGradientBoostingRegressor
    return make_pipeline(
        make_column_transformer((codes, text), remainder="passthrough"),
        model(categorical_features=list(range(len(text))) or None, random_state=seed),
    )


def error_on(split: Split, model: BaseEstimator) -> float:
    """Fit, then return the classification error or the RMSE on the test rows."""
    X_train, X_test, y_train, y_test = split
    metric = zero_one_loss if is_classifier(model) else root_mean_squared_error
    return float(metric(y_test, model.fit(X_train, y_train).predict(X_test)))


def report_accuracy(names: list[str]) -> None:
    """Print each table's mean test error over the splits, and the ratios' geometric mean."""
    print("| Table | Rows | Columns | Metric | Boosting | fastmlp | Ratio |\n" + "|---" * 7 + "|")
    ratios = []
    for name in names:
        table = TABLES[name]
        ours = fastmlp.TabularClassifier if table.is_classification else fastmlp.TabularRegressor
        errors = []
        for seed, split in enumerate(table.splits(N_SPLITS)):
            models = boosting(table.is_classification, split, seed), ours(random_state=seed)
            errors.append([error_on(split, model) for model in models])
        their_error, our_error = np.mean(errors, axis=0)
        ratios.append(our_error / their_error)
        print(
            f"| {name} | {len(split[0]) + len(split[1]):,} | {split[0].shape[1]} "
            f"| {'error' if table.is_classification else 'RMSE'} "
            f"| {their_error:.5g} | {our_error:.5g} | {ratios[-1]:.3f} |",
            flush=True,
        )
    print(f"| Geometric mean | | | | | | {gmean(ratios):.3f} |")


def synthetic(is_classification: bool, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """A standardised table of 30 continuous columns, the widest kind once encoded."""
    if is_classification:
        X, y = make_classification(n_rows, 30, n_informative=15, random_state=0)
        return scale(X), y
    X, y = make_friedman1(n_rows, 30, noise=1.0, random_state=0)
    return scale(X), scale(y)


def fit_seconds(model: BaseEstimator, X: np.ndarray, y: np.ndarray) -> float:
    """Time one fit."""
    start = time.perf_counter()
    model.fit(X, y)
    return time.perf_counter() - start


def report_time(n_rows: int = 10_000) -> None:
    """Print the default fit's time on 10,000 x 30 as a multiple of scikit-learn's MLP's."""
    warnings.simplefilter("ignore", ConvergenceWarning)
    print("| Estimator | scikit-learn's MLP (s) | fastmlp (s) | Ratio |\n" + "|---" * 4 + "|")
    for pair in (
        (MLPClassifier, fastmlp.TabularClassifier),
        (MLPRegressor, fastmlp.TabularRegressor),
    ):
        X, y = synthetic(is_classifier(pair[0]()), n_rows)
        runs = [[fit_seconds(cls(random_state=seed), X, y) for cls in pair] for seed in range(3)]
        theirs, ours = np.median(runs, axis=0)
        print(f"| {pair[1].__name__} | {theirs:.1f} | {ours:.1f} | {ours / theirs:.2f} |")


def report_scaling(sizes: tuple[int, ...] = (10_000, 100_000, 1_000_000)) -> None:
    """Print a fit's time and peak traced memory, beyond X itself, as the rows grow."""
    model = fastmlp.TabularClassifier(n_splits=SCALING_SPLITS, random_state=0)
    print(f"{model} on 30 continuous columns.\n")
    print("| Rows | Fit (s) | Peak memory (MB) |\n" + "|---" * 3 + "|")
    for n_rows in sizes:
        X, y = synthetic(True, n_rows)
        tracemalloc.start()
        seconds = fit_seconds(model, X, y)
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        print(f"| {n_rows:,} | {seconds:.1f} | {peak / 1e6:,.0f} |", flush=True)


REPORTS = {
    "tuning": partial(report_accuracy, TUNING),
    "held-out": partial(report_accuracy, HELD_OUT),
    "time": report_time,
    "scaling": report_scaling,
}


def main() -> None:
    """Print the chosen report, or all of them, as Markdown."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("report", nargs="?", choices=REPORTS)
    chosen = parser.parse_args().report
    for name in [chosen] if chosen else REPORTS:
        print(f"\n## {name}\n")
        REPORTS[name]()


if __name__ == "__main__":
    main()
