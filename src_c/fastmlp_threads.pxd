from libc.stdint cimport int64_t, uint64_t

cdef enum:
    NS_BETWEEN_SIGNAL_CHECKS = 40_000_000

cdef extern from "pool.h":
    const int FM_HELPED, FM_STALLED

ctypedef void (*TaskFunction)(void* context, Py_ssize_t index, int thread) noexcept nogil
ctypedef int (*Runner)(TaskFunction, void* context, Py_ssize_t count, int threads) noexcept nogil

cdef uint64_t enter() noexcept nogil
cdef void leave(uint64_t saved_mode) noexcept nogil
cdef int run(TaskFunction task, void* context, Py_ssize_t count, int threads) noexcept nogil
cdef void replace_runner(Runner runner) noexcept
cdef void linger(int change) noexcept nogil
cdef int64_t nanoseconds() noexcept nogil
cdef int check_signals(int64_t* last_check, uint64_t saved_mode) except -1 nogil
cdef int threads_for_call(object requested, double estimated_ns) except -1


cdef inline int threads_for_phase(int available, double estimated_ns) noexcept nogil:
    """A thread needs a few microseconds of work to repay meeting it and moving its data."""
    return <int>max(1.0, min(<double>available, estimated_ns / 3000))


cdef inline Py_ssize_t ceil_div(Py_ssize_t a, Py_ssize_t b) noexcept nogil:
    return (a + b - 1) // b
