from fastmlp._engine.gradients cimport Block
from fastmlp._engine.split cimport Split

# In the order of ACTIONS in plan.pyx.
cdef enum Action:
    GATHER
    FORWARD
    FORWARD_SLAB
    FORWARD_ALL_SLABS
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
    bint uses_blas

# A phase's tasks for one chunk: `row_tasks` equal ranges of rows for each range of `units` units.
cdef struct Grid:
    Py_ssize_t tasks, row_tasks, units
    int threads


cdef class Plan:
    cdef Split split
    cdef int threads
    cdef bint by_shards
    cdef Phase* phases
    cdef Operation* operations
    cdef Py_ssize_t phase_count, operation_count
    cdef Block* blocks
    cdef Block** block_tasks  # the first of each task's joined blocks, or NULL
    cdef Grid update
    cdef Py_ssize_t block_bytes, flipped_bytes  # the most that a gradient, and its transpose, take

    cdef int build(self, Split split, int threads, bint to_inputs) except -1
    cdef void add_passes(self, bint to_inputs) noexcept
    cdef void add(self, Cut cut, Action action, Py_ssize_t level) noexcept
    cdef int add_update(self) except -1
    cdef Grid grid(self, const Phase* phase, Py_ssize_t rows) noexcept nogil
    cdef list describe(self)
