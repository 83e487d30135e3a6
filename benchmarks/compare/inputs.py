"""What other kinds of input, and early stopping, add to a fit or a prediction."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import neural_network

import fastmlp

from ..suite import data
from ..suite.holders import CALLS, HOLDERS, MANY_ROWS, SHAPES, prepare
from ..suite.workloads import TRAINING, Workload
from .harness import Options, Runner, race, speedup
from .report import Table, at_least, at_most, time_cells
from .runners import SKLEARN, fastmlp_fit

MNIST = TRAINING["mnist-adam-100"]
# uint8 is compared with the same unscaled values held as floats.
PIXELS = replace(MNIST, source=data.mnist_pixels).but(dtype="float32")

LAYOUTS = {"Fortran order": np.asfortranarray, "DataFrame": pd.DataFrame}
CASES = {"mnist-adam-100, uint8": (PIXELS, "uint8")} | {
    f"{name}, {variant}": (TRAINING[name], variant)
    for name in ["mnist-adam-100", "letter-default"]
    for variant in ["early stopping", *LAYOUTS]
}


def _fit_on(workload: Workload, X: Any) -> Runner:
    return Runner("variant", partial(workload.estimator(fastmlp).fit, X, workload.load()[1]))


def inputs(options: Options) -> list[Table]:
    """uint8, early stopping, Fortran order and DataFrames against the plain case."""
    table = Table("Inputs")
    for name, (workload, variant) in options.select(CASES):
        X = workload.load()[0]
        if variant in LAYOUTS:
            held = LAYOUTS[variant](np.asfortranarray(X))
            conversion = Runner("conversion", partial(np.ascontiguousarray, held))
            runners = [_fit_on(workload, held), conversion]
        elif variant == "uint8":
            runners = [_fit_on(workload, X.astype(np.uint8))]
        else:
            runners = [_fit_on(workload.but(early_stopping=True), X)]
        timings = race([fastmlp_fit(workload, "plain"), *runners], options.repeats)
        ms = {key: 1e3 * timing.seconds for key, timing in timings.items()}
        ratio = ms["variant"] / ms["plain"]
        table.rows.append(
            {
                "Case": name,
                "Plain (ms)": ms["plain"],
                "This case (ms)": ms["variant"],
                "Extra (ms)": ms["variant"] - ms["plain"],
                "One NumPy conversion (ms)": ms.get("conversion"),
                "Time over plain": ratio,
                **({} if variant in LAYOUTS else at_most(ratio, 1.2)),
            }
        )
    table.notes.append("Fortran order and DataFrames should cost about one conversion extra.")
    return [table]


SPEEDUPS = {"predict, 1 row": 10, "partial_fit, 32 rows": 12, "score, 2,000 rows": 4}


def frames(options: Options) -> list[Table]:
    """Lists, pandas and Polars against scikit-learn, and many rows against an array."""
    few, many = Table("Input as people hold it"), Table("Many rows against a C-ordered array")
    cases = {
        f"{call}, {holder}, {shape}": (call, holder, shape)
        for call in CALLS
        for holder in HOLDERS
        for shape in SHAPES
        if holder != "array" and (call, holder) != (MANY_ROWS, "list")
    }
    for name, (call, holder, shape) in options.select(cases):
        ours = Runner("fastmlp", prepare(fastmlp, call, holder, shape))
        if call == MANY_ROWS:
            array = Runner("array", prepare(fastmlp, call, "array", shape))
            timings = race([ours, array], options.repeats)
            ratio = timings["fastmlp"].seconds / timings["array"].seconds
            cells = {"Time over array": ratio, **at_most(ratio, 1.3)}
            many.rows.append({"Case": name, **time_cells(timings), **cells})
        elif holder != "Fortran order":
            theirs = Runner(SKLEARN, prepare(neural_network, call, holder, shape), library=SKLEARN)
            timings = race([ours, theirs], options.repeats)
            gain = speedup(timings, SKLEARN)
            cells = {"Over scikit-learn": gain, **at_least(gain, SPEEDUPS[call])}
            few.rows.append({"Case": name, **time_cells(timings, "µs"), **cells})
    return [few, many]
