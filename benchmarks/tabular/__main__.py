"""Measure the tabular estimators. FASTMLP_DATA names the folder of the tables.

python -m benchmarks.tabular accuracy        # test error against CatBoost
python -m benchmarks.tabular held-out        # the same, on tables that chose no default
python -m benchmarks.tabular time            # fit time against CatBoost
python -m benchmarks.tabular intervals       # coverage, and the interval score against CatBoost
python -m benchmarks.tabular interval-cost   # what intervals add to a fit
python -m benchmarks.tabular serving         # one record, many rows, and the file's size
python -m benchmarks.tabular scaling         # time and memory up to a million rows

Names of tables after the report choose a subset.
"""

import argparse

from benchmarks.tabular import accuracy, serving
from benchmarks.tabular.tables import HELD_OUT, OTHERS, tuning_tables

REPORTS = {
    "accuracy": accuracy.report_accuracy,
    "held-out": accuracy.report_accuracy,
    "time": accuracy.report_time,
    "intervals": accuracy.report_intervals,
    "interval-cost": accuracy.report_interval_cost,
    "serving": serving.report_serving,
}


def main() -> None:
    """Print the chosen report as Markdown."""
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("report", choices=[*REPORTS, "scaling"])
    parser.add_argument("tables", nargs="*")
    arguments = parser.parse_args()
    if arguments.report == "scaling":
        serving.report_scaling()
        return
    usual = HELD_OUT if arguments.report == "held-out" else tuning_tables()
    known = OTHERS | usual
    if unknown := sorted(set(arguments.tables) - known.keys()):
        parser.error(f"there are no tables {unknown}; choose from {sorted(known)}")
    REPORTS[arguments.report]({name: known[name] for name in arguments.tables or usual})


if __name__ == "__main__":
    main()
