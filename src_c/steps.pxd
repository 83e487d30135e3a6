from cpython.ref cimport PyObject
from libc.stdint cimport int64_t, uint64_t

from fastmlp._engine.gradients cimport Block, Step
from fastmlp._engine.layers cimport Layers
from fastmlp._engine.passes cimport Pass
from fastmlp._engine.plan cimport Grid, Phase, Plan
from fastmlp._engine.rows cimport Rows
from fastmlp._engine.split cimport Split
from fastmlp._engine.team cimport MAX_RUNGS, Team
from fastmlp._engine.workspace cimport Batch, Scratch, Workspace

cdef struct Totals:
    double loss, weight  # summed over rows

cdef enum Outcome:
    FAILED = -1  # with a Python exception
    UPDATED
    SKIPPED  # as the loss is not finite, the rows have no weight, or only the loss is wanted
    DECLINED  # as the update might overflow

# All that the tasks of the running phase read and write.
cdef struct Work:
    Pass p
    Step step
    bint with_backward
    const Phase* phase
    Grid grid
    Py_ssize_t position, rows  # of the chunk, or with shards of the whole batch
    bint is_first_chunk, is_last_chunk
    Py_ssize_t first_chunk, stop_chunk  # of each shard, in this round

    Py_ssize_t shards, chunk_rows
    Batch* batches
    Scratch* scratch
    bint by_shards  # whether the shards' gradients are in the store before the update
    Block** block_tasks
    const Block* arrays
    Py_ssize_t array_count
    char* store  # (shards, store_size) gradients so far, if a batch has several chunks or shards
    Py_ssize_t store_size
    double* penalties  # for each block
    Totals* shard_totals
    char* input_gradient  # (rows, features)


cdef class Stepper:
    cdef Layers layers
    cdef Rows rows
    cdef object base
    cdef Split split
    cdef list plans  # for each of the team's rungs
    cdef PyObject* rung_plans[MAX_RUNGS]  # the same, for use without the GIL
    cdef Workspace workspace
    cdef Work work
    cdef Team team
    cdef int events  # of the pool, in this step
    cdef double alpha, l1_alpha
    cdef bint only_if_safe  # whether to decline a step that might overflow
    cdef bint is_long  # whether a step needs signal checks of its own
    cdef uint64_t saved_mode
    cdef int64_t last_signal_check

    cdef int prepare(self, Layers layers, tuple kinds, Rows rows, Py_ssize_t batch_rows,
                     double total_rows, object n_threads) except -1
    cdef int allocate(self) except -1
    cdef void start(self) noexcept
    cdef void stop(self) noexcept
    cdef int allow_interrupt(self) except -1 nogil
    cdef int run_phase(self, Plan plan, const Phase* phase) except -1 nogil
    cdef int run_shards(self, Plan plan, const Phase* phase) except -1 nogil
    cdef int run_passes(self, Plan plan, Totals* totals) except -1 nogil
    cdef Outcome run_step(self, Plan plan, Py_ssize_t position, Py_ssize_t rows,
                          Totals* totals) except FAILED nogil
    cdef Outcome step(self, Py_ssize_t position, Py_ssize_t rows, Totals* totals,
                      double* penalty) except FAILED nogil
