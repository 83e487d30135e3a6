"""What `python -m benchmarks.compare scaling` measures to simulate cores that the machine lacks."""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc

from fastmlp._engine.fastmlp_threads cimport (
    FM_HELPED, TaskFunction, enter, leave, nanoseconds, replace_runner, run,
)
from fastmlp._engine.kernels cimport current_backend, fm_block, fm_kernels
from fastmlp._engine.team cimport hold_largest

cdef enum:
    PROBE_ROWS = 200
    PROBE_COLUMNS = 272
    STRIP_COLUMNS = 64

cdef list jobs = []
cdef int64_t last_end


cdef int run_in_turn(
    TaskFunction function, void* context, Py_ssize_t count, int threads
) noexcept with gil:
    global last_end
    cdef int64_t started, before_ns = nanoseconds() - last_end
    cdef Py_ssize_t index
    cdef int thread
    threads, task_ns = min(threads, count), []
    for thread in range(threads):
        for index in range(count * thread // threads, count * (thread + 1) // threads):
            started = nanoseconds()
            function(context, index, thread)
            started = nanoseconds() - started
            task_ns.append(started)
    jobs.append((<size_t>function, <size_t>context, threads, before_ns, task_ns))
    last_end = nanoseconds()
    return 0


def trace(call):
    """Make the call with its largest team, but run the tasks in turn and time each.

    Returns a (function, context, threads, serial ns before it, ns of each task) for each job that
    the pool would have got, and the serial ns after the last. No other call may run meanwhile.
    """
    global jobs, last_end
    jobs, last_end = [], nanoseconds()
    hold_largest(True)
    replace_runner(run_in_turn)
    try:
        call()
        return jobs, nanoseconds() - last_end
    finally:
        replace_runner(NULL)
        hold_largest(False)


cdef struct Probe:
    const fm_kernels* kernels
    float* values  # (PROBE_ROWS, PROBE_COLUMNS)
    int64_t worker_started, worker_ns


cdef int64_t sweep(Probe* probe, bint writes) noexcept nogil:
    """Time a pass over the values in strips of columns, as products make them."""
    cdef int64_t started = nanoseconds()
    cdef Py_ssize_t index
    cdef fm_block strip = fm_block(NULL, PROBE_ROWS, STRIP_COLUMNS, PROBE_COLUMNS)
    for index in range(PROBE_COLUMNS // STRIP_COLUMNS):
        strip.data = probe.values + index * STRIP_COLUMNS
        if writes:
            probe.kernels.fill(strip, NULL)
        else:
            probe.kernels.peak(strip)
    return nanoseconds() - started


cdef void do_nothing(void* _context, Py_ssize_t _index, int _thread) noexcept nogil:
    pass


cdef void write_on_worker(void* context, Py_ssize_t _index, int thread) noexcept nogil:
    cdef Probe* probe = <Probe*>context
    if thread:
        probe.worker_ns = sweep(probe, True)
        probe.worker_ns -= sweep(probe, True)


cdef void await_worker(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef int64_t started = nanoseconds()
    if thread:
        (<Probe*>context).worker_started = started
    while index == 0 and nanoseconds() - started < 1_000_000:
        pass


def probe_cores(int repeats):
    """Time two cores. Returns lists of ns: to wake a worker, to meet it, and the extra for reading
    and for writing a cache line that the other core has. What the worker missed is left out.
    """
    cdef Probe probe = Probe(current_backend(False, False).kernels, NULL, 0, 0)
    cdef double lines = PROBE_ROWS * (PROBE_COLUMNS // STRIP_COLUMNS) * STRIP_COLUMNS / 16
    cdef int64_t started
    cdef uint64_t saved_mode
    cdef int events
    cdef char* memory = <char*>malloc(PROBE_ROWS * PROBE_COLUMNS * sizeof(float) + 64)
    if memory == NULL:
        raise MemoryError()
    probe.values = <float*>(memory + 64 - <size_t>memory % 64)
    wakes, meetings, reads, writes = [], [], [], []
    saved_mode, started = enter(), nanoseconds()
    try:
        run(await_worker, &probe, 2, 2)
        if probe.worker_started:
            wakes.append(probe.worker_started - started)
        for _ in range(repeats):
            started = nanoseconds()
            events = run(do_nothing, NULL, 2, 2)
            started = nanoseconds() - started
            if events & FM_HELPED:
                meetings.append(started)
            if run(write_on_worker, &probe, 2, 2) & FM_HELPED:
                started = sweep(&probe, False)
                reads.append((started - sweep(&probe, False)) / lines)
                writes.append(probe.worker_ns / lines)
    finally:
        leave(saved_mode)
        free(memory)
    return wakes, meetings, reads, writes
