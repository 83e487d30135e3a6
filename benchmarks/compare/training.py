"""Sections on the ten training workloads."""

from dataclasses import replace
from itertools import pairwise
from statistics import geometric_mean

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_info

import fastmlp

from ..suite.workloads import PRODUCT_PATHS, TRAINING, Workload
from .fma_peak import peak_gflops
from .harness import LOSS_TOLERANCE, Options, in_fresh_process, race, same_loss, speedup
from .report import AGREES, Table, at_least, time_cells
from .runners import JAX, SKLEARN, TORCH, fastmlp_fit, peer_fits


def _gflop(workload: Workload) -> float | None:
    """Count the matrix products of a fit; None for L-BFGS, whose line searches vary."""
    if workload.settings["solver"] == "lbfgs":
        return None
    X, sizes = workload.load()[0], workload.layer_sizes
    inputs = X.nnz if sparse.issparse(X) else X.size
    # Forward and weight gradient in every layer; the deltas in all but the first.
    first = 2 * inputs * sizes[1]
    later = 3 * X.shape[0] * sum(fan_in * fan_out for fan_in, fan_out in pairwise(sizes[1:]))
    return 2 * (first + later) * workload.settings["max_iter"] / 1e9


def training(options: Options) -> list[Table]:
    """Ten workloads against scikit-learn, PyTorch and JAX."""
    table, peak = Table("Training"), peak_gflops()
    for name, workload in options.select(TRAINING):
        runners = [fastmlp_fit(workload), *peer_fits(workload, options.peers)]
        timings = race(runners, options.repeats)
        ours, *peers = timings.values()
        best = min(peers, key=lambda peer: peer.seconds).runner if peers else None
        ratio, gflop = speedup(timings, SKLEARN, TORCH, JAX), _gflop(workload)
        table.rows.append(
            {
                "Workload": name,
                **time_cells(timings),
                "Over scikit-learn": speedup(timings, SKLEARN),
                "Fastest peer": best and f"{best.name}, {best.form}",
                "Over the fastest": ratio if {SKLEARN, TORCH, JAX} <= timings.keys() else None,
                **at_least(ratio, workload.target),
                "GFLOP/s": gflop and gflop / ours.seconds,
                "% of peak": gflop and 100 * gflop / ours.seconds / peak[workload.dtype],
                "Loss": float(ours.result.loss_),
                AGREES: same_loss(timings),
            }
        )
    table.summarise("Over the fastest", 3)
    table.summarise("Over scikit-learn", 4)
    for kind, dense in ("dense mini-batches", True), ("L-BFGS and sparse input", False):
        ratios = [
            row["Over scikit-learn"]
            for row in table.rows
            if row["Over scikit-learn"] and TRAINING[row["Workload"]].is_dense_minibatch == dense
        ]
        if ratios:
            table.notes.append(f"Over scikit-learn with {kind}: {geometric_mean(ratios):.2f}x.")
    table.notes.append(
        f"'Over the fastest' covers only the workloads that all three peers ran. "
        f"Every library starts from the same weights and sees the same batches; the last epoch's "
        f"loss must agree within {LOSS_TOLERANCE:.0%}. The measured FMA peak is "
        f"{peak['float32']:.0f} GFLOP/s in float32, and half of that in float64. GFLOP/s counts "
        f"the zeros of a dense array as work, so skipping them can pass 100%."
    )
    return [table]


def _against_sklearn(options: Options) -> Table:
    table = Table("Training with every library held to AVX2")
    for name, workload in options.select(TRAINING):
        runners = [fastmlp_fit(workload), *peer_fits(workload, options.peers)]
        timings = race(runners, options.repeats)
        ratio = {"Over scikit-learn": speedup(timings, SKLEARN)}
        table.rows.append(
            {"Workload": name, **time_cells(timings), **ratio, AGREES: same_loss(timings)}
        )
    table.summarise("Over scikit-learn", 5)
    blas = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    table.notes.append(
        f"In use: fastmlp {fastmlp.get_config()['isa']}; BLAS {', '.join(sorted(blas))}; "
        f"NumPy {', '.join(_numpy_extensions())}."
    )
    return table


def _numpy_extensions() -> list[str]:
    return np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])


def avx2(options: Options) -> list[Table]:
    """The ten workloads against scikit-learn, without AVX-512."""
    wide = [name for name in _numpy_extensions() if name.startswith(("AVX512", "X86_V4"))]
    table = in_fresh_process(
        _against_sklearn,
        replace(options, peers=[peer for peer in options.peers if peer == SKLEARN]),
        FASTMLP_ISA="avx2",
        OPENBLAS_CORETYPE="Haswell",
        NPY_DISABLE_CPU_FEATURES=" ".join(wide),
    )
    return [table]


def paths(options: Options) -> list[Table]:
    """Each product path against the automatic choice."""
    table = Table("Product paths")
    for name, workload in options.select(TRAINING):
        runners = [fastmlp_fit(workload, path, products=path) for path in PRODUCT_PATHS]
        timings = race(runners, options.repeats)
        forced = [path for path in PRODUCT_PATHS if path != "auto"]
        table.rows.append(
            {
                "Workload": name,
                **time_cells(timings),
                "auto over blas": speedup(timings, "blas", ours="auto"),
                "auto over the best forced": speedup(timings, *forced, ours="auto"),
                AGREES: same_loss(timings),
            }
        )
    return [table]
