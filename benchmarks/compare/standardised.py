"""What centring costs on data that was mostly zeros."""

from functools import partial

import fastmlp

from ..suite.workloads import STANDARDISED, UNSCALED
from .harness import Options, Runner, race
from .report import Table, at_most, time_cells
from .runners import fastmlp_fit


def standardised(options: Options) -> list[Table]:
    """Standardised images and one-hot tables against the same data unscaled."""
    table = Table("Standardised data")
    for name, unscaled in options.select(UNSCALED):
        pair = {"unscaled": unscaled, "standardised": STANDARDISED[name]}
        calls = {
            "fit": [fastmlp_fit(workload, form) for form, workload in pair.items()],
            "predict": [
                Runner(form, partial(workload.fit(fastmlp).predict, workload.load()[0]))
                for form, workload in pair.items()
            ],
        }
        for call, runners in calls.items():
            timings = race(runners, options.repeats)
            ratio = timings["standardised"].seconds / timings["unscaled"].seconds
            cells = {**time_cells(timings), "Time over unscaled": ratio, **at_most(ratio, 1.2)}
            table.rows.append({"Data": name, "Call": call, **cells})
    return [table]
