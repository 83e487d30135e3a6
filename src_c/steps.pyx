"""One step on a batch of rows, in phases whose tasks run on threads. See schedule.pyx."""

from libc.math cimport isfinite
from libc.stdint cimport int64_t
from libc.string cimport memset

from fastmlp._engine.fastmlp_threads cimport (
    ceil_div, nanoseconds, run, threads_for_call, threads_for_phase,
)
from fastmlp._engine.gradients cimport apply_step, step_on_batch, sum_gradient
from fastmlp._engine.kernels cimport FM_ADAM, FM_PAD_BYTES, fm_block
from fastmlp._engine.layers cimport Net, even_part, has_gates, padded, width_at
from fastmlp._engine.passes cimport (
    Share, Units, all_units, apply_loss, backward, block_of, forward, forward_slab, load_rows,
)
from fastmlp._engine.rows cimport Matrix, transpose
from fastmlp._engine.schedule cimport assign_slabs, count_shards, record_step, start_pace
from fastmlp._engine.workspace cimport Level, Needs, rows_that_fit

cdef enum:
    MAX_CHUNK_ROWS = 512
    MAX_CHUNK_BYTES = 32 << 20
    MAX_TASK_ROWS = 128
    MIN_TASK_ROWS = 8
    PARTS_WITH_BLAS = 4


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
    for stage in range(plan.phase.first, plan.phase.stop):
        at = level_of(net, stage)
        level = &share.batch.levels[at]
        units = all_units(level)
        if plan.phase.piece:
            units.left = piece * plan.phase.piece
            units.count = min(plan.phase.piece, level.width - units.left)
        if stage == 0:
            if not load_rows(&plan.p, share, units):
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
        if plan.phase.piece and stage < net.depth:
            forward_slab(&plan.p, share, at, units)
    return True


cdef void propagate_part(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Plan* plan = <Plan*>context
    cdef Py_ssize_t part = index % plan.phase.row_parts
    cdef Py_ssize_t top = plan.rows * part // plan.phase.row_parts
    cdef Py_ssize_t rows = plan.rows * (part + 1) // plan.phase.row_parts - top
    run_stages(
        plan, Share(plan.batches, &plan.scratch[thread], plan.position, top, rows),
        index // plan.phase.row_parts,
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
        Py_ssize_t shard
    if plan.store == NULL or plan.shards > 1:
        sums = fm_block(
            plan.scratch[thread].tile, tile.rows, tile.cols, padded(tile.cols, net.itemsize)
        )
    else:
        sums = stored_block(plan, tile, 0)
    if plan.shards == 1 and plan.finish and not plan.accumulate:
        plan.penalties[index] = step_on_batch(
            net, tile, &plan.step, plan.batches, plan.rows, &plan.scratch[thread], sums
        )
        return
    for shard in range(1, plan.shards):
        net.backend.kernels.add(
            sums, sums if shard > 1 else stored_block(plan, tile, 0),
            stored_block(plan, tile, shard),
        )
    if plan.shards == 1:
        sum_gradient(net, tile, plan.batches, plan.rows, &plan.scratch[thread], sums,
                     plan.accumulate)
    if plan.finish:
        plan.penalties[index] = apply_step(net, tile, &plan.step, sums)


cdef class Stepper:
    """Set `layers`, `rows` and `plan.p`'s loss and dropout, call `prepare` once, then `step`."""

    cdef int prepare(self, Py_ssize_t batch_rows, double total_rows, object n_threads,
                     bint input_gradient) except -1:
        cdef:
            Plan* plan = &self.plan
            Net* net = &self.layers.net
            const Matrix* matrix = &self.rows.matrix
            Py_ssize_t store_bytes = 0
            double step_ns = 3 * self.layers.forward_ns(matrix, batch_rows) + 0.3 * net.parameters
            Needs needs
        plan.p.net, plan.p.matrix = net, matrix
        plan.row_ns = self.layers.row_ns(matrix)
        self.threads = threads_for_call(n_threads, step_ns * total_rows / batch_rows)
        self.threads, self.pace = threads_for_phase(self.threads, step_ns), start_pace(step_ns)
        plan.chunk_rows = min(
            batch_rows, <Py_ssize_t>MAX_CHUNK_ROWS, rows_that_fit(net, matrix, MAX_CHUNK_BYTES)
        )
        plan.shards = 1
        if not assign_slabs(net, matrix, plan.chunk_rows):
            plan.shards = count_shards(net, matrix, batch_rows)
        if plan.shards > 1:
            plan.chunk_rows = min(
                plan.chunk_rows, <Py_ssize_t>MAX_TASK_ROWS, ceil_div(batch_rows, plan.shards)
            )
        plan.uses_blas = self.layers.assign_blas(plan.chunk_rows)

        self.tiling, self.whole_arrays = Tiling.__new__(Tiling), Tiling.__new__(Tiling)
        self.tiling.cut(net, matrix.sparse, 0 if plan.shards > 1 else batch_rows, False)
        if plan.shards > 1:
            self.whole_arrays.cut(net, matrix.sparse, batch_rows, True)
        plan.tiles, plan.tile_count = self.tiling.tiles, self.tiling.count
        plan.arrays, plan.array_count = self.whole_arrays.tiles, self.whole_arrays.count
        plan.store_size = self.tiling.store_size
        if batch_rows > plan.chunk_rows:
            store_bytes = plan.shards * plan.store_size * net.itemsize

        needs.batches = self.threads if plan.shards > 1 else 1
        needs.rows, needs.threads = plan.chunk_rows, self.threads
        needs.backward, needs.input_deltas = True, input_gradient
        needs.gates = has_gates(net, plan.p.dropout)
        needs.tile_bytes = max(
            self.tiling.tile_bytes,
            plan.chunk_rows * width_at(net, net.depth) * net.itemsize + FM_PAD_BYTES,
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

    cdef bint run_phase(self, int threads, Py_ssize_t first, Py_ssize_t stop,
                        Py_ssize_t piece) noexcept nogil:
        """Run stages on the chunk, and say whether its data was sound."""
        cdef:
            Plan* plan = &self.plan
            const Net* net = plan.p.net
            Py_ssize_t stage, parts, at = 0, pieces = 1, task_rows = MAX_TASK_ROWS
            double ns = 0
        if first == stop:
            return True
        for stage in range(first, stop):
            at = level_of(net, stage)
            ns += 2.0 * width_at(net, at)
            if stage > net.depth + 1 or piece:
                ns += 0.16 * width_at(net, at) * width_at(net, at + 1)
            elif 0 < stage <= net.depth and not net.layers[at - 1].slab:
                ns += 0.16 * width_at(net, at) * width_at(net, at - 1)
        threads = threads_for_phase(threads, ns * (plan.rows + 2) / net.backend.kernels.lanes)
        parts = PARTS_WITH_BLAS if plan.uses_blas else threads
        if piece:
            if first > net.depth:  # going backward, any cut gives the same bits
                piece = min(piece, even_part(width_at(net, at), width_at(net, at) // parts + 1))
            pieces, task_rows = ceil_div(width_at(net, at), piece), 2 * MAX_TASK_ROWS
            parts = ceil_div(parts, pieces)
        parts = min(parts * ceil_div(plan.rows, parts * task_rows), plan.rows // MIN_TASK_ROWS)
        plan.phase = Phase(first, stop, max(1, parts), piece)
        self.pace.helped |= run(propagate_part, plan, plan.phase.row_parts * pieces, threads)
        return not self.workspace.fault()

    cdef bint propagate(self, int threads, bint with_backward, Totals* totals) noexcept nogil:
        """Propagate the chunk, add it to `totals`, and say whether its data was sound."""
        cdef:
            Plan* plan = &self.plan
            const Net* net = plan.p.net
            Batch* batch = plan.batches
            Py_ssize_t i, at, first = 0, stages = stage_count(plan, with_backward)
        if plan.shards > 1:
            plan.phase, plan.finish = Phase(0, stages, 1, 0), with_backward
            self.pace.helped |= run(run_shard, plan, plan.shards, threads)
            for i in range(plan.shards):
                totals.loss += plan.shard_totals[i].loss
                totals.weight += plan.shard_totals[i].weight
            return not self.workspace.fault()

        if plan.p.matrix.sparse:
            first = 1
            if not load_rows(
                &plan.p, Share(batch, plan.scratch, plan.position, 0, plan.rows), Units(0, 0)
            ):
                return False
            if with_backward:
                transpose(net.backend.kernels, &batch.by_row, plan.rows, plan.p.matrix.cols,
                          batch.places, &batch.by_column)
        for i in range(first, stages):
            at = level_of(net, i)
            # The inputs of a heavy layer, and their deltas, get a phase of their own.
            if at < net.depth and net.layers[at].slab and (at > 0 or i == 0):
                if not (
                    self.run_phase(threads, first, i, 0)
                    and self.run_phase(threads, i, i + 1, net.layers[at].slab)
                ):
                    return False
                first = i + 1
        if not self.run_phase(threads, first, stages, 0):
            return False
        add_rows(totals, batch, plan.rows)
        return True

    cdef bint step(self, Py_ssize_t position, Py_ssize_t rows, bint with_backward, Totals* totals,
                   double* penalty) noexcept nogil:
        """Apply `plan.step` for the rows from `position`, and say whether they were sound.

        A step changes nothing if its loss is not finite or its rows have no weight.
        """
        cdef:
            Plan* plan = &self.plan
            const Net* net = plan.p.net
            Py_ssize_t i, chunks = 1 if plan.shards > 1 else ceil_div(rows, plan.chunk_rows)
            double ns = (6.0 if plan.step.update.rule == FM_ADAM else 2.0) * net.parameters
            int threads = 1 if self.pace.alone else self.threads
            int64_t started = nanoseconds() if self.threads > 1 else 0
        totals[0], penalty[0] = Totals(0, 0), 0
        plan.p.batch_start = position
        ns /= net.backend.kernels.lanes
        if plan.shards == 1:
            ns += plan.row_ns * rows / chunks
        for i in range(chunks):
            plan.position = position + rows * i // chunks
            plan.rows = rows * (i + 1) // chunks - rows * i // chunks
            if not self.propagate(threads, with_backward, totals):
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
            self.pace.helped |= run(run_tile, plan, plan.tile_count, threads_for_phase(threads, ns))
        for i in range(plan.tile_count if with_backward else 0):
            penalty[0] += plan.penalties[i]
        if self.threads > 1:
            record_step(&self.pace, nanoseconds() - started, rows)
        return True
