"""SciPy's BLAS behind one row-major call, and holding it to one thread."""

from scipy.linalg.cython_blas cimport dgemm, sgemm

from fastmlp._engine.kernels cimport FM_B_TRANSPOSED_WEIGHTS

import os
import threading
from functools import cache, partial

from threadpoolctl import OpenBLASController, ThreadpoolController


cdef void add_product(const fm_product* job, Py_ssize_t itemsize) noexcept nogil:
    """C += A B. BLAS is column-major, so it is asked for C' += B' A'."""
    cdef:
        char b_op = b"T" if job.b_layout == FM_B_TRANSPOSED_WEIGHTS else b"N"
        char a_op = b"N" if job.a_step == 1 else b"T"
        int lda = <int>(job.a_row if job.a_step == 1 else job.a_step)
        int m = <int>job.m, n = <int>job.n, k = <int>job.k, ldb = <int>job.ldb, ldc = <int>job.ldc
        float one_32 = 1
        double one_64 = 1
    if itemsize == 4:
        sgemm(&b_op, &a_op, &n, &m, &k, &one_32, <float*>job.b, &ldb, <float*>job.a, &lda,
              &one_32, <float*>job.c, &ldc)
    else:
        dgemm(&b_op, &a_op, &n, &m, &k, &one_64, <double*>job.b, &ldb, <double*>job.a, &lda,
              &one_64, <double*>job.c, &ldc)


@cache
def libraries():
    """The BLAS libraries of NumPy and SciPy. Finding them takes milliseconds."""
    return ThreadpoolController().select(user_api="blas")


cdef object from_any_thread(object change):
    """threadpoolctl ignores changes to OpenBLAS from all threads but the first that made one."""
    OpenBLASController.clear_controlling_thread(force=True)
    try:
        return change()
    finally:
        OpenBLASController.clear_controlling_thread()


cdef class SerialBlas:
    """Holds BLAS to one thread, because our threads split the work, and in a fixed way.

    The limit is process-wide, so the first to enter sets it and the last to leave lifts it.
    """

    cdef object lock, limiter
    cdef int holders

    def __init__(self):
        self.lock = threading.RLock()

    def __enter__(self):
        with self.lock:
            if self.limiter is None:
                self.limiter = from_any_thread(partial(libraries().limit, limits=1))
            self.holders += 1

    def __exit__(self, *_error):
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
        """The threads that held the lock or the limit do not exist in a child."""
        self.lock = threading.RLock()
        self.holders = 0
        self.lift_if_free()


serial_blas = SerialBlas()
if os.name == "posix":
    os.register_at_fork(
        before=serial_blas.before_fork,
        after_in_parent=serial_blas.after_fork_in_parent,
        after_in_child=serial_blas.after_fork_in_child,
    )
