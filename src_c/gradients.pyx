"""Parameter gradients and updates, block by block, so that a gradient is used while in cache."""

from cpython.mem cimport PyMem_Free, PyMem_Realloc
from libc.string cimport memset

from fastmlp._engine.fastmlp_threads cimport ceil_div
from fastmlp._engine.kernels cimport (
    FM_B_PADDED, FM_PAD_BYTES, fm_is_one_pass, fm_parameters, fm_product, fm_tuning,
)
from fastmlp._engine.layers cimport Layer, even_size, padded
from fastmlp._engine.passes cimport Units, block_of
from fastmlp._engine.products cimport BLAS, multiply_either_way, suits_fused_update
from fastmlp._engine.workspace cimport Batch, Level, offset_of

cdef dict ROLES = {"coefs": COEF, "intercepts": INTERCEPT, "slopes": SLOPE}


cdef class Blocks:
    """All parameters cut into blocks, by shapes alone, so that penalties sum in one order."""

    def __dealloc__(self):
        PyMem_Free(self.blocks)

    cdef int cut(self, const Net* net, tuple kinds, bint sparse, bint whole_arrays) except -1:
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
                    self.add(array, sparse and i == 0, whole_arrays)
                    array.flat += array.rows * array.width
                    self.store_size += array.rows * array.ld
        if array.flat != net.parameters:
            raise ValueError(f"{kinds} must name each kind of parameter once.")
        return 0

    cdef int add(self, Block array, bint sparse, bint whole_arrays) except -1:
        cdef:
            const Layer* layer = &self.net.layers[array.layer]
            const fm_tuning* tuning = self.net.backend.kernels.tuning
            Py_ssize_t itemsize = self.net.itemsize, width = array.width, height = array.rows
            Py_ssize_t slab = (0 if whole_arrays else layer.slab) or array.rows
            Block block = array
            Block* grown
        if not whole_arrays:
            width = even_size(width, tuning.block_row_bytes // itemsize)
            height = tuning.l1_bytes // (padded(width, itemsize) * itemsize)
            height = max(height // 2, min(height, array.rows // 32))  # enough for many cores
            if sparse:  # the update mostly sums these itself, so they need not fit L1
                height = max(height, min(tuning.task_rows, array.rows // 64))
            elif layer.engine == BLAS:  # which packs the deltas anew for each block
                height = min(max(array.rows // 4, tuning.task_rows // 2), 2 * tuning.task_rows)
            # A product reads the inputs from the start of a vector.
            height = even_size(slab, min(height, ceil_div(array.rows, 2)))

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
                block.number, block.joined = self.count, 1
                self.blocks[self.count] = block
                self.count += 1
                block.top += block.rows
            block.left += block.cols
        return 0


cdef inline fm_product gradient_product(
    const Net* net, const Block* block, Task task
) noexcept nogil:
    """The operands of the gradient of a block of coefs, summed over the task's rows."""
    cdef:
        const Batch* batch = task.batch
        const Level* inputs = &batch.levels[block.layer]
        const Level* level = inputs + 1
        fm_product job
    memset(&job, 0, sizeof(job))
    job.m, job.n, job.k, job.a_row, job.b_layout = block.rows, block.cols, task.rows, 1, FM_B_PADDED
    if block.role == COEF_COLUMN:  # deltas.T @ inputs
        job.a, job.a_step = level.deltas + offset_of(level, task.top, 0, net.itemsize), level.ld
        job.b = inputs.values + offset_of(inputs, task.top, block.left, net.itemsize)
        job.ldb = inputs.ld
    else:  # inputs.T @ deltas
        job.b = level.deltas + offset_of(level, task.top, block.left, net.itemsize)
        job.ldb = level.ld
        if inputs.values == NULL:
            job.a, job.indices = batch.by_column.values, batch.by_column.indices
            job.starts = batch.by_column.starts + block.top
        else:
            job.a = inputs.values + offset_of(inputs, task.top, block.top, net.itemsize)
            job.a_step = inputs.ld
    return job


cdef Py_ssize_t flipped_bytes(const Net* net, const Block* block) noexcept nogil:
    """The room for the block's transpose, or zero if its rows would not fill a vector."""
    if block.rows < net.backend.kernels.lanes or block.role != COEF:
        return 0
    return block.cols * padded(block.rows, net.itemsize) * net.itemsize


cdef void sum_gradient(
    const Pass* p, const Block* block, Task task, fm_block out, bint accumulate
) noexcept nogil:
    """out (+)= the block's gradient, summed over the task's rows."""
    cdef:
        const Net* net = p.net
        const Level* level = &task.batch.levels[block.layer + 1]
        char* terms = level.slope_gates if block.role == SLOPE else level.deltas
        fm_product job, outer
    if block.role == INTERCEPT or block.role == SLOPE:
        net.backend.kernels.sum_rows(
            out.data, block_of(net, level, terms, task, Units(block.left, block.cols)), accumulate
        )
        return
    job = gradient_product(net, block, task)
    job.c, job.ldc, job.accumulate, job.pack = out.data, out.ld, accumulate, task.scratch.pack
    if block.layer == 0 and p.base != NULL:  # X = base + rest, and this is base's outer product
        net.backend.kernels.sum_rows(
            task.scratch.row, fm_block(<void*>job.b, job.k, job.n, job.ldb), False
        )
        outer = job
        outer.k, outer.a, outer.b = 1, p.base + block.top * net.itemsize, task.scratch.row
        net.backend.kernels.dense_product(&outer)
        job.accumulate = True
    cdef fm_block spare = fm_block(NULL, job.n, job.m, padded(job.m, net.itemsize))
    if flipped_bytes(net, block):
        spare.data = task.scratch.flipped
    multiply_either_way(&net.backend, net.layers[block.layer].engine, &job, spare)


cdef inline fm_parameters parameters_of(
    const Net* net, const Block* block, const Step* step
) noexcept nogil:
    cdef fm_parameters parameters = fm_parameters(block.values, NULL, NULL, block.width, 0)
    cdef const fm_tuning* tuning = net.backend.kernels.tuning
    if net.parameters * net.itemsize > tuning.l2_bytes:
        # The block's next row, or about as far on if its rows lie end to end.
        parameters.ahead = max(block.width, tuning.block_row_bytes // net.itemsize)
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


cdef bint step_as_one_pass(
    const Pass* p, const Block* blocks, const Step* step, Task task, double* penalties
) noexcept nogil:
    """Update joined blocks while summing their gradients, if that is faster. Says whether it is."""
    cdef fm_update update = update_of(blocks, step)
    cdef fm_product job
    cdef Py_ssize_t i
    cdef Block joined = blocks[0]
    if blocks.role == INTERCEPT or blocks.role == SLOPE or not fm_is_one_pass(&update):
        return False
    if blocks.layer == 0 and p.base != NULL:
        return False
    joined.rows = rows_of_joined(blocks)
    job = gradient_product(p.net, &joined, task)
    if not suits_fused_update(&p.net.backend, p.net.layers[blocks.layer].engine, &job):
        return False
    for i in range(blocks.joined):
        job = gradient_product(p.net, &blocks[i], task)
        penalties[blocks[i].number] = p.net.backend.kernels.update_by_product(
            &update, parameters_of(p.net, &blocks[i], step), &job
        )
    return True
