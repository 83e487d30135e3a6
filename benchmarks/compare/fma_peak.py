"""The machine's arithmetic limit, measured with a C loop compiled on the fly."""

import ctypes
import math
import os
import shlex
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import joblib

from .harness import Runner, race

ROUNDS = 20_000_000


def peak_gflops() -> dict[str, float]:
    """Return the GFLOP/s of all cores together, by dtype. NaN on Windows, which has no ``cc``."""
    if os.name == "nt":
        return dict.fromkeys(["float32", "float64"], math.nan)
    cores = joblib.cpu_count()
    with TemporaryDirectory() as folder, ThreadPoolExecutor(cores) as pool:
        library = os.path.join(folder, "fma_peak.so")
        compiler = shlex.split(os.environ.get("CC", "cc"))
        flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
        source = Path(__file__).with_suffix(".c")
        subprocess.run([*compiler, *flags, source, "-o", library], check=True)
        loop = ctypes.CDLL(library).multiply_add  # ctypes releases the GIL
        loop.restype = ctypes.c_double
        timing = race([Runner("peak", lambda: sum(pool.map(loop, [ROUNDS] * cores)))], 10)["peak"]
    single = timing.result / timing.seconds / 1e9
    return {"float32": single, "float64": single / 2}
