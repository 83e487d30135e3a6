"""The weights, checked and bound for one call.

The engine works on the caller's arrays and keeps no copy, so every call sees every edit.
"""

cimport cython
from cpython.mem cimport PyMem_Calloc, PyMem_Free

from fastmlp._engine.kernels cimport FM_PRELU, activation_code, current_backend
from fastmlp._engine.products cimport engine_for

import numpy as np

cnp.import_array()

MAX_WIDTH = 2**31 - 64  # BLAS takes 32-bit strides
cdef Py_ssize_t max_width = MAX_WIDTH
cdef str TIED = (
    "shares memory with another layer's, and training cannot keep weights tied. Copy it, or tie "
    "them in a loop of your own with Network.loss_and_gradients."
)


@cython.no_gc  # it holds only arrays of numbers
cdef class Layers:
    """Lists of coefs, intercepts and slopes as the kernels see them.

    An array of another dtype or layout is converted. With `writable`, the converted array takes
    its place in the list, since training is about to change it.
    """

    def __cinit__(self, coefs, intercepts, slopes, activation, cnp.dtype dtype not None,
                  bint writable, bint bfloat16=False):
        cdef Net* net = &self.net
        cdef Layer* layer
        cdef Py_ssize_t i, j
        cdef Py_ssize_t shape[2]
        if dtype.type_num not in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64):
            raise ValueError(f"dtype must be float32 or float64, not {dtype}.")
        self.dtype, self.arrays = cnp.PyArray_DescrFromType(dtype.type_num), []
        net.backend = current_backend(dtype.type_num == cnp.NPY_FLOAT64, bfloat16)
        net.itemsize = net.backend.kernels.itemsize
        net.activation = activation_code(activation)
        net.depth = len(coefs)
        if net.depth == 0 or len(intercepts) != net.depth:
            raise ValueError(
                "A network needs at least one layer, and as many intercepts as coefs, not "
                f"{net.depth} coefs and {len(intercepts)} intercepts."
            )
        if len(slopes) != (net.depth - 1 if net.activation == FM_PRELU else 0):
            raise ValueError(
                f"Got {len(slopes)} slope arrays for activation={activation!r}: 'prelu' needs one "
                "for each hidden layer, and the others none. Fit anew to switch between them."
            )
        net.layers = <Layer*>PyMem_Calloc(net.depth, sizeof(Layer))
        if net.layers == NULL:
            raise MemoryError()

        for i in range(net.depth):
            layer = &net.layers[i]
            shape[0], shape[1] = net.layers[i - 1].fan_out if i else -1, -1
            layer.coef = self.bind(coefs, i, "coefs", 2, writable, shape)
            layer.fan_in, layer.fan_out = shape[0], shape[1]
            layer.intercept = self.bind(intercepts, i, "intercepts", 1, writable, shape + 1)
            for j in range(i if writable else 0):
                if net.layers[j].coef == layer.coef:
                    raise ValueError(f"coefs[{i}] {TIED}")
                if net.layers[j].intercept == layer.intercept:
                    raise ValueError(f"intercepts[{i}] {TIED}")
            net.parameters += (layer.fan_in + 1) * layer.fan_out
            if net.activation == FM_PRELU and i < net.depth - 1:
                layer.slope = self.bind(slopes, i, "slopes", 1, writable, shape + 1)
                net.parameters += layer.fan_out

    def __dealloc__(self):
        PyMem_Free(self.net.layers)

    cdef char* bind(self, object arrays, Py_ssize_t index, str name, int ndim, bint writable,
                    Py_ssize_t* shape) except NULL:
        """Check arrays[index] against `shape`, and fill in the sizes given there as -1."""
        cdef int axis
        array = arrays[index]
        if not cnp.PyArray_CheckExact(array) and np.ma.is_masked(array):
            raise ValueError(f"{name}[{index}] has masked entries. To prune, fill them with zero.")
        if not (
            cnp.PyArray_Check(array) and cnp.PyArray_TYPE(array) == self.dtype.type_num
            and (cnp.PyArray_ISCARRAY(array) if writable else cnp.PyArray_ISCARRAY_RO(array))
        ):
            if writable and sum([np.shares_memory(array, other) for other in arrays]) > 1:
                raise ValueError(f"{name}[{index}] {TIED}")
            array = np.array(array, self.dtype, order="C")
            if writable:
                arrays[index] = array
        if cnp.PyArray_NDIM(array) != ndim:
            raise ValueError(f"{name}[{index}] must be {ndim}-D, but has shape {array.shape}.")
        for axis in range(ndim):
            if shape[axis] < 0:
                shape[axis] = cnp.PyArray_DIM(array, axis)
            if cnp.PyArray_DIM(array, axis) != shape[axis]:
                raise ValueError(
                    f"{name}[{index}] has shape {array.shape}, but the layer that it follows "
                    f"has {shape[axis]} units."
                )
            if not 1 <= shape[axis] <= max_width:
                raise ValueError(
                    f"{name}[{index}] has shape {array.shape}, but a layer has 1 to "
                    f"{MAX_WIDTH} units."
                )
        self.arrays.append(array)
        return cnp.PyArray_BYTES(array)

    cdef int check_input(self, const Matrix* matrix) except -1:
        if matrix.cols != self.net.layers[0].fan_in:
            raise ValueError(
                f"X has {matrix.cols} features, but coefs[0] takes {self.net.layers[0].fan_in}."
            )
        return 0

    cdef double row_ns(self, const Matrix* matrix) noexcept:
        """A rough time for one row's forward pass, to judge how many threads a job can feed."""
        cdef Py_ssize_t i, lanes = self.net.backend.kernels.lanes
        cdef double fan_in = <double>matrix.stored / matrix.rows, per_row = 10 + fan_in / lanes
        cdef double fma_ns = self.net.backend.kernels.tuning.fma_ns
        for i in range(self.net.depth):
            per_row += (fma_ns * fan_in + 1.5) * ((self.net.layers[i].fan_out + lanes - 1) // lanes)
            fan_in = self.net.layers[i].fan_out
        return per_row

    cdef double forward_ns(self, const Matrix* matrix, Py_ssize_t rows) noexcept:
        return self.row_ns(matrix) * (rows + 2)  # reading the weights costs about two rows


cdef bint assign_engines(Net* net, Py_ssize_t rows) noexcept:
    """Choose each layer's engine for chunks of this many rows, and say whether any is BLAS."""
    cdef bint any_layer = False
    cdef Layer* layer
    cdef Py_ssize_t i
    for i in range(net.depth):
        layer = &net.layers[i]
        layer.engine = engine_for(&net.backend, rows, layer.fan_out, layer.fan_in)
        any_layer |= layer.engine == BLAS
    return any_layer
