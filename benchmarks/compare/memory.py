"""Memory per row, memory over many calls, and time per row. Reads Linux's /proc."""

import re
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import fastmlp

from ..suite import data
from ..suite.workloads import RUN_EVERY_EPOCH, SERVING
from .harness import Options, Runner, in_fresh_process, race
from .report import Table, at_most

ROWS, FEATURES = 500_000, 128  # wide enough for a copy of even a uint8 X to break the limit
WARM_UP_ROWS = 2000
BYTES_PER_ROW = 100 + 8  # the second term is one converted copy of y
CALLS = 100_000
ROW_COUNTS = [100_000, 1_000_000, 10_000_000]

PEAK_CASES: dict[str, dict[str, Any]] = {
    "fit, float32": {},
    "fit, float64, sgd": {"x_dtype": "float64", "solver": "sgd"},
    "fit, uint8": {"x_dtype": "uint8"},
    "fit, float64 as float32": {"x_dtype": "float64", "dtype": "float32"},
    "fit, memory-mapped": {"mapped": True},
    "fit, early stopping": {"early_stopping": True},
    "fit, memory-mapped uint8, early stopping": {
        "x_dtype": "uint8",
        "mapped": True,
        "early_stopping": True,
    },
    "fit, lbfgs": {"solver": "lbfgs"},
    "predict": {"method": "predict"},
    "predict_proba, uint8": {"method": "predict_proba", "x_dtype": "uint8"},
}


def _status_bytes(field: str) -> int:
    status = Path("/proc/self/status").read_text()
    return 1024 * int(re.findall(rf"{field}:\s*(\d+) kB", status)[0])


def _extra_bytes(
    method: str = "fit", x_dtype: str = "float32", mapped: bool = False, **params: Any
) -> int:
    """Return how far one call raises the resident memory, beyond its result."""
    X, y = data.noise(ROWS, FEATURES, x_dtype)
    with TemporaryDirectory() as folder:
        if mapped:
            np.save(f"{folder}/X.npy", X)
            X = np.load(f"{folder}/X.npy", mmap_mode="r")
            X.max()  # mapped pages count as resident once read
        model = fastmlp.MLPClassifier(max_iter=1, **RUN_EVERY_EPOCH, **params)
        model.fit(X[:WARM_UP_ROWS], y[:WARM_UP_ROWS])
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak, VmHWM
        before = _status_bytes("VmRSS")
        result = model.fit(X, y) if method == "fit" else getattr(model, method)(X)
        return _status_bytes("VmHWM") - before - (0 if method == "fit" else result.nbytes)


def _growth_bytes(method: str) -> int:
    """Return how much the resident memory grows over many calls, `loss_curve_` aside."""
    workload = SERVING["letter-100"]
    model, batches = workload.fit(fastmlp), workload.batches(32)

    def resident_after(calls: int) -> int:
        for _ in range(calls):
            X, y = next(batches)
            if method == "predict":
                model.predict(X)
            else:
                model.partial_fit(X, y)
                del model.loss_curve_[:-1]
        return _status_bytes("VmRSS")

    before = resident_after(CALLS // 100)
    return resident_after(CALLS) - before


def memory(options: Options) -> list[Table]:
    """Peak memory per row, flat memory over many calls, and linear time."""
    peaks = Table(f"Peak memory beyond X, y and the result, {ROWS:,} x {FEATURES}")
    for name, case in options.select(PEAK_CASES):
        extra = in_fresh_process(partial(_extra_bytes, **case))
        cells = {"Call": name, "MB": extra / 1e6, "Bytes per row": extra / ROWS}
        peaks.rows.append(cells | at_most(extra / ROWS, BYTES_PER_ROW))

    growth = Table(f"Memory growth over {CALLS:,} calls on 32 rows")
    for name, method in options.select({f"{m} calls": m for m in ["partial_fit", "predict"]}):
        grown = in_fresh_process(_growth_bytes, method)
        cells = {"Calls": name, "kB": grown / 1e3, "Bytes per call": grown / CALLS}
        growth.rows.append(cells | at_most(grown / CALLS, 4))  # half of one leaked pointer

    scaling = Table("Time per row: one epoch of a 16-100-10 network in float32")
    for name, rows in options.select({f"{rows:,} rows": rows for rows in ROW_COUNTS}):
        X, y = data.noise(rows, 16)
        model = fastmlp.MLPClassifier(max_iter=1, **RUN_EVERY_EPOCH)
        runners = [
            Runner("fit", partial(model.fit, X, y)),
            Runner("predict", partial(model.predict, X)),
        ]
        timings = race(runners, options.repeats)
        cells = {f"{key} (ns per row)": 1e9 * t.seconds / rows for key, t in timings.items()}
        scaling.rows.append({"Size": name, **cells})
    return [peaks, growth, scaling]
