from libc.stdint cimport int64_t

cdef enum:
    MAX_RUNGS = 10

# One size that the team may have, and how it has fared.
cdef struct Rung:
    int threads
    double ns_per_row  # in its last window; 0 before that
    double credit_ns  # the time that it has lately saved over its better neighbour
    double due_ns  # when to try it again

cdef struct Team:
    Rung rungs[MAX_RUNGS]  # from one thread up
    int rung_count, rung
    double step_ns  # the estimate, which also tells jobs apart
    double clock_ns  # the time of all steps so far
    double arrived_ns, warm_ns  # when this rung was taken, and from when its steps count
    bint helped  # whether a worker has run a task since then
    double window_ns, window_rows
    int64_t last_used

cdef int form_team(Team* team, object n_threads, double step_ns, double total_ns) except -1
cdef void record_step(Team* team, double ns, Py_ssize_t rows, int events) noexcept nogil
cdef void hold_largest(bint hold) noexcept
cdef void remember(const Team* team) noexcept


cdef inline int most_threads(const Team* team) noexcept nogil:
    return team.rungs[team.rung_count - 1].threads
