cimport numpy as cnp

from fastmlp._engine.kernels cimport FM_IDENTITY, FM_PAD_BYTES, FM_RELU, Backend, fm_activation
from fastmlp._engine.products cimport BLAS, Engine
from fastmlp._engine.rows cimport Matrix

cdef struct Layer:
    Py_ssize_t fan_in, fan_out
    char* coef  # (fan_in, fan_out), the user's own array, like the next two
    char* intercept  # (fan_out,)
    char* slope  # (fan_out,) in the hidden layers of a PReLU network
    Engine engine
    Py_ssize_t slab  # the inputs in each slab of a heavy layer (see split.pyx), else 0

cdef struct Net:
    Backend backend
    Py_ssize_t itemsize, depth, parameters
    Layer* layers
    fm_activation activation


cdef class Layers:
    cdef Net net
    cdef cnp.dtype dtype
    cdef list arrays  # keeps the memory alive

    cdef char* bind(self, object arrays, Py_ssize_t index, str name, int ndim, bint writable,
                    Py_ssize_t* shape) except NULL
    cdef int check_input(self, const Matrix* matrix) except -1
    cdef double row_ns(self, const Matrix* matrix) noexcept
    cdef double forward_ns(self, const Matrix* matrix, Py_ssize_t rows) noexcept


cdef bint assign_engines(Net* net, Py_ssize_t rows) noexcept


cdef inline Py_ssize_t padded(Py_ssize_t cols, Py_ssize_t itemsize) noexcept nogil:
    """A row's stride: an odd number of cache lines, so that rows spread over all cache sets."""
    return ((cols * itemsize + FM_PAD_BYTES - 1) // FM_PAD_BYTES | 1) * FM_PAD_BYTES // itemsize


cdef inline Py_ssize_t width_at(const Net* net, Py_ssize_t level) noexcept nogil:
    """Level 0 is the input, and level i the output of layer i - 1."""
    return net.layers[level - 1].fan_out if level else net.layers[0].fan_in


cdef inline Py_ssize_t slabs_of(const Layer* layer) noexcept nogil:
    return (layer.fan_in + layer.slab - 1) // layer.slab if layer.slab else 1


cdef inline bint is_wide(const Net* net, const Layer* layer) noexcept nogil:
    """Whether tasks should share out the layer's units, rather than each read all its weights."""
    cdef Py_ssize_t least = net.backend.kernels.tuning.l2_bytes * (1 if layer.engine == BLAS else 4)
    return layer.fan_in * layer.fan_out * net.itemsize >= least


cdef inline Py_ssize_t taller_if_rounding(const Net* net, Py_ssize_t rows) noexcept nogil:
    """Each bfloat16 product rounds B anew, and needs twice the rows to repay that."""
    return rows if net.backend.bfloat16_product == NULL else 2 * rows


cdef inline bint has_gates(const Net* net, double dropout) noexcept nogil:
    """Whether hidden units need a pass of their own, which notes their derivatives."""
    return dropout > 0 or (net.activation != FM_IDENTITY and net.activation != FM_RELU)


cdef inline Py_ssize_t even_size(Py_ssize_t units, Py_ssize_t about) noexcept nogil:
    """The size of equal ranges of about `about` units, rounded up to the widest vector."""
    cdef Py_ssize_t count = (units + about - 1) // about
    return (units + 16 * count - 1) // (16 * count) * 16
