"""One step on a batch of rows, split among threads.

A step propagates (gather, forward, loss, backward), then sums gradients and updates tile by tile.
It is split in one of three ways:

- by rows: each task takes some rows through all layers;
- by layers: with few rows for many weights, threads meet after each layer and split its units;
- by shards: with many rows for few weights, each task also sums a gradient of its own.

Shards and tiles fix the order of sums, so they follow from shapes alone. Our kernels give the same
bits for any split of rows or units. BLAS does not, so with it that split is fixed too.
"""

from libc.math cimport isfinite
from libc.string cimport memset

from fastmlp._engine.fastmlp_threads cimport ceil_div, run, threads_for_call, threads_for_phase
from fastmlp._engine.gradients cimport apply_step, piece_width, sum_gradient
from fastmlp._engine.kernels cimport FM_ADAM, FM_PAD_BYTES, fm_block
from fastmlp._engine.layers cimport Net, padded, width_at
from fastmlp._engine.passes cimport (
    Share, Units, all_units, apply_loss, backward, block_of, forward, load_rows,
)
from fastmlp._engine.rows cimport Matrix, transpose
from fastmlp._engine.workspace cimport Level, Needs, rows_that_fit

cdef enum:
    MAX_CHUNK_ROWS = 1024
    MAX_CHUNK_BYTES = 32 << 20
    MAX_TASK_ROWS = 128
    MIN_TASK_ROWS = 8
    MAX_SHARDS = 16
    MIN_SHARD_ROWS = 16
    MAX_SHARD_BYTES = 1 << 20
    PARTS_WITH_BLAS = 8


# Stage 0 gathers, stages 1 to depth run forward, the next is the loss, and the rest run backward.
cdef inline Py_ssize_t level_of(const Net* net, Py_ssize_t stage) noexcept nogil:
    """The level that a stage writes."""
    return stage if stage <= net.depth else 2 * net.depth + 1 - stage


cdef inline Py_ssize_t stage_count(const Plan* plan, bint with_backward) noexcept nogil:
    if not with_backward:
        return plan.p.net.depth + 2
    return 2 * plan.p.net.depth + 1 + (plan.input_gradient != NULL)


cdef bint run_stages(const Plan* plan, Share share, Py_ssize_t piece) noexcept nogil:
    """Run the phase's stages on a share, and say whether its data was sound."""
    cdef:
        const Net* net = plan.p.net
        Py_ssize_t stage, at
        Level* level
        Units units
    for stage in range(plan.first_stage, plan.stop_stage):
        at = level_of(net, stage)
        level = &share.batch.levels[at]
        units = all_units(level)
        if plan.piece:
            units = Units(piece * plan.piece, min(plan.piece, level.width - piece * plan.piece))
        if stage == 0:
            if not load_rows(&plan.p, share):
                return False
        elif stage <= net.depth:
            forward(&plan.p, share, at - 1, units)
        elif stage == net.depth + 1:
            if not apply_loss(&plan.p, share):
                return False
        else:
            backward(&plan.p, share, at, units)
            if at == 0:
                net.backend.kernels.unpad(
                    block_of(net, level, level.deltas, share, units),
                    plan.input_gradient + (share.position + share.top) * level.width * net.itemsize,
                )
    return True


cdef void propagate_part(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Plan* plan = <Plan*>context
    cdef Py_ssize_t part = index % plan.row_parts
    cdef Py_ssize_t top = plan.rows * part // plan.row_parts
    cdef Py_ssize_t rows = plan.rows * (part + 1) // plan.row_parts - top
    run_stages(
        plan, Share(plan.batches, &plan.scratch[thread], plan.position, top, rows),
        index // plan.row_parts,
    )


cdef inline void add_rows(Totals* totals, const Batch* batch, Py_ssize_t rows) noexcept nogil:
    cdef Totals sums = totals[0]
    cdef Py_ssize_t i
    for i in range(rows):
        sums.loss += batch.losses[i]
        sums.weight += batch.weights[i]
    totals[0] = sums


cdef inline fm_block stored_block(
    const Plan* plan, const Tile* tile, Py_ssize_t shard
) noexcept nogil:
    return fm_block(
        plan.store + (shard * plan.store_size + tile.stored) * plan.p.net.itemsize,
        tile.rows, tile.cols, tile.ld,
    )


cdef void run_shard(void* context, Py_ssize_t shard, int thread) noexcept nogil:
    cdef:
        const Plan* plan = <Plan*>context
        Py_ssize_t i, block, first = plan.rows * shard // plan.shards
        Py_ssize_t rows = plan.rows * (shard + 1) // plan.shards - first
        Py_ssize_t blocks = ceil_div(rows, plan.chunk_rows)
        Share share = Share(&plan.batches[thread], &plan.scratch[thread], 0, 0, 0)
        Totals totals = Totals(0, 0)
    for block in range(blocks):
        share.position = plan.position + first + rows * block // blocks
        share.rows = rows * (block + 1) // blocks - rows * block // blocks
        if not run_stages(plan, share, 0):
            return
        add_rows(&totals, share.batch, share.rows)
        for i in range(plan.array_count if plan.finish else 0):
            sum_gradient(plan.p.net, &plan.arrays[i], share.batch, share.rows, share.scratch,
                         stored_block(plan, &plan.arrays[i], shard), block > 0)
    if blocks == 0:
        memset(plan.store + shard * plan.store_size * plan.p.net.itemsize, 0,
               plan.store_size * plan.p.net.itemsize)
    plan.shard_totals[shard] = totals


cdef void run_tile(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef:
        const Plan* plan = <Plan*>context
        const Net* net = plan.p.net
        const Tile* tile = &plan.tiles[index]
        fm_block sums
    if plan.store == NULL:
        sums = fm_block(
            plan.scratch[thread].tile, tile.rows, tile.cols, padded(tile.cols, net.itemsize)
        )
    else:
        sums = stored_block(plan, tile, 0)
    if plan.shards > 1:
        net.backend.kernels.add(
            sums, stored_block(plan, tile, 1).data, plan.store_size, plan.shards - 1, True
        )
    else:
        sum_gradient(net, tile, plan.batches, plan.rows, &plan.scratch[thread], sums,
                     plan.accumulate)
    if plan.finish:
        plan.penalties[index] = apply_step(net, tile, &plan.step, sums)


cdef void run_phase(
    Plan* plan, Py_ssize_t first_stage, Py_ssize_t stop_stage, Py_ssize_t width, double ns
) noexcept nogil:
    """Run stages on the chunk, split by rows and, given a `width`, by that many units."""
    cdef:
        int threads = threads_for_phase(plan.threads, ns)
        Py_ssize_t parts = PARTS_WITH_BLAS if plan.uses_blas else threads
        Py_ssize_t itemsize = plan.p.net.itemsize, line = FM_PAD_BYTES // itemsize, pieces = 1
        Py_ssize_t task_rows = 2 * MAX_TASK_ROWS if width else MAX_TASK_ROWS
    plan.first_stage, plan.stop_stage, plan.piece = first_stage, stop_stage, 0
    if width:
        plan.piece = min(piece_width(width, itemsize), line * max(4, ceil_div(width, line * parts)))
        pieces = ceil_div(width, plan.piece)
        parts = ceil_div(parts, pieces)
    parts = min(parts * ceil_div(plan.rows, parts * task_rows), plan.rows // MIN_TASK_ROWS)
    plan.row_parts = max(1, parts)
    run(propagate_part, plan, plan.row_parts * pieces, threads)


cdef Py_ssize_t count_shards(
    const Net* net, const Matrix* matrix, Py_ssize_t rows
) noexcept:
    """Shards pay while a shard's gradient is less to hand over than its rows' values and deltas."""
    cdef Py_ssize_t i, shards = 1, units = matrix.cols
    if matrix.sparse or net.parameters * net.itemsize > MAX_SHARD_BYTES:
        return 1
    for i in range(net.depth):
        units += 2 * net.layers[i].fan_out
    while (
        shards < MAX_SHARDS and rows // (2 * shards) >= MIN_SHARD_ROWS
        and rows // (2 * shards) * units >= shards * net.parameters
    ):
        shards *= 2
    return shards


cdef class Stepper:
    """Set `layers`, `rows` and the loss in `plan.p`, call `prepare` once, then `step`."""

    cdef int prepare(self, Py_ssize_t batch_rows, double total_rows, object n_threads,
                     bint input_gradient) except -1:
        cdef:
            Plan* plan = &self.plan
            const Net* net = &self.layers.net
            const Matrix* matrix = &self.rows.matrix
            Py_ssize_t parts, store_bytes = 0
            double step_ns = 3 * self.layers.forward_ns(matrix, batch_rows) + 0.3 * net.parameters
            Needs needs
        plan.p.net, plan.p.matrix = net, matrix
        plan.row_ns = self.layers.forward_ns(matrix, -1)
        plan.threads = threads_for_call(n_threads, step_ns * total_rows / batch_rows)
        plan.threads = threads_for_phase(plan.threads, step_ns)
        plan.shards = count_shards(net, matrix, batch_rows)
        plan.chunk_rows = min(
            <Py_ssize_t>(MAX_TASK_ROWS if plan.shards > 1 else MAX_CHUNK_ROWS),
            rows_that_fit(net, matrix, MAX_CHUNK_BYTES), ceil_div(batch_rows, plan.shards),
        )
        plan.uses_blas = self.layers.assign_blas(plan.chunk_rows)
        parts = PARTS_WITH_BLAS if plan.uses_blas else plan.threads
        plan.layerwise = parts > 1 and plan.chunk_rows < 48 * parts and (
            net.parameters * net.itemsize > (128 << 10) * max(1, plan.chunk_rows // (8 * parts))
        )

        self.tiling, self.whole_arrays = Tiling.__new__(Tiling), Tiling.__new__(Tiling)
        self.tiling.cut(net, matrix.sparse, 0 if plan.shards > 1 else batch_rows, False)
        if plan.shards > 1:
            self.whole_arrays.cut(net, matrix.sparse, batch_rows, True)
        plan.tiles, plan.tile_count = self.tiling.tiles, self.tiling.count
        plan.arrays, plan.array_count = self.whole_arrays.tiles, self.whole_arrays.count
        plan.store_size = self.tiling.store_size
        if batch_rows > plan.chunk_rows:
            store_bytes = plan.shards * plan.store_size * net.itemsize

        needs.batches = plan.threads if plan.shards > 1 else 1
        needs.rows, needs.threads = plan.chunk_rows, plan.threads
        needs.backward, needs.input_deltas = True, input_gradient
        needs.tile_bytes = max(
            self.tiling.tile_bytes,
            2 * (plan.chunk_rows * width_at(net, net.depth) * net.itemsize + FM_PAD_BYTES),
        )
        needs.shared_bytes = (
            store_bytes + plan.tile_count * sizeof(double) + plan.shards * sizeof(Totals)
        )
        self.workspace = Workspace.__new__(Workspace)
        self.workspace.allocate(net, matrix, needs)
        plan.batches, plan.scratch = self.workspace.batches, self.workspace.scratch
        plan.store = self.workspace.shared if store_bytes else NULL
        plan.penalties = <double*>(self.workspace.shared + store_bytes)
        plan.shard_totals = <Totals*>(plan.penalties + plan.tile_count)
        return 0

    cdef bint propagate(self, bint with_backward, Totals* totals) noexcept nogil:
        """Propagate the plan's rows, add them to `totals`, and say whether they were sound."""
        cdef:
            Plan* plan = &self.plan
            const Net* net = plan.p.net
            Py_ssize_t i, at, first = 0, stages = stage_count(plan, with_backward)
            double ns = plan.row_ns * (plan.rows + 2) * (2 if with_backward else 1)
        if plan.shards > 1:
            plan.first_stage, plan.stop_stage, plan.piece = 0, stages, 0
            plan.finish = with_backward
            run(run_shard, plan, plan.shards, threads_for_phase(plan.threads, 1.5 * ns))
            for i in range(plan.shards):
                totals.loss += plan.shard_totals[i].loss
                totals.weight += plan.shard_totals[i].weight
            return not self.workspace.fault()

        if plan.p.matrix.sparse:
            first = 1
            if not load_rows(
                &plan.p, Share(plan.batches, plan.scratch, plan.position, 0, plan.rows)
            ):
                return False
            if with_backward:
                transpose(net.backend.kernels, &plan.batches.by_row, plan.rows, plan.p.matrix.cols,
                          plan.batches.places, &plan.batches.by_column)
        if plan.layerwise:
            for i in range(first, stages):
                at = level_of(net, i)
                ns = <double>width_at(net, at) * plan.rows / net.backend.kernels.lanes
                if i == 0 or i == net.depth + 1:
                    run_phase(plan, i, i + 1, 0, 3 * ns)
                else:
                    ns *= (0.16 + 0.5 / plan.rows) * width_at(net, at - 1 if i == at else at + 1)
                    run_phase(plan, i, i + 1, width_at(net, at) if at else 0, ns)
                if self.workspace.fault():
                    return False
        else:
            run_phase(plan, first, stages, 0, ns)
        add_rows(totals, plan.batches, plan.rows)
        return not self.workspace.fault()

    cdef bint step(self, Py_ssize_t position, Py_ssize_t rows, bint with_backward, Totals* totals,
                   double* penalty) noexcept nogil:
        """Apply `plan.step` for the rows from `position`, and say whether they were sound.

        A step changes nothing if its loss is not finite or its rows have no weight.
        """
        cdef:
            Plan* plan = &self.plan
            const Net* net = plan.p.net
            Py_ssize_t i, chunks = 1 if plan.shards > 1 else ceil_div(rows, plan.chunk_rows)
            double ns = (3.0 if plan.step.update.rule == FM_ADAM else 1.0) * net.parameters
        totals[0], penalty[0] = Totals(0, 0), 0
        plan.p.batch_start = position
        ns /= net.backend.kernels.lanes
        if plan.shards == 1:
            ns += plan.row_ns * rows / chunks
        for i in range(chunks):
            plan.position = position + rows * i // chunks
            plan.rows = rows * (i + 1) // chunks - rows * i // chunks
            if not self.propagate(with_backward, totals):
                return False
            if not with_backward:
                continue
            plan.accumulate, plan.finish = i > 0, i == chunks - 1
            if plan.finish:
                if totals.weight == 0 or not isfinite(totals.loss):
                    return True
                if plan.input_gradient == NULL:  # the caller's own gradient is not averaged
                    plan.step.update.scale = 1 / totals.weight
                plan.step.update.l2 = plan.alpha / totals.weight
                plan.step.update.l1 = plan.l1_alpha / totals.weight
            run(run_tile, plan, plan.tile_count, threads_for_phase(plan.threads, ns))
        for i in range(plan.tile_count if with_backward else 0):
            penalty[0] += plan.penalties[i]
        return True
