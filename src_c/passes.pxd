from libc.stdint cimport int32_t, uint32_t

from fastmlp._engine.kernels cimport fm_block, fm_loss, fm_source
from fastmlp._engine.layers cimport Net
from fastmlp._engine.rows cimport Matrix
from fastmlp._engine.workspace cimport Batch, Level, Scratch, offset_of

# What the rows of a call go through.
cdef struct Pass:
    const Net* net
    const Matrix* matrix
    const char* base  # a padded row that level 0 leaves out (see base.pyx), or NULL
    const char* base_bias  # intercept + base @ coef, if the weights will not change; else NULL
    const Py_ssize_t* order  # the row at each position; NULL for rows in order
    const int32_t* labels  # (rows,) for softmax
    fm_source targets  # (rows, outputs) for the other losses
    bint nan_is_missing  # among those targets; otherwise it is a fault
    const double* weights  # (rows,) or NULL
    fm_loss loss
    double dropout
    uint32_t dropout_key
    Py_ssize_t batch_start  # the position of the mini-batch's first row

# A running task. It takes `rows` rows from row `top` of a batch buffer, whose own first row is at
# `position` in the order.
cdef struct Task:
    Batch* batch
    Scratch* scratch
    Py_ssize_t position, top, rows

# Units left to left + count of a level.
cdef struct Units:
    Py_ssize_t left, count

cdef bint load_rows(const Pass* p, Task task, Units units) noexcept nogil
cdef void add_base(const Pass* p, Scratch* scratch, Units inputs, Units units,
                   char* out) noexcept nogil
cdef void forward_slab(
    const Pass* p, Task task, Py_ssize_t layer, Py_ssize_t slab, Units units) noexcept nogil
cdef void forward(const Pass* p, Task task, Py_ssize_t layer, Units units) noexcept nogil
cdef bint apply_loss(const Pass* p, Task task) noexcept nogil
cdef void backward(const Pass* p, Task task, Py_ssize_t layer, Units units) noexcept nogil


cdef inline fm_block block_of(
    const Net* net, const Level* level, char* buffer, Task task, Units units
) noexcept nogil:
    """The task's block of one of the level's buffers. Its data is NULL if the buffer is."""
    if buffer != NULL:
        buffer += offset_of(level, task.top, units.left, net.itemsize)
    return fm_block(buffer, task.rows, units.count, level.ld)


cdef inline Units all_units(const Level* level) noexcept nogil:
    return Units(0, level.width)
