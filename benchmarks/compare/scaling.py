"""Speed by the number of cores: measured for those that the machine has, simulated for more."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import accumulate
from statistics import median
from typing import Any

import joblib
import numpy as np
from scipy import sparse

import fastmlp
from fastmlp._engine.rows import Rows

from ..suite.workloads import SERVING, TRAINING, Workload
from .harness import Options, Runner, race
from .report import REQUIRED, Table
from .simulation import Costs, simulate
from .traffic import moved_lines

CORES = [1, 2, 4, 8, 16, 32, 64]
TOLERANCE = 0.15  # of the simulation, on two cores


@dataclass(frozen=True)
class Job:
    """A fit whose rows are a whole number of batches, or a prediction by the fitted model."""

    workload: Workload
    least: float  # speed-up on eight cores
    predicts: bool = False

    def call(self, threads: int) -> Callable[[], Any]:
        """Return the call, ready to be timed."""
        self.workload.load()
        fit = partial(self.workload.but(n_threads=threads).fit, fastmlp)
        return partial(fit().predict, self.workload.load()[0]) if self.predicts else fit

    def simulate(self, threads: int, costs: Costs) -> float:
        """Return the seconds with a team of this size."""
        if self.predicts:  # no task reads what another wrote
            return min(simulate(self.call(threads), costs, [], []) for _ in range(5))
        (X, y), settings = self.workload.load(), self.workload.settings
        sizes = self.workload.layer_sizes
        network = fastmlp.Network(sizes, dtype="float32", n_threads=threads)
        batch_rows = len(y) if settings["solver"] == "lbfgs" else settings["batch_size"]
        layers, targets = network._layers(writable=True), np.zeros((len(y), sizes[-1]), "float32")
        total_rows = len(y) * settings["max_iter"]
        plan = network._bind(layers, Rows(X), targets, None, batch_rows, total_rows).plan
        density = np.asarray((X != 0).mean(axis=0)) if sparse.issparse(X) else np.ones(1)
        return simulate(self.call(threads), costs, plan, moved_lines(plan, sizes, density))


_MNIST = SERVING["mnist-100"]
JOBS = {
    "fit 16-256-256-256-26, batch 200": Job(SERVING["letter-256x3"].but(max_iter=4), 4.5),
    "fit 784-100-10, batch 200": Job(TRAINING["mnist-adam-100"].but(max_iter=5), 3.5),
    "fit 784-1024-1024-10, batch 512": Job(
        replace(TRAINING["mnist-wide-1024x2"], rows=20_480).but(batch_size=512, max_iter=4), 6.5
    ),
    "lbfgs 784-100-10, 20,000 rows": Job(_MNIST.but(solver="lbfgs", max_iter=30), 6.5),
    "predict 16-256-256-256-26, 20,000 rows": Job(SERVING["letter-256x3"], 6.5, predicts=True),
    "predict 784-100-10, 20,000 rows": Job(_MNIST, 6.5, predicts=True),
    "fit sparse reviews": Job(
        replace(TRAINING["reviews-sparse"], dtype="float32").but(max_iter=30), 4
    ),
}


def _rows(job: Job, repeats: int) -> tuple[dict[str, Any], dict[str, Any]]:
    """A host may move the cores apart at any time, so only times from one round are compared."""
    present = [cores for cores in CORES if cores <= joblib.cpu_count()]
    measured, simulated, ratios, read_ns = defaultdict(list), defaultdict(list), [], []
    for turn in range(repeats):
        times = {}
        for cores in present:
            (timing,) = race([Runner("fastmlp", job.call(cores))], 1).values()
            times[cores] = timing.seconds
            measured[cores].append(times[1] / timing.seconds)
        costs = Costs.measure()
        replayed = {cores: job.simulate(cores, costs) for cores in CORES[: 4 if turn else None]}
        read_ns.append(costs.read)
        ratios.append(min(replayed[1], replayed[2]) / times[2])
        for cores, seconds in replayed.items():
            simulated[cores].append(replayed[1] / seconds)
    ratio = median(ratios)
    # The controller drops to a smaller team where that is faster.
    speedups = dict(zip(CORES, accumulate(map(median, simulated.values()), max), strict=True))
    return {
        "One core (ms)": 1e3 * times[1],
        **{f"{cores} cores": median(measured[cores]) for cores in present[1:]},
        "Simulated time over measured, 2 cores": ratio,
        REQUIRED: abs(ratio - 1) <= TOLERANCE,
    }, {
        **{f"{cores} cores": speedups[cores] for cores in CORES[1:]},
        "Reading the other core's line (ns)": median(read_ns),
        "Least on 8": job.least,
        REQUIRED: speedups[8] >= job.least,
    }


def scaling(options: Options) -> list[Table]:
    """Speed-up over one core, measured here and simulated for 4 to 64 cores."""
    if joblib.cpu_count() < 2:
        raise SystemExit("The simulation needs two cores, to time how they meet.")
    tables = [Table("Speed-up over one core, measured"), Table("The same, simulated")]
    for name, job in options.select(JOBS):
        for table, row in zip(tables, _rows(job, options.repeats), strict=True):
            table.rows.append({"Job": name, **row})
    costs = Costs.measure()
    tables[1].notes.append(
        f"The real plan's tasks, timed in turn on one core and replayed side by side. Waking a "
        f"worker takes {costs.wake / 1e3:.0f} µs here, meeting it {costs.meeting:.0f} ns, and "
        f"a cache line that it has takes {costs.read:.1f} ns more to read and {costs.write:.1f} ns "
        f"more to write. "
        f"Cores are taken to be alike and equally close, and memory to keep up with them all."
    )
    return tables
