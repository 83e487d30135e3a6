from fastmlp._engine.gradients cimport Blocks
from fastmlp._engine.layers cimport Layers, Net
from fastmlp._engine.rows cimport Matrix

# In the order of ACTIONS in plan.pyx.
cdef enum Action:
    GATHER
    FORWARD
    FORWARD_SLAB
    LOSS
    BACKWARD
    STORE_INPUT_GRADIENT

# One call of passes.pyx. It writes `level`, except that FORWARD_SLAB reads it.
cdef struct Operation:
    Action action
    Py_ssize_t level

# What one task of a phase takes. In the order of CUTS in plan.pyx.
cdef enum Cut:
    BY_NOTHING  # all rows, in a single task
    BY_ROWS
    BY_SLABS  # some rows, and one slab of the level's units
    BY_UNITS  # some rows, and any range of the level's units
    BY_SHARDS
    BY_BLOCKS  # of parameters

# Tasks that may run at the same time. Each does all of the phase's operations.
cdef struct Phase:
    Cut cut
    const Operation* operations
    Py_ssize_t operation_count
    double row_ns  # a rough time for each row

# A phase's tasks for one chunk: `row_tasks` equal ranges of rows for each range of `units` units.
cdef struct Grid:
    Py_ssize_t tasks, row_tasks, units
    int threads


cdef class Plan:
    cdef const Net* net
    cdef Py_ssize_t batch_rows, chunk_rows, shards
    cdef bint uses_blas, to_inputs
    cdef Phase* phases
    cdef Operation* operations
    cdef Py_ssize_t phase_count, operation_count
    cdef Blocks blocks, arrays

    cdef int build(self, Layers layers, tuple kinds, const Matrix* matrix, Py_ssize_t batch_rows,
                   bint to_inputs) except -1
    cdef void add_passes(self, const Matrix* matrix) noexcept
    cdef void add(self, Cut cut, Action action, Py_ssize_t level) noexcept
    cdef Grid grid(self, const Phase* phase, Py_ssize_t rows, int threads) noexcept nogil
    cdef list describe(self, int threads)
