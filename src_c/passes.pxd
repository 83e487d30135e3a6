from libc.stdint cimport int32_t, uint32_t

from fastmlp._engine.kernels cimport fm_block, fm_loss, fm_source
from fastmlp._engine.layers cimport Net
from fastmlp._engine.rows cimport Matrix
from fastmlp._engine.workspace cimport Batch, Level, Scratch, offset_of

# What the rows of a call go through.
cdef struct Pass:
    const Net* net
    const Matrix* matrix
    const Py_ssize_t* order  # the row at each position; NULL for rows in order
    const int32_t* labels  # (rows,) for softmax
    fm_source targets  # (rows, outputs) for the other losses
    const double* weights  # (rows,) or NULL
    fm_loss loss
    double dropout
    uint32_t dropout_key
    Py_ssize_t batch_start  # the position of the mini-batch's first row

# One task's share: rows top to top + rows of a batch, whose row 0 is at `position` in the order.
cdef struct Share:
    Batch* batch
    Scratch* scratch
    Py_ssize_t position, top, rows

# Units left to left + count of a level.
cdef struct Units:
    Py_ssize_t left, count

cdef bint load_rows(const Pass* p, Share share, Units units) noexcept nogil
cdef void forward_slab(const Pass* p, Share share, Py_ssize_t layer, Units inputs) noexcept nogil
cdef void forward(const Pass* p, Share share, Py_ssize_t layer, Units units) noexcept nogil
cdef bint apply_loss(const Pass* p, Share share) noexcept nogil
cdef void backward(const Pass* p, Share share, Py_ssize_t layer, Units units) noexcept nogil


cdef inline fm_block block_of(
    const Net* net, const Level* level, char* buffer, Share share, Units units
) noexcept nogil:
    """A task's part of one of a level's buffers; its data is NULL if the level lacks that one."""
    if buffer != NULL:
        buffer += offset_of(level, share.top, units.left, net.itemsize)
    return fm_block(buffer, share.rows, units.count, level.ld)


cdef inline Units all_units(const Level* level) noexcept nogil:
    return Units(0, level.width)
