"""SciPy's BLAS behind one row-major call, and holding it to one thread."""

from cpython.pycapsule cimport PyCapsule_GetPointer
from cpython.pythread cimport (
    NOWAIT_LOCK, WAIT_LOCK, PyThread_acquire_lock, PyThread_allocate_lock, PyThread_release_lock,
    PyThread_type_lock,
)
from libc.stdint cimport int64_t

from fastmlp._engine.kernels cimport FM_B_TRANSPOSED_WEIGHTS

import ctypes
import os
import platform
import sys
import threading
from functools import cache, partial

import scipy
from scipy.linalg import cython_blas
from threadpoolctl import OpenBLASController, ThreadpoolController

cdef extern from "pythread.h" nogil:
    unsigned long PyThread_get_thread_ident()

cdef enum:
    MAX_CALLERS = 64  # SciPy's OpenBLAS has buffers for no more
    MAX_THREAD_SETTINGS = 4  # NumPy and SciPy each load at most one library

ctypedef void (*Gemm)(
    char* b_op, char* a_op, void* n, void* m, void* k, void* alpha, const void* b, void* ldb,
    const void* a, void* lda, void* beta, void* c, void* ldc,
) noexcept nogil

# A thread count that a library keeps for each thread. Without `get`, `set` returns the old one.
cdef struct ThreadSetting:
    int (*get)() noexcept nogil
    int (*set)(int) noexcept nogil

ACCELERATE = "/System/Library/Frameworks/Accelerate.framework/Accelerate"
SCIPY_BLAS = scipy.show_config(mode="dicts")["Build Dependencies"]["blas"]


cdef Gemm find_gemm(str name) except NULL:
    """A cimport would tie the wheel to one width of SciPy's BLAS integers."""
    found = scipy.LowLevelCallable.from_cython(cython_blas, name)
    return <Gemm>PyCapsule_GetPointer(found.function, found.signature.encode())


cdef Gemm sgemm = find_gemm("sgemm"), dgemm = find_gemm("dgemm")
cdef bint has_wide_integers = SCIPY_BLAS.get("cython blas ilp64", False)
cdef ThreadSetting thread_settings[MAX_THREAD_SETTINGS]
cdef int thread_setting_count = 0
cdef PyThread_type_lock permits[MAX_CALLERS]


cdef void add_product(const fm_product* job, Py_ssize_t itemsize) noexcept nogil:
    """C += A B, while any thread holds `serial_blas`.

    BLAS is column-major, so it is asked for C' += B' A'.
    """
    cdef:
        char b_op = b"T" if job.b_layout == FM_B_TRANSPOSED_WEIGHTS else b"N"
        char a_op = b"N" if job.a_step == 1 else b"T"
        int64_t lda = job.a_row if job.a_step == 1 else job.a_step
        int64_t[6] wide = [job.n, job.m, job.k, job.ldb, lda, job.ldc]
        int[6] narrow
        (void*)[6] sizes
        float one_32 = 1
        double one_64 = 1
        void* one = <void*>&one_32 if itemsize == 4 else <void*>&one_64
        Gemm gemm = sgemm if itemsize == 4 else dgemm
        int[MAX_THREAD_SETTINGS] saved
        int i
    for i in range(6):
        narrow[i] = <int>wide[i]
        sizes[i] = <void*>&wide[i] if has_wide_integers else <void*>&narrow[i]
    cdef PyThread_type_lock permit = take_permit()
    limit_this_thread(saved)
    gemm(&b_op, &a_op, sizes[0], sizes[1], sizes[2], one, job.b, sizes[3], job.a, sizes[4], one,
         job.c, sizes[5])
    restore_this_thread(saved)
    PyThread_release_lock(permit)


cdef PyThread_type_lock take_permit() noexcept nogil:
    """Each thread starts its search at a permit of its own, which then stays in its cache."""
    cdef size_t i, own = PyThread_get_thread_ident() % 65521 % MAX_CALLERS  # a prime, to mix bits
    for i in range(own, own + MAX_CALLERS):
        if PyThread_acquire_lock(permits[i % MAX_CALLERS], NOWAIT_LOCK):
            return permits[i % MAX_CALLERS]
    PyThread_acquire_lock(permits[own], WAIT_LOCK)
    return permits[own]


cdef int issue_permits() except -1:
    for i in range(MAX_CALLERS):
        permits[i] = PyThread_allocate_lock()
        if permits[i] == NULL:
            raise MemoryError


cdef void limit_this_thread(int* saved) noexcept nogil:
    cdef int i
    for i in range(thread_setting_count):
        if thread_settings[i].get == NULL:
            saved[i] = thread_settings[i].set(1)
        else:
            saved[i] = thread_settings[i].get()
            thread_settings[i].set(1)


cdef void restore_this_thread(const int* saved) noexcept nogil:
    cdef int i
    for i in reversed(range(thread_setting_count)):
        thread_settings[i].set(saved[i])


@cache
def libraries():
    """The BLAS libraries of NumPy and SciPy. Finding them takes milliseconds."""
    return ThreadpoolController().select(user_api="blas")


def is_accelerate():
    """Whether SciPy calls Apple's BLAS, which threadpoolctl does not see."""
    # conda-forge's SciPy names no library, as its BLAS is chosen when it is installed.
    return sys.platform == "darwin" and (
        "accelerate" in SCIPY_BLAS["name"].lower() or not libraries().info()
    )


cdef bint drives_matrix_unit = is_accelerate() and platform.machine() == "arm64"


cdef bint has_matrix_unit() noexcept nogil:
    """Whether BLAS runs on Apple's matrix unit, which is many times faster than NEON."""
    return drives_matrix_unit


cdef void* address_of(library, str name) except? NULL:
    return <void*><size_t>(ctypes.cast(getattr(library, name, None), ctypes.c_void_p).value or 0)


cdef bint add_thread_setting(str path, str getter, str setter) except -1:
    """Returns whether the library has such a setting."""
    global thread_setting_count
    library = ctypes.CDLL(path)
    cdef ThreadSetting setting = ThreadSetting(
        <int (*)() noexcept nogil>(address_of(library, getter) if getter else NULL),
        <int (*)(int) noexcept nogil>address_of(library, setter),
    )
    if setting.set == NULL or thread_setting_count == MAX_THREAD_SETTINGS:
        return False
    thread_settings[thread_setting_count] = setting
    thread_setting_count += 1
    return True


cdef object sort_libraries():
    """Fills `thread_settings`, and returns the libraries whose count is process-wide instead.

    Workers cannot go through threadpoolctl, as they never take the GIL.
    """
    shared = []
    if is_accelerate():  # from macOS 15, and 1 stands for its single-threaded mode
        add_thread_setting(ACCELERATE, "BLASGetThreading", "BLASSetThreading")
    for found in libraries().info():
        path, api = found["filepath"], found["internal_api"]
        if api == "mkl":
            is_per_thread = add_thread_setting(path, None, "MKL_Set_Num_Threads_Local")
        else:
            is_per_thread = found.get("threading_layer") == "openmp" and api == "openblas" and (
                add_thread_setting(path, "omp_get_max_threads", "omp_set_num_threads")
            )
        if not is_per_thread:
            shared.append(path)
    return libraries().select(filepath=shared)


cdef object from_any_thread(object change):
    """threadpoolctl ignores changes to OpenBLAS from all threads but the first that made one."""
    OpenBLASController.clear_controlling_thread(force=True)
    try:
        return change()
    finally:
        OpenBLASController.clear_controlling_thread()


cdef class SerialBlas:
    """Holds BLAS to one thread, because our threads split the work, and in a fixed way.

    The first to enter sets the process-wide limits, and the last to leave lifts them. Each also
    sets and lifts the limits of its own thread.
    """

    cdef object lock, shared_libraries, limiter, local
    cdef int holders

    def __init__(self):
        self.lock = threading.RLock()
        self.local = threading.local()

    def __enter__(self):
        cdef int[MAX_THREAD_SETTINGS] saved = [0, 0, 0, 0]
        with self.lock:
            if self.shared_libraries is None:
                self.shared_libraries = sort_libraries()
            if self.limiter is None and len(self.shared_libraries):
                self.limiter = from_any_thread(partial(self.shared_libraries.limit, limits=1))
            self.holders += 1
        if thread_setting_count:
            limit_this_thread(saved)
            vars(self.local).setdefault("saved", []).append(saved)

    def __exit__(self, *_error):
        cdef int[MAX_THREAD_SETTINGS] saved
        if thread_setting_count and vars(self.local).get("saved"):
            saved = self.local.saved.pop()
            restore_this_thread(saved)
        with self.lock:
            self.holders = max(0, self.holders - 1)
            self.lift_if_free()

    cdef lift_if_free(self):
        if self.holders == 0 and self.limiter is not None:
            from_any_thread(self.limiter.restore_original_limits)
            self.limiter = None

    def before_fork(self):
        """A child must inherit neither a half-set limit nor threadpoolctl's lock, held."""
        self.lock.acquire()

    def after_fork_in_parent(self):
        self.lock.release()

    def after_fork_in_child(self):
        """The threads that held the lock, the limit or a permit do not exist in a child."""
        self.lock = threading.RLock()
        self.holders = 0
        self.lift_if_free()
        issue_permits()


issue_permits()
serial_blas = SerialBlas()
if os.name == "posix":
    os.register_at_fork(
        before=serial_blas.before_fork,
        after_in_parent=serial_blas.after_fork_in_parent,
        after_in_child=serial_blas.after_fork_in_child,
    )
