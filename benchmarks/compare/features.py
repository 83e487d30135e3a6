"""Sections on what fastmlp adds to scikit-learn's MLP."""

from statistics import median

import numpy as np

from ..suite import data
from ..suite.workloads import ACTIVATIONS, FEATURES, PLAIN_CLASSIFIER, PLAIN_REGRESSOR, Workload
from .harness import Options, race, same_loss, speedup
from .report import AGREES, Table, at_least, at_most, time_cells
from .runners import TORCH, fastmlp_fit, peer_fits

RECIPE = Workload(
    data.mnist,
    "float32",
    {
        "hidden_layer_sizes": (256,),
        "learning_rate_init": 0.004,
        "learning_rate": "cosine",
        "label_smoothing": 0.1,
        "max_iter": 10,
    },
    rows=50_000,
)
MNIST_TEST_ROWS = slice(60_000, None)


def features(options: Options) -> list[Table]:
    """The cost of each feature; each activation against PyTorch."""
    costs = Table("Cost of each feature: two epochs of a 256 x 3 ReLU network")
    for name, workload in options.select(FEATURES):
        plain = PLAIN_REGRESSOR if workload.is_regression else PLAIN_CLASSIFIER
        runners = [fastmlp_fit(plain, "Without"), fastmlp_fit(workload, "With")]
        timings = race(runners, options.repeats)
        ratio = timings["With"].seconds / timings["Without"].seconds
        cells = {"Feature": name, **time_cells(timings), "Ratio": ratio}
        costs.rows.append(cells | at_most(ratio, 1.2))

    activations = Table("Activations: two epochs of a 256 x 3 network")
    for name, workload in options.select(ACTIVATIONS):
        runners = [fastmlp_fit(workload), *peer_fits(workload, {TORCH} & {*options.peers})]
        timings = race(runners, options.repeats)
        ratio = speedup(timings, TORCH)
        cells = {"Activation": name, **time_cells(timings), "Over PyTorch": ratio}
        activations.rows.append(cells | at_least(ratio, 1.3) | {AGREES: same_loss(timings)})
    return [costs, activations]


def recipe(options: Options) -> list[Table]:
    """MNIST to 98.35% against PyTorch with the same recipe, one run for each of five seeds."""
    table = Table("MNIST: 256 ReLU units, Adam at 0.004, cosine, label smoothing 0.1, 10 epochs")
    X, y = data.mnist()
    X, y = X[MNIST_TEST_ROWS].astype(RECIPE.dtype), y[MNIST_TEST_ROWS]
    for name, seed in options.select({f"seed {seed}": seed for seed in range(5)}):
        workload = RECIPE.but(random_state=seed)
        timings = race([fastmlp_fit(workload), *peer_fits(workload, {TORCH} & {*options.peers})], 1)
        errors = {
            f"{library} test errors": int(np.sum(timing.result.predict(X) != y))
            for library, timing in timings.items()
        }
        cells = {"Run": name, **time_cells(timings), "Over PyTorch": speedup(timings, TORCH)}
        table.rows.append(cells | errors | {AGREES: same_loss(timings)})
    if errors := table.values("fastmlp test errors"):
        table.notes.append(f"Median accuracy {1 - median(errors) / len(y):.2%} (target 98.35%).")
    if ratios := table.values("Over PyTorch"):
        table.notes.append(f"Median speed-up {median(ratios):.2f}x (target 2.5x).")
    return [table]
