"""How many threads to use, and the pool that runs them.

threadpoolctl finds a library by its file name, hence this module's.
"""

from cpython.exc cimport PyErr_CheckSignals

import os

import joblib
import threadpoolctl


cdef extern from "pool.h" nogil:
    enum: FM_MAX_THREADS
    ctypedef void (*fm_task)(void*, Py_ssize_t, int) noexcept nogil
    uint64_t fm_enter()
    void fm_leave(uint64_t)
    int fm_run(fm_task, void*, Py_ssize_t, int)
    void fm_linger(int)
    void fm_forget_workers()
    int64_t fm_nanoseconds()
    int64_t fm_worker_tasks()

cdef double MIN_NS_PER_THREAD = 50e3  # a sleeping worker takes tens of microseconds to arrive
cdef double MIN_NS_TO_RECOUNT = 20e6  # counting cores reads several files

cdef Runner stand_in = NULL
cdef int cores = 0  # as last counted
cdef int limit = FM_MAX_THREADS  # from threadpoolctl


cdef uint64_t enter() noexcept nogil:
    return fm_enter()


cdef void leave(uint64_t saved_mode) noexcept nogil:
    fm_leave(saved_mode)


cdef int run(TaskFunction task, void* context, Py_ssize_t count, int threads) noexcept nogil:
    if stand_in != NULL:
        return stand_in(task, context, count, threads)
    return fm_run(task, context, count, threads)


cdef void replace_runner(Runner runner) noexcept:
    """Send all tasks to `runner` instead of the pool, or with NULL to the pool again."""
    global stand_in
    stand_in = runner


cdef void linger(int change) noexcept nogil:
    fm_linger(change)


cdef int64_t nanoseconds() noexcept nogil:
    return fm_nanoseconds()


cdef int check_signals(int64_t* last_check, uint64_t saved_mode) except -1 nogil:
    """Let Python handle Ctrl-C now and then. Call this between `enter` and `leave`."""
    if <uint64_t>(fm_nanoseconds() - last_check[0]) > NS_BETWEEN_SIGNAL_CHECKS:
        fm_leave(saved_mode)
        with gil:
            try:
                PyErr_CheckSignals()
            finally:
                fm_enter()
        last_check[0] = fm_nanoseconds()
    return 0


def worker_tasks():
    """Count the tasks that workers, rather than callers, have run in this process."""
    return fm_worker_tasks()


def default_threads():
    """Count the threads that ``n_threads=None`` stands for right now."""
    global cores
    # joblib's and Dask's worker processes get their share through OMP_NUM_THREADS.
    share = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    cores = min(joblib.cpu_count(), share.isdecimal() and int(share) or FM_MAX_THREADS)
    return min(cores, limit)


cdef int threads_for_call(object requested, double estimated_ns) except -1:
    if requested is not None and not requested >= 1:
        raise ValueError(f"n_threads must be None or at least 1, not {requested!r}.")
    cdef int worth_waking = <int>min(<double>FM_MAX_THREADS, estimated_ns / MIN_NS_PER_THREAD)
    if worth_waking < 2:
        return 1
    if requested is not None:
        return min(requested, worth_waking)
    if cores == 0 or estimated_ns > MIN_NS_TO_RECOUNT:
        default_threads()
    return min(cores, limit, worth_waking)


class Controller(threadpoolctl.LibController):
    """Lets ``threadpoolctl.threadpool_limits`` cap the default thread count."""

    user_api = "fastmlp"
    internal_api = "fastmlp"
    filename_prefixes = ("fastmlp_threads",)

    def get_num_threads(self):
        return default_threads()

    def set_num_threads(self, num_threads):
        global limit
        # Leaving a limit sets the old count again, which must not stay behind as a cap.
        default_threads()
        limit = max(1, num_threads) if num_threads < cores else FM_MAX_THREADS

    def get_version(self):
        return None


def _after_fork():
    global cores
    cores = 0
    fm_forget_workers()


threadpoolctl.register(Controller)
if os.name == "posix":
    os.register_at_fork(after_in_child=_after_fork)
