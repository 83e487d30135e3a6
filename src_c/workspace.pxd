from libc.stdint cimport int32_t, int64_t

from fastmlp._engine.layers cimport Net
from fastmlp._engine.rows cimport Compressed, Fault, Matrix

cdef enum:
    MAX_CHUNK_BYTES = 32 << 20

# One level of units for a chunk of rows. Each buffer is (rows, ld), padded.
cdef struct Level:
    Py_ssize_t width, ld
    Py_ssize_t slab, slab_bytes  # if not 0, each slab of units has a buffer, this far from the last
    char* values
    char* partials  # after a heavy layer, the sums of its slabs but the first, one after another
    Py_ssize_t partial_bytes
    char* deltas  # d loss / d pre-activation; at the output, the same buffer as `values`
    char* gates  # d value / d pre-activation
    char* slope_gates  # d value / d slope, which the backward pass turns into d loss / d slope

cdef struct Batch:
    Level* levels  # (depth + 1,)
    Compressed by_row, by_column  # stand in for level 0 if the input is sparse
    int64_t* places
    double* weights  # (rows,), like the next
    double* losses

# The memory that one thread has to itself.
cdef struct Scratch:
    char* pack
    char* row  # one padded row of level 1
    char* block  # for a block of gradients, or a task's targets
    char* flipped  # for the transpose of a block of gradients
    Py_ssize_t* rows  # (rows,), like the next
    int32_t* labels
    Fault fault

cdef struct Needs:
    Py_ssize_t batches
    Py_ssize_t rows, later_rows  # of the first batch buffer, and of each other one
    int threads
    bint backward, gates, input_deltas
    Py_ssize_t block_bytes, flipped_bytes, shared_bytes


cdef class Workspace:
    cdef Needs needs
    cdef Batch* batches
    cdef Scratch* scratch
    cdef char* shared
    cdef char* memory
    cdef size_t cursor

    cdef int allocate(self, const Net* net, const Matrix* matrix, Needs needs) except -1
    cdef void* take(self, Py_ssize_t size) noexcept
    cdef void keep_apart(self) noexcept
    cdef void carve(self, const Net* net, const Matrix* matrix) noexcept
    cdef void carve_level(
        self, const Net* net, const Matrix* matrix, Level* level, Py_ssize_t at, Py_ssize_t rows
    ) noexcept
    cdef Fault fault(self) noexcept nogil


cdef Py_ssize_t rows_that_fit(const Net* net, const Matrix* matrix, Py_ssize_t size) noexcept


cdef inline Py_ssize_t offset_of(
    const Level* level, Py_ssize_t row, Py_ssize_t unit, Py_ssize_t itemsize
) noexcept nogil:
    """Where a unit is in any of the level's buffers, in bytes."""
    cdef Py_ssize_t slab = unit // level.slab if level.slab else 0
    return slab * level.slab_bytes + (row * level.ld + unit - slab * level.slab) * itemsize
