"""Seeded random configurations against scikit-learn, and on one thread against two."""

from functools import partial
from itertools import pairwise

import numpy as np

from ..suite import data
from ..suite.workloads import SKLEARN_ACTIVATIONS, Workload
from .harness import Options, race, same_loss, speedup
from .report import AGREES, Table, at_least, time_cells
from .runners import SKLEARN, fastmlp_fit, peer_fits

CONFIGURATIONS = 60
SOLVERS = ["adam", "sgd", "adam", "sgd", "lbfgs"]
FIT_SECONDS = 0.22  # for scikit-learn, by the estimate below
MAX_ELEMENTS = 8_000_000


def _step_seconds(sizes: list[int], rows: int, solver: str, dtype: str) -> float:
    """Estimate scikit-learn's step by formula, so that a seed means the same jobs everywhere."""
    weights = sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes))
    update = {"sgd": 4e-9, "adam": 8e-9, "lbfgs": 1e-7}[solver] * weights
    arithmetic = rows * (1e-10 * weights + 1e-9 * sizes[0] + 8e-9 * sum(sizes[1:]))
    return 6e-5 * len(sizes) + (update + arithmetic) * np.dtype(dtype).itemsize / 8


def _dataset(
    rows: int, features: int, density: float, outputs: int, classify: bool
) -> data.Dataset:
    rng = np.random.default_rng(0)
    X = rng.standard_normal((rows, features)) * (rng.random((rows, features)) < density)
    X *= min(1, 8 / np.sqrt(features))  # keeps SGD on single wide rows from diverging
    if classify:
        return X, data.linear_classes(X, max(outputs, 2))
    targets = data.linear_targets(X, outputs)
    return X, targets[:, 0] if outputs == 1 else targets


def _draw(index: int, seed: int) -> tuple[Workload, dict[str, object]]:
    """Return one configuration and the cells that describe it."""
    rng = np.random.default_rng([seed, index])

    def log_uniform(low: int, high: int) -> int:
        return round(low * (high / low) ** rng.random())

    # The two cycles have coprime lengths, so every solver meets every activation.
    solver = SOLVERS[index % len(SOLVERS)]
    activation = SKLEARN_ACTIVATIONS[index % len(SKLEARN_ACTIVATIONS)]
    dtype, density = str(rng.choice(["float32", "float64"])), float(rng.choice([1, 1, 0.5, 0.1]))
    hidden = [log_uniform(5, 1500) for _ in range(rng.integers(6))]
    sizes = [log_uniform(3, 3000), *hidden, log_uniform(1, 500)]
    batch = log_uniform(100, 4096) if solver == "lbfgs" else log_uniform(1, 4096)

    steps = max(3, round(FIT_SECONDS / _step_seconds(sizes, batch, solver, dtype)))
    if solver == "lbfgs":
        rows, epochs = batch, min(steps, 30)  # it must not converge before its last iteration
    else:
        rows = max(batch, min(batch * steps // 2, MAX_ELEMENTS // max(sizes[0], sizes[-1])))
        epochs = max(1, round(batch * steps / rows))
    classify = rng.random() < 0.6 and rows >= 2 * sizes[-1]

    params = {"hidden_layer_sizes": hidden, "activation": activation, "solver": solver}
    params |= {"batch_size": batch, "max_iter": epochs}
    if solver == "sgd":  # at the default rate, a few rows at a time can diverge in every library
        params["learning_rate_init"] = 1e-3 * min(1, batch / 16)
    source = partial(_dataset, rows, sizes[0], density, sizes[-1], classify)
    return Workload(source, dtype, params), {
        "Layers": "-".join(map(str, sizes)),
        "Job": f"{'classifier' if classify else 'regressor'}, {solver}, {activation}, {dtype}",
        "Non-zero": density,
        "Rows": rows,
        "Batch": batch,
        "Epochs": epochs,
    }


def sweep(options: Options) -> list[Table]:
    """Random configurations against scikit-learn; one thread against two."""
    table = Table(f"Random sweep, seed {options.seed}")
    cases = {f"sweep-{index:02}": _draw(index, options.seed) for index in range(CONFIGURATIONS)}
    for name, (workload, description) in options.select(cases):
        runners = [
            fastmlp_fit(workload.but(n_threads=1), "1 thread"),
            fastmlp_fit(workload.but(n_threads=2), "2 threads"),
            *peer_fits(workload, {SKLEARN} & {*options.peers}),
        ]
        timings = race(runners, options.repeats)
        ratio = speedup(timings, SKLEARN, ours="2 threads")
        table.rows.append(
            {
                "Case": name,
                **description,
                **time_cells(timings),
                "Time on 2 / on 1": timings["2 threads"].seconds / timings["1 thread"].seconds,
                "Over scikit-learn": ratio,
                **at_least(ratio, 1 if workload.params["solver"] == "lbfgs" else 1.5),
                AGREES: same_loss(timings),
            }
        )
    table.summarise("Over scikit-learn", 6)
    slower = [row["Case"] for row in table.rows if row["Time on 2 / on 1"] > 1.1]
    table.notes.append(f"Two threads over 10% slower than one: {', '.join(slower) or 'never'}.")
    return [table]
