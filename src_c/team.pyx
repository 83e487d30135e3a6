"""Whether steps run on the team of threads or on the caller's alone."""

cdef enum:
    PROBE_NS = 300_000
    WARM_UP_NS = 150_000  # data changes caches
    MAX_WAKE_NS = 1_200_000  # a halted core wakes
    MAX_RAMP_NS = 2_400_000  # and reaches its full clock
    MAX_PROBED_STEP_NS = 300_000  # longer steps always gain from threads


cdef Pace start_pace(double step_ns) noexcept:
    """`step_ns` is a rough time for one step on one thread."""
    cdef bint alone = step_ns < 10_000
    return Pace(alone, False, False, 0, 0, 0, 0, 0, (12 if alone else 2) * PROBE_NS)


cdef void record_step(Pace* pace, double ns, Py_ssize_t rows) noexcept nogil:
    """Note a step's time, and decide how to run the next.

    Whether a short step gains from threads depends on how far apart the cores are, which can
    change at any time in a virtual machine. No result depends on the choice.
    """
    cdef double ns_per_row, lost_ns
    if ns > MAX_PROBED_STEP_NS and not pace.alone and not pace.probing:
        return
    if not (pace.alone or pace.helped):
        pace.waking_ns = min(pace.age_ns + ns, <double>MAX_WAKE_NS)
    if pace.age_ns > pace.waking_ns + WARM_UP_NS:
        pace.ns += ns
        pace.rows += rows
    pace.age_ns += ns
    if pace.ns < (PROBE_NS if pace.probing else pace.trial_ns):
        return

    ns_per_row = pace.ns / pace.rows
    if not pace.probing:
        pace.alone, pace.usual_ns_per_row = not pace.alone, ns_per_row
    elif ns_per_row < pace.usual_ns_per_row:
        pace.trial_ns = 8 * PROBE_NS  # switch, but look again soon
    else:
        lost_ns = pace.age_ns * (1 - pace.usual_ns_per_row / ns_per_row)
        if not pace.alone and pace.age_ns < MAX_RAMP_NS and lost_ns < PROBE_NS:
            pace.ns = pace.rows = 0  # the team may yet speed up, and waiting costs little
            return
        # Go back, for long enough that probing costs under a fiftieth.
        pace.alone, pace.trial_ns = not pace.alone, min(50 * (lost_ns + PROBE_NS / 2), 1e8)
    pace.probing, pace.helped = not pace.probing, False
    pace.ns = pace.rows = pace.age_ns = pace.waking_ns = 0
