"""Compare fastmlp with its peers and its targets, printing Markdown tables."""

import argparse
import json
import os
import platform
import subprocess
import sys
import warnings
from dataclasses import asdict
from importlib.metadata import version
from pathlib import Path

import joblib
from sklearn.exceptions import ConvergenceWarning

import fastmlp

from ..suite import data
from .bfloat16 import bfloat16
from .cluster import cluster, replicas, spilling
from .contention import contention
from .features import features, recipe
from .harness import Options
from .inputs import frames, inputs
from .lbfgs import lbfgs
from .memory import memory
from .methods import methods
from .report import AGREES, REQUIRED
from .runners import PEERS
from .scaling import scaling
from .serving import prediction, streaming
from .standardised import standardised
from .sweep import sweep
from .training import avx2, paths, training

SECTIONS = {
    section.__name__: section
    for section in (
        *(training, sweep, lbfgs, inputs, frames, prediction, streaming, avx2),
        *(memory, contention, features, paths, recipe, methods, scaling, bfloat16, standardised),
        *(cluster, replicas, spilling),
    )
}
# Some machines set these, which hold scikit-learn to narrower vectors than the CPU has.
BLAS_CAPS = ["OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"]
PEER_PACKAGES = ["torch", "jax", "onnxruntime", "openvino"]


def _parse() -> argparse.Namespace:
    listing = "\n".join(f"  {name:14}{section.__doc__}" for name, section in SECTIONS.items())
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.compare",
        description=__doc__,
        epilog=f"sections:\n{listing}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add = parser.add_argument
    add("sections", nargs="*", default=["training"], help="default: training; 'all' for every one")
    add(
        "-w",
        "--workloads",
        nargs="+",
        default=[],
        help="only rows whose name contains one of these",
    )
    add("-p", "--peers", nargs="+", default=list(PEERS), choices=[*PEERS, "none"])
    add("-r", "--repeats", type=int, default=3, help="interleaved rounds (default: 3)")
    add("--seed", type=int, default=0, help="of the sweep (default: 0)")
    add("--json", type=Path, help="also save the tables here")
    arguments = parser.parse_args()
    if unknown := set(arguments.sections) - {*SECTIONS, "all"}:
        parser.error(f"unknown sections {sorted(unknown)}; choose from {', '.join(SECTIONS)}")
    if arguments.repeats < 1:
        parser.error("--repeats must be at least 1")
    return arguments


def _setting(options: Options) -> str:
    used = [package for package in PEER_PACKAGES if package in sys.modules]
    versions = ", ".join(f"{name} {version(name)}" for name in ["numpy", "scikit-learn", *used])
    config = ", ".join(f"{key} {value}" for key, value in fastmlp.get_config().items())
    return (
        f"Measured on {data.SOURCE}, {joblib.cpu_count()} {platform.machine()} cores, best of "
        f"{options.repeats} interleaved rounds unless stated. fastmlp: {config}. {versions}."
    )


def main() -> None:
    """Run the chosen sections; fail if a row's runners disagree, or a requirement does not hold."""
    arguments = _parse()
    if any(map(os.environ.get, BLAS_CAPS)):  # BLAS has read them by now, so start again
        environment = {key: value for key, value in os.environ.items() if key not in BLAS_CAPS}
        sys.exit(subprocess.call([sys.executable, *sys.orig_argv[1:]], env=environment))
    peers = [PEERS[peer] for peer in arguments.peers if peer != "none"]
    options = Options(arguments.workloads, peers, arguments.repeats, arguments.seed)
    if not data.FOLDER:
        print("FASTMLP_DATA is not set: using seeded stand-ins.", file=sys.stderr)
    # Fits stop at max_iter by design. The variable reaches child processes.
    warnings.simplefilter("ignore", ConvergenceWarning)
    os.environ.setdefault("PYTHONWARNINGS", "ignore::UserWarning")

    results = {}
    for name in SECTIONS if "all" in arguments.sections else arguments.sections:
        results[name] = [table for table in SECTIONS[name](options) if table.rows]
        for table in results[name]:
            print(table.markdown(), flush=True)
        if arguments.json:
            saved = {"setting": _setting(options), **results}
            arguments.json.write_text(json.dumps(saved, indent=1, default=asdict) + "\n")

    tables = [table for section in results.values() for table in section]
    if not tables:
        sys.exit(f"No row's name contains any of {options.workloads}.")
    print(_setting(options))
    if not all(agrees for table in tables for agrees in table.values(AGREES)):
        sys.exit(f"Some runners reached different results: see the column '{AGREES}'.")
    if not all(holds for table in tables for holds in table.values(REQUIRED)):
        sys.exit(f"A requirement does not hold: see the column '{REQUIRED}'.")


if __name__ == "__main__":
    main()
