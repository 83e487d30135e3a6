from fastmlp._engine.gradients cimport Step, Tile, Tiling
from fastmlp._engine.layers cimport Layers
from fastmlp._engine.passes cimport Pass
from fastmlp._engine.rows cimport Rows
from fastmlp._engine.schedule cimport Pace
from fastmlp._engine.workspace cimport Batch, Scratch, Workspace

cdef struct Totals:
    double loss, weight  # summed over rows

# Stages first to stop on the chunk, cut by rows and, given a `piece`, by that many units.
cdef struct Phase:
    Py_ssize_t first, stop, row_parts, piece

cdef struct Plan:
    Pass p
    Step step
    Py_ssize_t position, rows  # of the chunk in progress
    Phase phase
    bint accumulate, finish  # whether the chunk is not the first, and whether it is the last

    # The same for every step:
    double alpha, l1_alpha
    char* input_gradient  # (rows, features) to fill, or NULL
    Py_ssize_t shards
    Py_ssize_t chunk_rows  # the rows that a batch buffer holds
    bint uses_blas
    double row_ns
    Batch* batches
    Scratch* scratch
    const Tile* tiles
    const Tile* arrays
    Py_ssize_t tile_count, array_count
    char* store  # (shards, store_size) summed gradients, if the rows come in several parts
    Py_ssize_t store_size
    double* penalties  # (tile_count,)
    Totals* shard_totals


cdef class Stepper:
    cdef Plan plan
    cdef Layers layers
    cdef Rows rows
    cdef Tiling tiling, whole_arrays
    cdef Workspace workspace
    cdef Pace pace
    cdef int threads

    cdef int prepare(self, Py_ssize_t batch_rows, double total_rows, object n_threads,
                     bint input_gradient) except -1
    cdef bint step(self, Py_ssize_t position, Py_ssize_t rows, bint with_backward, Totals* totals,
                   double* penalty) noexcept nogil
    cdef bint propagate(self, int threads, bint with_backward, Totals* totals) noexcept nogil
    cdef bint run_phase(self, int threads, Py_ssize_t first, Py_ssize_t stop,
                        Py_ssize_t piece) noexcept nogil
