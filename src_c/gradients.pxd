from fastmlp._engine.kernels cimport fm_block, fm_update
from fastmlp._engine.layers cimport Net
from fastmlp._engine.passes cimport Pass, Task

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
    Py_ssize_t number  # among all blocks, array by array
    Py_ssize_t owner, joined  # in a plan: its thread, and how many blocks from it share a product
    double place  # how far down its array its middle row is, from 0 to 1

# The optimiser's coefficients for one step, and its moments, each (parameters,) or NULL.
cdef struct Step:
    fm_update update
    char* first
    char* second


cdef class Blocks:
    cdef Block* blocks
    cdef Py_ssize_t count, capacity, store_size
    cdef const Net* net

    cdef int cut(self, const Net* net, tuple kinds, bint sparse, bint whole_arrays) except -1
    cdef int add(self, Block array, bint sparse, bint whole_arrays) except -1


cdef Py_ssize_t flipped_bytes(const Net* net, const Block* block) noexcept nogil
cdef void sum_gradient(
    const Pass* p, const Block* block, Task task, fm_block out, bint accumulate) noexcept nogil
cdef double apply_step(
    const Net* net, const Block* block, const Step* step, fm_block sums) noexcept nogil
cdef bint step_as_one_pass(
    const Pass* p, const Block* blocks, const Step* step, Task task, double* penalties
) noexcept nogil


cdef inline Py_ssize_t rows_of_joined(const Block* blocks) noexcept nogil:
    return blocks[blocks.joined - 1].top + blocks[blocks.joined - 1].rows - blocks.top
