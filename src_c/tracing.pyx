"""What `python -m benchmarks.compare scaling` measures to simulate cores that the machine lacks."""

from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport free, malloc

from fastmlp._engine.fastmlp_threads cimport (
    FM_HELPED, TaskFunction, enter, leave, nanoseconds, replace_runner, run,
)
from fastmlp._engine.kernels cimport current_backend, fm_block, fm_kernels
from fastmlp._engine.team cimport hold_largest

cdef enum:
    MOVED_BYTES = 256 << 10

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
    fm_block block
    int64_t worker_started


cdef void fill_on_worker(void* context, Py_ssize_t _index, int thread) noexcept nogil:
    cdef Probe* probe = <Probe*>context
    if thread:
        probe.kernels.fill(probe.block, NULL)


cdef void await_worker(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef int64_t started = nanoseconds()
    if thread:
        (<Probe*>context).worker_started = started
    while index == 0 and nanoseconds() - started < 1_000_000:
        pass


def probe_cores(int repeats):
    """Time two cores. Returns ns to wake a worker, and lists of ns to meet it and to move a line.

    What the worker took no part in is left out, or None.
    """
    cdef const fm_kernels* kernels = current_backend(False, False).kernels
    cdef Probe probe = Probe(kernels, fm_block(NULL, 0, 1024, 1024), 0)
    cdef int64_t started, moved
    cdef uint64_t saved_mode
    cdef int events
    probe.block.data = malloc(MOVED_BYTES)
    if probe.block.data == NULL:
        raise MemoryError()
    meetings, lines, saved_mode = [], [], enter()
    try:
        started = nanoseconds()
        run(await_worker, &probe, 2, 2)
        wake = probe.worker_started - started if probe.worker_started else None
        for _ in range(repeats):
            probe.block.rows, started = 0, nanoseconds()
            events = run(fill_on_worker, &probe, 2, 2)
            if events & FM_HELPED:
                meetings.append(nanoseconds() - started)
            probe.block.rows = MOVED_BYTES // 4096
            if run(fill_on_worker, &probe, 2, 2) & FM_HELPED:
                started = nanoseconds()
                probe.kernels.peak(probe.block)
                moved = nanoseconds()
                probe.kernels.peak(probe.block)
                lines.append((2 * moved - started - nanoseconds()) * 64.0 / MOVED_BYTES)
    finally:
        leave(saved_mode)
        free(probe.block.data)
    return wake, meetings, lines
