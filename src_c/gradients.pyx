"""Parameter gradients and updates, block by block, so that a gradient is used while in cache."""

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.stdlib cimport qsort
from libc.string cimport memset

from fastmlp._engine.fastmlp_threads cimport ceil_div
from fastmlp._engine.kernels cimport (
    FM_B_PADDED, FM_PAD_BYTES, fm_is_one_pass, fm_parameters, fm_product, fm_tuning,
)
from fastmlp._engine.layers cimport Layer, even_size, padded
from fastmlp._engine.products cimport multiply, suits_fused_update
from fastmlp._engine.workspace cimport Level, offset_of

cdef dict ROLES = {"coefs": COEF, "intercepts": INTERCEPT, "slopes": SLOPE}


cdef int by_place(const void* first, const void* second) noexcept nogil:
    cdef const Block* a = <const Block*>first
    cdef const Block* b = <const Block*>second
    if a.place != b.place:
        return -1 if a.place < b.place else 1
    return -1 if a.flat < b.flat else 1


cdef class Blocks:
    """All parameters cut into blocks, by shapes alone, so that penalties sum in one order."""

    def __dealloc__(self):
        PyMem_Free(self.blocks)

    cdef int cut(self, const Net* net, tuple kinds, bint sparse, Use use) except -1:
        """`kinds` has a (name, decays) pair for each list of arrays, in their flat order."""
        cdef Block array
        cdef const Layer* layer
        cdef Py_ssize_t i
        cdef Role role
        self.net = net
        memset(&array, 0, sizeof(array))
        for name, decays in kinds:
            role, array.decays = ROLES[name], decays
            for i in range(net.depth):
                layer = &net.layers[i]
                array.role, array.layer, array.rows, array.width = role, i, 1, layer.fan_out
                if role != COEF:
                    array.values = layer.slope if role == SLOPE else layer.intercept
                elif layer.fan_out == 1 and not (sparse and i == 0):
                    array.role, array.values, array.width = COEF_COLUMN, layer.coef, layer.fan_in
                else:
                    array.values, array.rows = layer.coef, layer.fan_in
                if array.values != NULL:
                    array.stored, array.ld = self.store_size, padded(array.width, net.itemsize)
                    self.add(array, use)
                    array.flat += array.rows * array.width
                    self.store_size += array.rows * array.ld
        if array.flat != net.parameters:
            raise ValueError(f"{kinds} must name each kind of parameter once.")
        # Each thread gets a range of blocks. In this order it updates the rows of coefs that it
        # also used in the passes, so they stay in its cache.
        qsort(self.blocks, self.count, sizeof(Block), by_place)
        return 0

    cdef int add(self, Block array, Use use) except -1:
        cdef:
            const Layer* layer = &self.net.layers[array.layer]
            const fm_tuning* tuning = self.net.backend.kernels.tuning
            Py_ssize_t itemsize = self.net.itemsize, width = array.width, height = array.rows
            Py_ssize_t slab = (0 if use == WHOLE_ARRAYS else layer.slab) or array.rows
            Block block = array
            Block* grown
        if use != WHOLE_ARRAYS:
            width = even_size(width, tuning.block_row_bytes // itemsize)
            height = tuning.l1_bytes // (padded(width, itemsize) * itemsize)
            if use == SUM_MANY_ROWS:  # taller blocks reuse the deltas more
                height = max(height, tuning.task_rows * (2 if layer.blas else 1))
            height = min(height, ceil_div(array.rows, 2))
            if use != UPDATE_ONLY:  # a product reads the inputs from the start of a vector
                height = even_size(slab, height)

        while block.left < array.width:
            block.cols = array.width - block.left
            if (block.cols - width) * itemsize >= FM_PAD_BYTES:  # else the rest joins in
                block.cols = width
            block.top = 0
            while block.top < array.rows:
                block.rows = min(height, array.rows - block.top, slab - block.top % slab)
                block.place = (block.top + block.rows / 2.0) / array.rows
                block.flat = array.flat + block.top * array.width + block.left
                block.values = array.values + (block.flat - array.flat) * itemsize
                block.stored = array.stored + block.top * array.ld + block.left
                if self.count == self.capacity:
                    self.capacity = 2 * self.capacity + 16
                    grown = <Block*>PyMem_Realloc(self.blocks, self.capacity * sizeof(Block))
                    if grown == NULL:
                        raise MemoryError()
                    self.blocks = grown
                self.blocks[self.count] = block
                self.count += 1
                self.block_bytes = max(
                    self.block_bytes, block.rows * padded(block.cols, itemsize) * itemsize
                )
                block.top += block.rows
            block.left += block.cols
        return 0


cdef inline fm_product gradient_product(
    const Net* net, const Block* block, const Batch* batch, Py_ssize_t rows
) noexcept nogil:
    """The operands of the gradient of a block of coefs, summed over the batch's first rows."""
    cdef:
        const Level* inputs = &batch.levels[block.layer]
        const Level* level = inputs + 1
        Py_ssize_t left = block.left * net.itemsize
        fm_product job
    memset(&job, 0, sizeof(job))
    job.m, job.n, job.k, job.a_row, job.b_layout = block.rows, block.cols, rows, 1, FM_B_PADDED
    if block.role == COEF_COLUMN:  # deltas.T @ inputs
        job.a, job.a_step = level.deltas, level.ld
        job.b, job.ldb = inputs.values + left, inputs.ld
    else:  # inputs.T @ deltas
        job.b, job.ldb = level.deltas + left, level.ld
        if inputs.values == NULL:
            job.a, job.indices = batch.by_column.values, batch.by_column.indices
            job.starts = batch.by_column.starts + block.top
        else:
            job.a = inputs.values + offset_of(inputs, 0, block.top, net.itemsize)
            job.a_step = inputs.ld
    return job


cdef void sum_gradient(
    const Net* net, const Block* block, const Batch* batch, Py_ssize_t rows, const Scratch* scratch,
    fm_block out, bint accumulate,
) noexcept nogil:
    """out (+)= the block's gradient, summed over the batch's first `rows` rows."""
    cdef:
        const Level* level = &batch.levels[block.layer + 1]
        char* terms = level.slope_gates if block.role == SLOPE else level.deltas
        fm_product job
    if block.role == INTERCEPT or block.role == SLOPE:
        net.backend.kernels.sum_rows(
            out.data, fm_block(terms + block.left * net.itemsize, rows, block.cols, level.ld),
            accumulate,
        )
        return
    job = gradient_product(net, block, batch, rows)
    job.c, job.ldc, job.accumulate, job.pack = out.data, out.ld, accumulate, scratch.pack
    multiply(&net.backend, net.layers[block.layer].blas, &job)


cdef inline fm_parameters parameters_of(
    const Net* net, const Block* block, const Step* step
) noexcept nogil:
    cdef fm_parameters parameters = fm_parameters(block.values, NULL, NULL, block.width)
    if step.first != NULL:
        parameters.first = step.first + block.flat * net.itemsize
    if step.second != NULL:
        parameters.second = step.second + block.flat * net.itemsize
    return parameters


cdef inline fm_update update_of(const Block* block, const Step* step) noexcept nogil:
    cdef fm_update update = step.update
    if not block.decays:
        update.l2, update.l1, update.shrink = 0, 0, 1
    return update


cdef double apply_step(
    const Net* net, const Block* block, const Step* step, fm_block sums
) noexcept nogil:
    """Update the block from its summed gradient. Returns its penalty, or NaN on divergence."""
    cdef fm_update update = update_of(block, step)
    return net.backend.kernels.update(&update, parameters_of(net, block, step), sums)


cdef double step_on_batch(
    const Net* net, const Block* block, const Step* step, const Batch* batch, Py_ssize_t rows,
    const Scratch* scratch, fm_block sums,
) noexcept nogil:
    """`sum_gradient` and `apply_step` for a whole batch, as one pass where that is faster."""
    cdef fm_product job
    cdef fm_update update = update_of(block, step)
    if (block.role == COEF or block.role == COEF_COLUMN) and fm_is_one_pass(&update):
        job = gradient_product(net, block, batch, rows)
        if suits_fused_update(&net.backend, &job):
            return net.backend.kernels.update_by_product(
                &update, parameters_of(net, block, step), &job
            )
    sum_gradient(net, block, batch, rows, scratch, sums, False)
    return apply_step(net, block, step, sums)
