from fastmlp._engine.gradients cimport Step, Tile, Tiling
from fastmlp._engine.layers cimport Layers
from fastmlp._engine.passes cimport Pass
from fastmlp._engine.rows cimport Rows
from fastmlp._engine.workspace cimport Batch, Scratch, Workspace

cdef struct Totals:
    double loss, weight  # summed over rows

cdef struct Plan:
    Pass p
    Step step
    double alpha, l1_alpha
    char* input_gradient  # (rows, features) to fill, or NULL

    # Fixed by the shapes:
    Py_ssize_t shards  # above 1, each sums a gradient of its own
    Py_ssize_t chunk_rows  # the rows that a batch buffer holds
    bint layerwise, uses_blas
    int threads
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

    # The phase in progress:
    Py_ssize_t position, rows, first_stage, stop_stage, row_parts, piece
    bint accumulate, finish


cdef class Stepper:
    cdef Plan plan
    cdef Layers layers
    cdef Rows rows
    cdef Tiling tiling, whole_arrays
    cdef Workspace workspace

    cdef int prepare(self, Py_ssize_t batch_rows, double total_rows, object n_threads,
                     bint input_gradient) except -1
    cdef bint step(self, Py_ssize_t position, Py_ssize_t rows, bint with_backward, Totals* totals,
                   double* penalty) noexcept nogil
    cdef bint propagate(self, bint with_backward, Totals* totals) noexcept nogil
