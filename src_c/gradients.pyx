"""Parameter gradients and updates, tile by tile, so that a gradient is used while in cache."""

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastmlp._engine.fastmlp_threads cimport ceil_div
from fastmlp._engine.kernels cimport (
    FM_B_PADDED, FM_PAD_BYTES, fm_is_one_pass, fm_parameters, fm_product,
)
from fastmlp._engine.layers cimport Layer, even_part, padded
from fastmlp._engine.products cimport multiply, suits_fused_update
from fastmlp._engine.workspace cimport Level, offset_of

cdef enum:
    PIECE_BYTES = 2048  # the widest tile
    SMALL_TILE_BYTES = 16 * 1024  # with few rows to sum, a tile should stay in L1


cdef int by_place(const void* first, const void* second) noexcept nogil:
    cdef const Tile* a = <const Tile*>first
    cdef const Tile* b = <const Tile*>second
    if a.place != b.place:
        return -1 if a.place < b.place else 1
    return -1 if a.flat < b.flat else 1


cdef class Tiling:
    """All parameters cut into tiles, by shapes alone, so that penalties sum in one order."""

    def __dealloc__(self):
        PyMem_Free(self.tiles)

    cdef int cut(self, const Net* net, bint sparse, Py_ssize_t batch_rows, bint whole) except -1:
        """With `whole`, each array is one tile. `batch_rows` is 0 if tiles only update."""
        cdef Tile array
        cdef const Layer* layer
        cdef Py_ssize_t kind, i
        self.net = net
        memset(&array, 0, sizeof(array))
        for kind in range(3):
            for i in range(net.depth):
                layer = &net.layers[i]
                array.layer, array.rows, array.width = i, 1, layer.fan_out
                if kind == 2:
                    array.role, array.values = SLOPE, layer.slope
                elif kind == 1:
                    array.role, array.values = INTERCEPT, layer.intercept
                elif layer.fan_out == 1 and not (sparse and i == 0):
                    array.role, array.values, array.width = COEF_COLUMN, layer.coef, layer.fan_in
                else:
                    array.role, array.values, array.rows = COEF, layer.coef, layer.fan_in
                if array.values != NULL:
                    array.stored, array.ld = self.store_size, padded(array.width, net.itemsize)
                    self.add(array, batch_rows, whole)
                    array.flat += array.rows * array.width
                    self.store_size += array.rows * array.ld
        # A thread's range of tiles then holds the same inputs as its slabs and backward pieces.
        qsort(self.tiles, self.count, sizeof(Tile), by_place)
        return 0

    cdef int add(self, Tile array, Py_ssize_t batch_rows, bint whole) except -1:
        cdef:
            const Layer* layer = &self.net.layers[array.layer]
            Py_ssize_t itemsize = self.net.itemsize, width = array.width, height = array.rows
            Py_ssize_t slab = (0 if whole else layer.slab) or array.rows
            Tile tile = array
            Tile* grown
        if not whole:
            width = even_part(width, PIECE_BYTES // itemsize)
            height = SMALL_TILE_BYTES // (padded(width, itemsize) * itemsize)
            if batch_rows > 32:  # taller tiles reuse the deltas more
                height = max(height, 256 if layer.blas else 128)
            height = min(height, ceil_div(array.rows, 2))
            if batch_rows:  # a product reads the inputs from the start of a vector
                height = even_part(slab, height)

        while tile.left < array.width:
            tile.cols = array.width - tile.left
            if (tile.cols - width) * itemsize >= FM_PAD_BYTES:  # no piece narrower than a vector
                tile.cols = width
            tile.top = 0
            while tile.top < array.rows:
                tile.rows = min(height, array.rows - tile.top, slab - tile.top % slab)
                tile.place = (tile.top + tile.rows / 2.0) / array.rows
                tile.flat = array.flat + tile.top * array.width + tile.left
                tile.values = array.values + (tile.flat - array.flat) * itemsize
                tile.stored = array.stored + tile.top * array.ld + tile.left
                if self.count == self.capacity:
                    self.capacity = 2 * self.capacity + 16
                    grown = <Tile*>PyMem_Realloc(self.tiles, self.capacity * sizeof(Tile))
                    if grown == NULL:
                        raise MemoryError()
                    self.tiles = grown
                self.tiles[self.count] = tile
                self.count += 1
                self.tile_bytes = max(
                    self.tile_bytes, tile.rows * padded(tile.cols, itemsize) * itemsize
                )
                tile.top += tile.rows
            tile.left += tile.cols
        return 0


cdef inline fm_product gradient_product(
    const Net* net, const Tile* tile, const Batch* batch, Py_ssize_t rows
) noexcept nogil:
    """The operands of the gradient of a tile of coefs, summed over the batch's first rows."""
    cdef:
        const Level* inputs = &batch.levels[tile.layer]
        const Level* level = inputs + 1
        Py_ssize_t left = tile.left * net.itemsize
        fm_product job
    memset(&job, 0, sizeof(job))
    job.m, job.n, job.k, job.a_row, job.b_layout = tile.rows, tile.cols, rows, 1, FM_B_PADDED
    if tile.role == COEF_COLUMN:  # deltas.T @ inputs
        job.a, job.a_step = level.deltas, level.ld
        job.b, job.ldb = inputs.values + left, inputs.ld
    else:  # inputs.T @ deltas
        job.b, job.ldb = level.deltas + left, level.ld
        if inputs.values == NULL:
            job.a, job.indices = batch.by_column.values, batch.by_column.indices
            job.starts = batch.by_column.starts + tile.top
        else:
            job.a = inputs.values + offset_of(inputs, 0, tile.top, net.itemsize)
            job.a_step = inputs.ld
    return job


cdef void sum_gradient(
    const Net* net, const Tile* tile, const Batch* batch, Py_ssize_t rows, const Scratch* scratch,
    fm_block out, bint accumulate,
) noexcept nogil:
    """out (+)= the tile's gradient, summed over the batch's first `rows` rows."""
    cdef:
        const Level* level = &batch.levels[tile.layer + 1]
        char* terms = level.slope_gates if tile.role == SLOPE else level.deltas
        fm_product job
    if tile.role == INTERCEPT or tile.role == SLOPE:
        net.backend.kernels.sum_rows(
            out.data, fm_block(terms + tile.left * net.itemsize, rows, tile.cols, level.ld),
            accumulate,
        )
        return
    job = gradient_product(net, tile, batch, rows)
    job.c, job.ldc, job.accumulate, job.pack = out.data, out.ld, accumulate, scratch.pack
    multiply(&net.backend, net.layers[tile.layer].blas, &job)


cdef inline fm_parameters parameters_of(
    const Net* net, const Tile* tile, const Step* step
) noexcept nogil:
    cdef fm_parameters parameters = fm_parameters(tile.values, NULL, NULL, tile.width)
    if step.first != NULL:
        parameters.first = step.first + tile.flat * net.itemsize
    if step.second != NULL:
        parameters.second = step.second + tile.flat * net.itemsize
    return parameters


cdef double apply_step(
    const Net* net, const Tile* tile, const Step* step, fm_block sums
) noexcept nogil:
    """Update the tile from its summed gradient. Returns its penalty, or NaN on divergence."""
    cdef fm_update update = step.update
    if tile.role == INTERCEPT or tile.role == SLOPE:
        update.l2, update.l1, update.shrink = 0, 0, 1
    return net.backend.kernels.update(&update, parameters_of(net, tile, step), sums)


cdef double step_on_batch(
    const Net* net, const Tile* tile, const Step* step, const Batch* batch, Py_ssize_t rows,
    const Scratch* scratch, fm_block sums,
) noexcept nogil:
    """`sum_gradient` and `apply_step` for a whole batch, as one pass where that is faster."""
    cdef fm_product job
    if (tile.role == COEF or tile.role == COEF_COLUMN) and fm_is_one_pass(&step.update):
        job = gradient_product(net, tile, batch, rows)
        if suits_fused_update(&net.backend, &job):
            return net.backend.kernels.update_by_product(
                &step.update, parameters_of(net, tile, step), &job
            )
    sum_gradient(net, tile, batch, rows, scratch, sums, False)
    return apply_step(net, tile, step, sums)
