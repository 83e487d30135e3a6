"""Runs a plan: one step on a batch of rows."""

cimport numpy as cnp
from libc.math cimport isfinite
from libc.string cimport memset

from fastmlp._engine.base cimport find_base
from fastmlp._engine.fastmlp_threads cimport (
    NS_BETWEEN_SIGNAL_CHECKS, TaskFunction, ceil_div, check_signals, enter, leave, nanoseconds, run,
)
from fastmlp._engine.gradients cimport apply_step, rows_of_joined, step_as_one_pass, sum_gradient
from fastmlp._engine.kernels cimport FM_EXTERNAL, FM_PAD_BYTES, fm_block
from fastmlp._engine.layers cimport Net, has_gates, padded, slabs_of, width_at
from fastmlp._engine.passes cimport (
    Task, Units, all_units, apply_loss, backward, block_of, forward, forward_slab, load_rows,
)
from fastmlp._engine.plan cimport (
    BACKWARD, BY_BLOCKS, BY_SHARDS, FORWARD, FORWARD_ALL_SLABS, FORWARD_SLAB, GATHER, LOSS,
    Operation,
)
from fastmlp._engine.rows cimport Matrix, raise_fault, transpose
from fastmlp._engine.safety cimport gradient_bound, is_safe
from fastmlp._engine.team cimport form_team, most_threads, record_step, remember
from fastmlp._engine.workspace cimport Level, Needs

from fastmlp._engine.rows import ROWS_NEEDED

cnp.import_array()


cdef bint run_operations(const Work* work, Task task, Py_ssize_t left) noexcept nogil:
    """Do the phase's operations on the task's rows, and say whether their data was sound."""
    cdef:
        const Pass* p = &work.p
        Batch* batch = task.batch
        Operation operation
        Level* level
        Units units
        Py_ssize_t slab
    for operation in work.phase.operations[:work.phase.operation_count]:
        level = &batch.levels[operation.level]
        units = Units(left, min(work.grid.units or level.width, level.width - left))
        if operation.action == GATHER:
            if not load_rows(p, task, units):
                return False
            if p.matrix.sparse and work.with_backward:
                transpose(p.net.backend.kernels, &batch.by_row, task.rows, p.matrix.cols,
                          batch.places, &batch.by_column)
        elif operation.action == FORWARD:
            forward(p, task, operation.level - 1, units)
        elif operation.action == FORWARD_SLAB:
            slab = left // work.grid.units
            forward_slab(p, task, operation.level, slab, all_units(level + 1))
        elif operation.action == FORWARD_ALL_SLABS:
            for slab in range(slabs_of(&p.net.layers[operation.level - 1])):
                forward_slab(p, task, operation.level - 1, slab, units)
        elif operation.action == LOSS:
            if not apply_loss(p, task):
                return False
            if not work.with_backward:
                break
        elif operation.action == BACKWARD:
            backward(p, task, operation.level, units)
        else:
            p.net.backend.kernels.unpad(
                block_of(p.net, level, level.deltas, task, all_units(level)),
                work.input_gradient + (task.position + task.top) * level.width * p.net.itemsize,
            )
    return True


cdef void run_rows(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Work* work = <Work*>context
    cdef Py_ssize_t count = work.grid.row_tasks, top = work.rows * (index % count) // count
    cdef Py_ssize_t rows = work.rows * (index % count + 1) // count - top
    run_operations(
        work, Task(work.batches, &work.scratch[thread], work.position, top, rows),
        index // count * work.grid.units,
    )


cdef inline void add_rows(
    Totals* totals, const Batch* batch, Py_ssize_t top, Py_ssize_t rows
) noexcept nogil:
    cdef Totals sums = totals[0]
    cdef Py_ssize_t i
    for i in range(top, top + rows):
        sums.loss += batch.losses[i]
        sums.weight += batch.weights[i]
    totals[0] = sums


cdef inline fm_block stored(const Work* work, const Block* block, Py_ssize_t shard) noexcept nogil:
    return fm_block(
        work.store + (shard * work.store_size + block.stored) * work.p.net.itemsize,
        block.rows, block.cols, block.ld,
    )


cdef struct Shard:
    Py_ssize_t top, rows, chunks


cdef inline Shard shard_at(const Work* work, Py_ssize_t index) noexcept nogil:
    cdef Py_ssize_t top = work.rows * index // work.shards
    cdef Py_ssize_t rows = work.rows * (index + 1) // work.shards - top
    return Shard(top, rows, ceil_div(rows, work.chunk_rows))


cdef inline Py_ssize_t chunk_top(Shard shard, Py_ssize_t chunk) noexcept nogil:
    return shard.top + shard.rows * chunk // shard.chunks


cdef void run_shard(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef:
        const Work* work = <Work*>context
        Shard shard = shard_at(work, index)
        Task task = Task(&work.batches[thread], &work.scratch[thread], 0, 0, 0)
        Totals totals = work.shard_totals[index] if work.first_chunk else Totals(0, 0)
        Py_ssize_t i, chunk
    for chunk in range(work.first_chunk, min(work.stop_chunk, shard.chunks)):
        task.position = work.position + chunk_top(shard, chunk)
        task.rows = chunk_top(shard, chunk + 1) - chunk_top(shard, chunk)
        if not run_operations(work, task, 0):
            return
        add_rows(&totals, task.batch, 0, task.rows)
        for i in range(work.array_count if work.with_backward else 0):
            sum_gradient(
                &work.p, &work.arrays[i], task, stored(work, &work.arrays[i], index), chunk > 0
            )
    if shard.chunks == 0:
        memset(work.store + index * work.store_size * work.p.net.itemsize, 0,
               work.store_size * work.p.net.itemsize)
    work.shard_totals[index] = totals


cdef void sum_shards(const Work* work, const Block* block, Task task, fm_block sums) noexcept nogil:
    """Add up the shards' gradients. Those that no task has summed yet are summed as it would."""
    cdef Py_ssize_t index, chunk
    cdef Shard shard
    for index in range(work.shards):
        shard = shard_at(work, index)
        for chunk in range(0 if work.by_shards else shard.chunks):
            task.top = chunk_top(shard, chunk)
            task.rows = chunk_top(shard, chunk + 1) - task.top
            sum_gradient(&work.p, block, task, stored(work, block, index), chunk > 0)
        if index:
            work.p.net.backend.kernels.add(
                sums, sums if index > 1 else stored(work, block, 0), stored(work, block, index)
            )


cdef void run_blocks(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef const Work* work = <Work*>context
    cdef const Block* blocks = work.block_tasks[index]
    if blocks == NULL:
        return
    cdef:
        const Net* net = work.p.net
        Task task = Task(work.batches, &work.scratch[thread], work.position, 0, work.rows)
        Block joined = blocks[0]
        Py_ssize_t i
    joined.rows = rows_of_joined(blocks)
    cdef fm_block sums = fm_block(
        task.scratch.block, joined.rows, joined.cols, padded(joined.cols, net.itemsize)
    )
    if work.shards > 1:
        sum_shards(work, &joined, task, sums)
    else:
        if not (work.is_first_chunk and work.is_last_chunk):
            sums = stored(work, &joined, 0)
        elif step_as_one_pass(&work.p, blocks, &work.step, task, work.penalties):
            return
        sum_gradient(&work.p, &joined, task, sums, not work.is_first_chunk)
    for i in range(blocks.joined if work.is_last_chunk else 0):
        sums.rows = blocks[i].rows
        work.penalties[blocks[i].number] = apply_step(net, &blocks[i], &work.step, sums)
        sums.data = <char*>sums.data + sums.rows * sums.ld * net.itemsize


cdef double largest_sum(const Work* work) noexcept nogil:
    """A bound on the gradients that the update is about to sum."""
    cdef Py_ssize_t i, shard
    cdef double total = 0
    if not work.by_shards:
        return gradient_bound(work.p.net, work.batches, work.rows)
    for shard in range(work.shards):
        for i in range(work.array_count):
            total += work.p.net.backend.kernels.peak(stored(work, &work.arrays[i], shard))
    return total


cdef class Stepper:
    """Set `work.p`'s loss and dropout, `prepare` once, then `step` between `start` and `stop`."""

    cdef int prepare(self, Layers layers, tuple kinds, Rows rows, Py_ssize_t batch_rows,
                     double total_rows, object n_threads) except -1:
        cdef:
            const Matrix* matrix = &rows.matrix
            double step_ns = 3 * layers.forward_ns(matrix, batch_rows) + 0.3 * layers.net.parameters
            Split split = Split.__new__(Split)
            Plan plan
            int rung
        layers.check_input(matrix)
        if matrix.by_column != NULL:
            raise TypeError(ROWS_NEEDED)
        if batch_rows < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_rows}.")
        form_team(&self.team, n_threads, step_ns, step_ns * total_rows / batch_rows)
        split.choose(layers, kinds, matrix, batch_rows)
        self.layers, self.rows, self.split, self.plans = layers, rows, split, []
        self.base = find_base(split.net, matrix, split.chunk_rows)
        if self.base is not None:
            self.work.p.base = cnp.PyArray_BYTES(self.base)
        self.is_long = step_ns > NS_BETWEEN_SIGNAL_CHECKS / 100
        for rung in range(self.team.rung_count):
            plan = Plan.__new__(Plan)
            plan.build(split, self.team.rungs[rung].threads, self.work.p.loss.kind == FM_EXTERNAL)
            self.plans.append(plan)
            self.rung_plans[rung] = <PyObject*>plan
        return self.allocate()

    cdef int allocate(self) except -1:
        """Make the buffers that all plans share, and point `work` at them."""
        cdef:
            Work* work = &self.work
            Split split = self.split
            const Net* net = split.net
            Py_ssize_t store_bytes = 0
            Plan plan
            Needs needs
        work.p.net, work.p.matrix = net, split.matrix
        work.shards, work.chunk_rows = split.shards, split.chunk_rows
        work.arrays, work.array_count = split.arrays.blocks, split.arrays.count
        work.store_size = split.blocks.store_size
        if split.batch_rows > split.chunk_rows:
            store_bytes = split.shards * work.store_size * net.itemsize

        memset(&needs, 0, sizeof(needs))
        needs.threads, needs.rows = most_threads(&self.team), split.chunk_rows
        needs.batches, needs.later_rows = min(needs.threads, split.shards), split.chunk_rows
        needs.backward, needs.input_deltas = True, work.p.loss.kind == FM_EXTERNAL
        needs.gates = has_gates(net, work.p.dropout)
        for plan in self.plans:
            needs.block_bytes = max(needs.block_bytes, plan.block_bytes)
            needs.flipped_bytes = max(needs.flipped_bytes, plan.flipped_bytes)
            if split.shards > 1 and not plan.by_shards:
                needs.rows = split.batch_rows
        needs.block_bytes = max(
            needs.block_bytes, needs.rows * width_at(net, net.depth) * net.itemsize + FM_PAD_BYTES
        )
        needs.shared_bytes = (
            store_bytes + split.blocks.count * sizeof(double) + split.shards * sizeof(Totals)
        )
        self.workspace = Workspace.__new__(Workspace)
        self.workspace.allocate(net, split.matrix, needs)
        work.batches, work.scratch = self.workspace.batches, self.workspace.scratch
        work.store = self.workspace.shared
        work.penalties = <double*>(work.store + store_bytes)
        work.shard_totals = <Totals*>(work.penalties + split.blocks.count)
        return 0

    cdef void start(self) noexcept:
        self.saved_mode, self.last_signal_check = enter(), nanoseconds()

    cdef void stop(self) noexcept:
        leave(self.saved_mode)
        remember(&self.team)

    cdef int allow_interrupt(self) except -1 nogil:
        return check_signals(&self.last_signal_check, self.saved_mode)

    cdef int run_phase(self, Plan plan, const Phase* phase) except -1 nogil:
        cdef Work* work = &self.work
        cdef TaskFunction function = run_rows
        if phase.cut == BY_SHARDS:
            function = run_shard
        elif phase.cut == BY_BLOCKS:
            function = run_blocks
        if self.is_long:
            self.allow_interrupt()
        work.phase, work.grid = phase, plan.grid(phase, work.rows)
        self.events |= run(function, work, work.grid.tasks, work.grid.threads)
        if phase.cut != BY_BLOCKS and self.workspace.fault():
            with gil:
                raise_fault(self.workspace.fault(), work.p.net.itemsize)
        return 0

    cdef int run_shards(self, Plan plan, const Phase* phase) except -1 nogil:
        """Run the shards in rounds of some chunks each, short enough to let Ctrl-C through."""
        cdef Work* work = &self.work
        cdef double ns = 2 * phase.row_ns * work.chunk_rows * ceil_div(work.shards, plan.threads)
        cdef Py_ssize_t chunks = 1 + <Py_ssize_t>(NS_BETWEEN_SIGNAL_CHECKS / ns)
        work.stop_chunk = 0
        while work.stop_chunk * work.chunk_rows * work.shards < work.rows:
            work.first_chunk, work.stop_chunk = work.stop_chunk, work.stop_chunk + chunks
            self.run_phase(plan, phase)
        return 0

    cdef int run_passes(self, Plan plan, Totals* totals) except -1 nogil:
        """Run all phases but the update on the chunk, and add its rows to `totals`."""
        cdef Work* work = &self.work
        cdef const Phase* phase
        cdef Py_ssize_t i
        cdef Shard shard
        for i in range(plan.phase_count - 1):
            phase = &plan.phases[i]
            if phase.cut == BY_SHARDS:
                self.run_shards(plan, phase)
            elif work.with_backward or phase.operations.action < BACKWARD:
                self.run_phase(plan, phase)
        if work.shards == 1:
            add_rows(totals, work.batches, 0, work.rows)
            return 0
        for i in range(work.shards):
            if not plan.by_shards:
                shard, work.shard_totals[i] = shard_at(work, i), Totals(0, 0)
                add_rows(&work.shard_totals[i], work.batches, shard.top, shard.rows)
            totals.loss += work.shard_totals[i].loss
            totals.weight += work.shard_totals[i].weight
        return 0

    cdef Outcome run_step(self, Plan plan, Py_ssize_t position, Py_ssize_t rows,
                          Totals* totals) except FAILED nogil:
        cdef Work* work = &self.work
        cdef Py_ssize_t i, chunks = 1 if work.shards > 1 else ceil_div(rows, work.chunk_rows)
        work.p.batch_start = position
        work.by_shards, work.block_tasks = plan.by_shards, plan.block_tasks
        for i in range(chunks):
            work.position = position + rows * i // chunks
            work.rows = rows * (i + 1) // chunks - rows * i // chunks
            work.is_first_chunk, work.is_last_chunk = i == 0, i == chunks - 1
            self.run_passes(plan, totals)
            if not work.with_backward:
                continue
            if work.is_last_chunk:
                if totals.weight == 0 or not isfinite(totals.loss):
                    return SKIPPED
                if work.p.loss.kind != FM_EXTERNAL:  # the caller's own gradient is not averaged
                    work.step.update.scale = 1 / totals.weight
                work.step.update.l2 = self.alpha / totals.weight
                work.step.update.l1 = self.l1_alpha / totals.weight
                if self.only_if_safe and not is_safe(work.p.net, &work.step, largest_sum(work)):
                    return DECLINED
            self.run_phase(plan, &plan.phases[plan.phase_count - 1])
        return UPDATED if work.with_backward else SKIPPED

    cdef Outcome step(self, Py_ssize_t position, Py_ssize_t rows, Totals* totals,
                      double* penalty) except FAILED nogil:
        """Apply `work.step` for the rows from `position`, or raise if their data is unsound."""
        cdef:
            int rung = self.team.rung
            int64_t started = nanoseconds() if self.team.rung_count > 1 else 0
            Py_ssize_t i
        # Only a batch of the planned size is sure to fit the buffers, and to keep the shards' bits.
        while (
            self.work.shards > 1 and rows != self.split.batch_rows
            and not (<Plan>self.rung_plans[rung]).by_shards
        ):
            rung -= 1
        totals[0], penalty[0], self.events = Totals(0, 0), 0, 0
        cdef Outcome outcome = self.run_step(<Plan>self.rung_plans[rung], position, rows, totals)
        for i in range(self.split.blocks.count if outcome == UPDATED else 0):
            penalty[0] += self.work.penalties[i]
        if self.team.rung_count > 1:
            record_step(&self.team, nanoseconds() - started, rows, self.events)
        return outcome
