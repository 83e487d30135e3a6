"""The split of a step: all that fixes the order of its sums. It follows from shapes alone.

Moving data between cores costs more than meeting them, so the split that moves least wins.

- By rows, the default. Each task takes some rows through all layers, forward and backward.
- By slabs, for a heavy layer: one with far more weights than the batch has values. One thread keeps
  a slab of its inputs' weights through the forward pass, the backward pass and the update.
- By shards, for many rows and few weights. Each shard of the batch sums a gradient of its own.
"""

from cpython.mem cimport PyMem_Free, PyMem_Malloc
from libc.string cimport memcpy

from fastmlp._engine.fastmlp_threads cimport ceil_div
from fastmlp._engine.kernels cimport fm_tuning
from fastmlp._engine.layers cimport Layer, assign_engines, even_size, is_wide, taller_if_rounding
from fastmlp._engine.products cimport BLAS
from fastmlp._engine.workspace cimport MAX_CHUNK_BYTES, rows_that_fit

cdef enum:
    MAX_SLABS = 8
    MAX_SHARDS = 64
    MIN_SHARD_ROWS = 16
    MANY_SHARDS = 8


cdef bint assign_slabs(Net* net, const Matrix* matrix, Py_ssize_t rows) noexcept:
    """Find the heavy layers for chunks of this many rows, and say whether there are any."""
    cdef Py_ssize_t i, slabs, heavy_bytes = net.backend.kernels.tuning.heavy_bytes
    cdef double moved_by_rows, moved_by_slabs
    cdef bint any_layer = False
    cdef Layer* layer
    for i in range(matrix.sparse, net.depth):
        layer = &net.layers[i]
        moved_by_rows = <double>layer.fan_in * (layer.fan_out + (rows if i == 0 else 0))
        moved_by_slabs = <double>rows * layer.fan_out
        if (
            layer.fan_in >= max(32, rows) and moved_by_rows >= 3 * moved_by_slabs
            and layer.fan_in * layer.fan_out * net.itemsize >= heavy_bytes
        ):
            slabs = 2
            while slabs < MAX_SLABS and layer.fan_in >= 2 * slabs * max(256, 16 * rows):
                slabs *= 2
            layer.slab, any_layer = even_size(layer.fan_in, layer.fan_in // slabs + 1), True
    return any_layer


cdef Py_ssize_t count_shards(const Net* net, const Matrix* matrix, Py_ssize_t rows) noexcept:
    """Two shards pay if a gradient is less to hand over than their rows' values and deltas.

    More shards only help further cores, so they must cost next to nothing.
    """
    cdef Py_ssize_t i, shards = 1, units = matrix.cols
    if matrix.sparse or net.parameters * net.itemsize > net.backend.kernels.tuning.shard_bytes:
        return 1
    for i in range(net.depth):
        units += 2 * net.layers[i].fan_out
    while (
        shards < MAX_SHARDS and rows // (2 * shards) >= MIN_SHARD_ROWS
        and rows // (2 * shards) * units >= (1 if shards == 1 else 12) * net.parameters
    ):
        shards *= 2
    return shards


cdef class Split:
    def __dealloc__(self):
        PyMem_Free(self.own_net.layers)

    cdef int choose(self, Layers layers, tuple kinds, const Matrix* matrix,
                    Py_ssize_t batch_rows) except -1:
        cdef Net* net = &self.own_net
        cdef const fm_tuning* tuning = layers.net.backend.kernels.tuning
        cdef Py_ssize_t i
        net[0] = layers.net
        net.layers = <Layer*>PyMem_Malloc(net.depth * sizeof(Layer))
        if net.layers == NULL:
            raise MemoryError()
        memcpy(net.layers, layers.net.layers, net.depth * sizeof(Layer))
        self.net, self.matrix, self.batch_rows = net, matrix, batch_rows
        self.row_ns = layers.row_ns(matrix)
        self.chunk_rows = min(
            batch_rows, taller_if_rounding(net, tuning.chunk_rows),
            rows_that_fit(net, matrix, MAX_CHUNK_BYTES)
        )
        self.uses_blas = assign_engines(net, self.chunk_rows)
        self.shards = count_shards(net, matrix, batch_rows)
        # Slabs make threads meet in every chunk, so they yield to many shards.
        if self.shards < MANY_SHARDS and assign_slabs(net, matrix, self.chunk_rows):
            self.shards = 1
        # BLAS would give other bits if several tasks shared a shard, so few would mean few tasks.
        for i in range(net.depth if self.shards < MANY_SHARDS else 0):
            if net.layers[i].engine == BLAS and is_wide(net, &net.layers[i]):
                self.shards = 1
        self.blocks, self.arrays = Blocks.__new__(Blocks), Blocks.__new__(Blocks)
        if self.shards > 1:
            self.chunk_rows = min(
                self.chunk_rows, tuning.task_rows, ceil_div(batch_rows, self.shards)
            )
            self.uses_blas = assign_engines(net, self.chunk_rows)
            self.arrays.cut(net, kinds, matrix.sparse, True)
        return self.blocks.cut(net, kinds, matrix.sparse, False)
