from fastmlp._engine.layers cimport Net
from fastmlp._engine.rows cimport Matrix

cdef bint assign_slabs(Net* net, const Matrix* matrix, Py_ssize_t rows) noexcept
cdef Py_ssize_t count_shards(const Net* net, const Matrix* matrix, Py_ssize_t rows) noexcept

# Whether steps run faster on the team or alone, from timing both now and then.
cdef struct Pace:
    bint alone, probing
    bint helped  # whether a worker has joined this stretch
    double ns, rows  # measured in this stretch
    double age_ns, waking_ns, usual_ns_per_row, stretch_ns

cdef Pace start_pace(double step_ns) noexcept
cdef void record_step(Pace* pace, double ns, Py_ssize_t rows) noexcept nogil
