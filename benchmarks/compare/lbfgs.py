"""L-BFGS against scikit-learn's, which is SciPy's L-BFGS-B."""

from ..suite.bench_lbfgs import LBFGS
from .harness import Options, race, speedup
from .report import Table, at_least, time_cells
from .runners import SKLEARN, fastmlp_fit, peer_fits


def lbfgs(options: Options) -> list[Table]:
    """L-BFGS on dense and sparse problems against scikit-learn."""
    table = Table("L-BFGS")
    for name, workload in options.select(LBFGS):
        timings = race(
            [fastmlp_fit(workload), *peer_fits(workload, options.peers)], options.repeats
        )
        ratio = speedup(timings, SKLEARN)
        table.rows.append(
            {
                "Workload": name,
                **time_cells(timings),
                "Speed-up": ratio,
                **at_least(ratio, workload.target),
                "Iterations": " / ".join(str(each.result.n_iter_) for each in timings.values()),
                "Loss": " / ".join(f"{each.result.loss_:.4g}" for each in timings.values()),
            }
        )
    table.notes.append(
        "Line searches magnify rounding, so the two fits part after some tens of iterations. "
        "They part sooner where an output saturates, as scikit-learn clips its probabilities."
    )
    return [table]
