from fastmlp._engine.kernels cimport fm_block, fm_update
from fastmlp._engine.layers cimport Net
from fastmlp._engine.workspace cimport Batch, Scratch

cdef enum Role:
    COEF
    COEF_COLUMN  # of a layer with one unit, laid out as one row so that it fills the lanes
    INTERCEPT
    SLOPE

# A rectangle of one parameter array: the unit of work for gradients and updates.
cdef struct Block:
    Role role
    bint decays  # whether penalties and weight decay apply
    Py_ssize_t layer, top, left, rows, cols
    char* values  # its first parameter, in an array with `width` columns
    Py_ssize_t width
    Py_ssize_t flat  # where that parameter is in flat gradients and moments
    Py_ssize_t stored, ld  # its place and stride in a padded store of all gradients
    double place  # how far down its array its middle row is, from 0 to 1

# What the tasks do with their blocks, which sets the blocks' shape.
cdef enum Use:
    WHOLE_ARRAYS
    UPDATE_ONLY
    SUM_FEW_ROWS
    SUM_MANY_ROWS

# The optimiser's coefficients for one step, and its moments, each (parameters,) or NULL.
cdef struct Step:
    fm_update update
    char* first
    char* second


cdef class Blocks:
    cdef Block* blocks
    cdef Py_ssize_t count, capacity, store_size, block_bytes
    cdef const Net* net

    cdef int cut(self, const Net* net, tuple kinds, bint sparse, Use use) except -1
    cdef int add(self, Block array, Use use) except -1


cdef void sum_gradient(
    const Net* net, const Block* block, const Batch* batch, Py_ssize_t rows, const Scratch* scratch,
    fm_block out, bint accumulate) noexcept nogil
cdef double apply_step(
    const Net* net, const Block* block, const Step* step, fm_block sums) noexcept nogil
cdef double step_on_batch(
    const Net* net, const Block* block, const Step* step, const Batch* batch, Py_ssize_t rows,
    const Scratch* scratch, fm_block sums) noexcept nogil
