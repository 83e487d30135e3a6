"""Behaviour among other processes: oversubscribed cores, and Ctrl-C."""

import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from statistics import median

import joblib

import fastmlp

from ..suite import data
from ..suite.workloads import TRAINING, Workload
from .harness import Options, race
from .report import Table, at_most
from .runners import fastmlp_fit

BUSY_PER_CORE = 4
# Ends with its parent, should that be killed.
BUSY_LOOP = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(10**6))"
CONTENDED = ["mnist-adam-100", "mnist-tanh-500-b20", "letter-default", "letter-256x3"]

INTERRUPTED = {
    "mnist-wide-1024x2, long epochs": replace(TRAINING["mnist-wide-1024x2"], rows=60_000),
    "digits-16-fullbatch, short epochs": TRAINING["digits-16-fullbatch"],
    "full-batch lbfgs, seconds a gradient": Workload(
        partial(data.noise, 400_000, 64),
        "float32",
        {"solver": "lbfgs", "hidden_layer_sizes": (700, 700)},
    ),
    "letter-default, lbfgs": TRAINING["letter-default"].but(solver="lbfgs"),
}
INTERRUPT_DELAYS = [0.3, 0.41, 0.52, 0.63, 0.74]


@contextmanager
def _busy_processes(count: int) -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(count):
            process = stack.enter_context(subprocess.Popen([sys.executable, "-c", BUSY_LOOP]))
            stack.callback(process.kill)
        yield


def _interrupt_latency(workload: Workload, delay: float) -> float:
    """Return the seconds from a signal to KeyboardInterrupt; infinity if it never arrives."""
    model = workload.but(max_iter=10**6).estimator(fastmlp)
    # A kernel timer with Ctrl-C's handler fires on time even while the fit holds the GIL.
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    due = time.perf_counter() + delay
    signal.setitimer(signal.ITIMER_REAL, delay)
    try:
        model.fit(*workload.load())
    except KeyboardInterrupt:
        if time.perf_counter() < due:  # a real Ctrl-C
            raise
        return time.perf_counter() - due
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    return float("inf")


def contention(options: Options) -> list[Table]:
    """Default threads against one on oversubscribed cores; Ctrl-C latency."""
    count = BUSY_PER_CORE * joblib.cpu_count()
    busy = Table(f"Training beside {count} busy processes")
    cases = TRAINING if options.workloads else {name: TRAINING[name] for name in CONTENDED}
    for name, workload in options.select(cases):
        runners = [fastmlp_fit(workload), fastmlp_fit(workload.but(n_threads=1), "serial")]
        with _busy_processes(count):
            timings = race(runners, options.repeats)
        default, serial = (1e3 * median(timing.samples) for timing in timings.values())
        cells = {"Workload": name, "Default threads (ms)": default, "n_threads=1 (ms)": serial}
        busy.rows.append(cells | {"Ratio": default / serial} | at_most(default / serial, 1.3))
    busy.notes.append("Medians, since a best time would hide a collapse.")

    interrupts = Table("Ctrl-C latency")
    for name, workload in options.select(INTERRUPTED):
        ms = [1e3 * _interrupt_latency(workload, delay) for delay in INTERRUPT_DELAYS]
        cells = {"Fit": name, "Median (ms)": median(ms), "Worst (ms)": max(ms)}
        interrupts.rows.append(cells | at_most(max(ms), 200))
    return [busy, interrupts]
