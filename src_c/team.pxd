# Whether steps run faster on the team or alone, from timing both now and then.
cdef struct Pace:
    bint alone, probing
    bint helped  # whether a worker has joined this trial
    double ns, rows  # measured in this trial
    double age_ns, waking_ns, usual_ns_per_row, trial_ns

cdef Pace start_pace(double step_ns) noexcept
cdef void record_step(Pace* pace, double ns, Py_ssize_t rows) noexcept nogil
