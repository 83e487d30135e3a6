"""SciPy's BLAS beside our threads. `.ci/portability blas` runs these on other libraries."""

import os

from models import run_python
from threadpoolctl import OpenBLASController

# A new process, with every product in BLAS and no limit on its threads.
ALL_BLAS = {name: value for name, value in os.environ.items() if "_NUM_THREADS" not in name}
ALL_BLAS["FASTMLP_PRODUCTS"] = "blas"

# Lets a Python function stand in for SciPy's dgemm, for modules that are imported afterwards.
STAND_IN = """
import ctypes
import numpy as np
from scipy import LowLevelCallable
from scipy.linalg import cython_blas

def replace_dgemm(function):
    global pointer, signature  # the capsule only borrows them
    pointer = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * 13)(function)
    signature = LowLevelCallable.from_cython(cython_blas, "dgemm").signature.encode()
    make_capsule = ctypes.pythonapi.PyCapsule_New
    make_capsule.restype = ctypes.py_object
    cython_blas.__pyx_capi__["dgemm"] = make_capsule(pointer, signature, None)
"""


def test_threadpoolctl_can_still_hand_openblas_to_another_thread():
    """The one name that we use from outside threadpoolctl's `__all__`. Its README describes it."""
    assert callable(OpenBLASController.clear_controlling_thread)
    OpenBLASController.clear_controlling_thread(force=True)


def test_workers_start_no_blas_threads_and_give_the_same_bits():
    """MKL and OpenMP keep a limit for each thread, and start threads when they first need them."""
    code = """
import os, sys
import numpy as np
import fastmlp

def count_threads():
    return len(os.listdir("/proc/self/task")) if sys.platform == "linux" else None

def train(n_threads):
    network = fastmlp.Network([700, 600, 500, 3], random_state=0, n_threads=n_threads)
    network.train_epoch(X, y, fastmlp.Adam(), 500)
    return network.forward(X)

rng = np.random.default_rng(0)
X, y = rng.normal(size=(1000, 700)), rng.normal(size=(1000, 3))
expected, before = train(1), count_threads()
for _ in range(3):
    np.testing.assert_array_equal(train(3), expected)
assert before is None or count_threads() - before == 2, (before, count_threads())
"""
    run_python(code, ALL_BLAS)


def test_no_more_than_64_threads_are_in_blas_at_once():
    """SciPy's OpenBLAS has no more buffers. A stand-in for its gemm counts the callers."""
    code = (
        STAND_IN
        + """
import threading, time
from concurrent.futures import ThreadPoolExecutor

inside, counts, full = [], [], threading.Event()

def gemm(*_):
    inside.append(0)
    counts.append(len(inside))
    if len(inside) == 64 and not full.is_set():
        time.sleep(0.5)  # time for a 65th to arrive
        full.set()
    full.wait(60)
    inside.pop()

replace_dgemm(gemm)
import fastmlp

network = fastmlp.Network([8, 8], random_state=0, n_threads=1)
with ThreadPoolExecutor(80) as pool:
    list(pool.map(network.forward, [np.ones((8, 8))] * 80))
print(max(counts), len(counts))
"""
    )
    assert run_python(code, ALL_BLAS).split() == ["64", "80"]


def test_a_scipy_with_64_bit_blas_integers_gets_them():
    code = (
        STAND_IN
        + """
import scipy

seen = []
replace_dgemm(lambda *args: seen.extend(ctypes.c_int64.from_address(n).value for n in args[2:5]))
scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]["cython blas ilp64"] = True
import fastmlp

fastmlp.Network([7, 5], random_state=0).forward(np.ones((6, 7)))
print(*seen)
"""
    )
    assert run_python(code, ALL_BLAS).split() == ["5", "6", "7"]
