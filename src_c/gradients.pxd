from fastmlp._engine.kernels cimport fm_block, fm_update
from fastmlp._engine.layers cimport Net
from fastmlp._engine.workspace cimport Batch, Scratch

cdef enum Role:
    COEF
    COEF_COLUMN  # of a layer with one unit, laid out as one row so that it fills the lanes
    INTERCEPT
    SLOPE

# A rectangle of one parameter array: the unit of work for gradients and updates.
cdef struct Tile:
    Role role
    Py_ssize_t layer, top, left, rows, cols
    char* values  # its first parameter, in an array with `width` columns
    Py_ssize_t width
    Py_ssize_t flat  # where that parameter is among all: coefs, then intercepts, then slopes
    Py_ssize_t stored, ld  # its place and stride in a padded store of all gradients
    double place  # of its middle row, from 0 to 1

# The optimiser's coefficients for one step, and its moments, each (parameters,) or NULL.
cdef struct Step:
    fm_update update
    char* first
    char* second


cdef class Tiling:
    cdef Tile* tiles
    cdef Py_ssize_t count, capacity, store_size, tile_bytes
    cdef const Net* net

    cdef int cut(self, const Net* net, bint sparse, Py_ssize_t batch_rows, bint whole) except -1
    cdef int add(self, Tile array, Py_ssize_t batch_rows, bint whole) except -1


cdef void sum_gradient(
    const Net* net, const Tile* tile, const Batch* batch, Py_ssize_t rows, const Scratch* scratch,
    fm_block out, bint accumulate) noexcept nogil
cdef double apply_step(
    const Net* net, const Tile* tile, const Step* step, fm_block sums) noexcept nogil
cdef double step_on_batch(
    const Net* net, const Tile* tile, const Step* step, const Batch* batch, Py_ssize_t rows,
    const Scratch* scratch, fm_block sums) noexcept nogil
