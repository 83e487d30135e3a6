"""Finds the zeros that centring has hidden.

Where most of a column holds one value, X = base + rest, with one row `base` and a sparse rest. The
first layer then multiplies the rest, skipping its zeros, and adds the base's product to its bias.
"""

cimport numpy as cnp

from fastmlp._engine.kernels cimport CHOOSE_PRODUCTS, FM_PACK_BYTES, fm_block, fm_kernels
from fastmlp._engine.layers cimport Layer, padded
from fastmlp._engine.products cimport break_even_density
from fastmlp._engine.rows cimport read_rows

cnp.import_array()

cdef enum:
    MIN_CHUNK_ROWS = 32  # the base costs as much as a few sparse rows
    MIN_ROWS = 64
    MIN_FEATURES = 32
    MAX_FEATURES = 1 << 16
    RUN_ROWS = 16  # the sample is a few runs of neighbouring rows, which suits columns too
    MAX_RUNS = 4

cdef double MIN_REPEAT_SHARE = 0.05


cdef object find_base(const Net* net, const Matrix* matrix, Py_ssize_t chunk_rows):
    """Return the base as a padded row of the network's dtype, or None if it would not pay."""
    cdef:
        const fm_kernels* kernels = net.backend.kernels
        const Layer* layer = net.layers
        Py_ssize_t i, run, runs = min(1 + matrix.rows // 512, <Py_ssize_t>MAX_RUNS)
        Py_ssize_t ld = padded(matrix.cols, net.itemsize)
        Py_ssize_t[RUN_ROWS] rows
    if (
        matrix.sparse or matrix.rows < MIN_ROWS or chunk_rows < MIN_CHUNK_ROWS or layer.fan_out == 1
        or not MIN_FEATURES <= matrix.cols <= MAX_FEATURES
        or net.backend.products != CHOOSE_PRODUCTS
    ):
        return None
    cdef double worthwhile = 0.8 * break_even_density(
        &net.backend, layer.engine, chunk_rows, layer.fan_out, layer.fan_in
    )
    if worthwhile < 0.05:
        return None

    cdef cnp.npy_intp size = runs * RUN_ROWS * ld * net.itemsize + FM_PACK_BYTES
    memory = cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)
    cdef char* scratch = cnp.PyArray_BYTES(memory)
    cdef fm_block sample = fm_block(NULL, RUN_ROWS, matrix.cols, ld)
    for run in range(runs):
        for i in range(RUN_ROWS):
            rows[i] = (matrix.rows - RUN_ROWS) * (2 * run + 1) // (2 * runs) + i
        sample.data = scratch + FM_PACK_BYTES + run * RUN_ROWS * ld * net.itemsize
        if run == 0:  # most data is ruled out by a few rows
            sample.rows = 4
            read_rows(kernels, matrix, rows, 0, NULL, sample, scratch)
            if kernels.repeat_share(sample) < MIN_REPEAT_SHARE:
                return None
            sample.rows = RUN_ROWS
        if not read_rows(kernels, matrix, rows, 0, NULL, sample, scratch):
            return None  # the call itself will name the fault
    sample.data, sample.rows, size = scratch + FM_PACK_BYTES, runs * RUN_ROWS, ld * net.itemsize
    base = cnp.PyArray_ZEROS(1, &size, cnp.NPY_UINT8, 0)
    return base if kernels.find_base(sample, cnp.PyArray_BYTES(base)) < worthwhile else None
