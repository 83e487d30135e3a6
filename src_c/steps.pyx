"""Runs a plan: one step on a batch of rows."""

from libc.math cimport isfinite
from libc.string cimport memset

from fastmlp._engine.fastmlp_threads cimport (
    NS_BETWEEN_SIGNAL_CHECKS, TaskFunction, ceil_div, check_signals, enter, leave, nanoseconds, run,
    threads_for_call, threads_for_phase,
)
from fastmlp._engine.gradients cimport apply_step, step_on_batch, sum_gradient
from fastmlp._engine.kernels cimport FM_EXTERNAL, FM_PAD_BYTES, fm_block
from fastmlp._engine.layers cimport Net, has_gates, padded, width_at
from fastmlp._engine.passes cimport (
    Task, Units, all_units, apply_loss, backward, block_of, forward, forward_slab, load_rows,
)
from fastmlp._engine.plan cimport (
    BACKWARD, BY_BLOCKS, BY_SHARDS, FORWARD, FORWARD_SLAB, GATHER, LOSS, Operation,
)
from fastmlp._engine.rows cimport Matrix, raise_fault, transpose
from fastmlp._engine.safety cimport is_safe
from fastmlp._engine.team cimport record_step, start_pace
from fastmlp._engine.workspace cimport Level, Needs


cdef bint run_operations(const Work* work, Task task, Py_ssize_t left) noexcept nogil:
    """Do the phase's operations on the task's rows, and say whether their data was sound."""
    cdef:
        const Pass* p = &work.p
        Batch* batch = task.batch
        Operation operation
        Level* level
        Units units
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
            forward_slab(p, task, operation.level, units)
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


cdef inline void add_rows(Totals* totals, const Batch* batch, Py_ssize_t rows) noexcept nogil:
    cdef Totals sums = totals[0]
    cdef Py_ssize_t i
    for i in range(rows):
        sums.loss += batch.losses[i]
        sums.weight += batch.weights[i]
    totals[0] = sums


cdef inline fm_block stored(const Work* work, const Block* block, Py_ssize_t shard) noexcept nogil:
    return fm_block(
        work.store + (shard * work.store_size + block.stored) * work.p.net.itemsize,
        block.rows, block.cols, block.ld,
    )


cdef void run_shard(void* context, Py_ssize_t shard, int thread) noexcept nogil:
    cdef:
        const Work* work = <Work*>context
        Py_ssize_t i, chunk, first = work.rows * shard // work.shards
        Py_ssize_t rows = work.rows * (shard + 1) // work.shards - first
        Py_ssize_t chunks = ceil_div(rows, work.chunk_rows)
        Task task = Task(&work.batches[thread], &work.scratch[thread], 0, 0, 0)
        Totals totals = work.shard_totals[shard] if work.first_chunk else Totals(0, 0)
    for chunk in range(work.first_chunk, min(work.stop_chunk, chunks)):
        task.position = work.position + first + rows * chunk // chunks
        task.rows = rows * (chunk + 1) // chunks - rows * chunk // chunks
        if not run_operations(work, task, 0):
            return
        add_rows(&totals, task.batch, task.rows)
        for i in range(work.array_count if work.with_backward else 0):
            sum_gradient(work.p.net, &work.arrays[i], task.batch, task.rows, task.scratch,
                         stored(work, &work.arrays[i], shard), chunk > 0)
    if chunks == 0:
        memset(work.store + shard * work.store_size * work.p.net.itemsize, 0,
               work.store_size * work.p.net.itemsize)
    work.shard_totals[shard] = totals


cdef void run_block(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef:
        const Work* work = <Work*>context
        const Net* net = work.p.net
        const Block* block = &work.blocks[index]
        Scratch* scratch = &work.scratch[thread]
        fm_block sums = fm_block(
            scratch.block, block.rows, block.cols, padded(block.cols, net.itemsize)
        )
        Py_ssize_t shard
    if work.shards > 1:
        for shard in range(1, work.shards):
            net.backend.kernels.add(
                sums, sums if shard > 1 else stored(work, block, 0), stored(work, block, shard)
            )
    elif work.is_first_chunk and work.is_last_chunk:
        work.penalties[index] = step_on_batch(
            net, block, &work.step, work.batches, work.rows, scratch, sums
        )
        return
    else:
        sums = stored(work, block, 0)
        sum_gradient(net, block, work.batches, work.rows, scratch, sums, not work.is_first_chunk)
    if work.is_last_chunk:
        work.penalties[index] = apply_step(net, block, &work.step, sums)


cdef class Stepper:
    """Set `work.p`'s loss and dropout, `prepare` once, then `step` between `start` and `stop`."""

    cdef int prepare(self, Layers layers, tuple kinds, Rows rows, Py_ssize_t batch_rows,
                     double total_rows, object n_threads) except -1:
        cdef:
            Work* work = &self.work
            Net* net = &layers.net
            const Matrix* matrix = &rows.matrix
            Plan plan = Plan.__new__(Plan)
            Py_ssize_t store_bytes = 0
            double step_ns = 3 * layers.forward_ns(matrix, batch_rows) + 0.3 * net.parameters
            Needs needs
        layers.check_input(matrix)
        if batch_rows < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_rows}.")
        self.layers, self.rows, self.step_plan = layers, rows, plan
        self.threads = threads_for_call(n_threads, step_ns * total_rows / batch_rows)
        self.threads, self.pace = threads_for_phase(self.threads, step_ns), start_pace(step_ns)
        self.is_long = step_ns > NS_BETWEEN_SIGNAL_CHECKS / 100
        plan.build(layers, kinds, matrix, batch_rows, work.p.loss.kind == FM_EXTERNAL)
        work.p.net, work.p.matrix = net, matrix
        work.shards, work.chunk_rows = plan.shards, plan.chunk_rows
        work.blocks, work.store_size = plan.blocks.blocks, plan.blocks.store_size
        work.arrays, work.array_count = plan.arrays.blocks, plan.arrays.count
        if batch_rows > plan.chunk_rows:
            store_bytes = plan.shards * work.store_size * net.itemsize

        needs.batches = self.threads if plan.shards > 1 else 1
        needs.rows, needs.threads = plan.chunk_rows, self.threads
        needs.backward, needs.input_deltas = True, plan.to_inputs
        needs.gates = has_gates(net, work.p.dropout)
        needs.block_bytes = max(
            plan.blocks.block_bytes,
            plan.chunk_rows * width_at(net, net.depth) * net.itemsize + FM_PAD_BYTES,
        )
        needs.shared_bytes = (
            store_bytes + plan.blocks.count * sizeof(double) + plan.shards * sizeof(Totals)
        )
        self.workspace = Workspace.__new__(Workspace)
        self.workspace.allocate(net, matrix, needs)
        work.batches, work.scratch = self.workspace.batches, self.workspace.scratch
        work.store = self.workspace.shared
        work.penalties = <double*>(work.store + store_bytes)
        work.shard_totals = <Totals*>(work.penalties + plan.blocks.count)
        return 0

    cdef void start(self) noexcept:
        self.saved_mode, self.last_signal_check = enter(), nanoseconds()

    cdef void stop(self) noexcept:
        leave(self.saved_mode)

    cdef int allow_interrupt(self) except -1 nogil:
        return check_signals(&self.last_signal_check, self.saved_mode)

    cdef int run_phase(self, const Phase* phase, int threads) except -1 nogil:
        cdef Work* work = &self.work
        cdef TaskFunction function = run_rows
        if phase.cut == BY_SHARDS:
            function = run_shard
        elif phase.cut == BY_BLOCKS:
            function = run_block
        if self.is_long:
            self.allow_interrupt()
        work.phase, work.grid = phase, self.step_plan.grid(phase, work.rows, threads)
        self.pace.helped |= run(function, work, work.grid.tasks, work.grid.threads)
        if phase.cut != BY_BLOCKS and self.workspace.fault():
            with gil:
                raise_fault(self.workspace.fault(), work.p.net.itemsize)
        return 0

    cdef int run_shards(self, const Phase* phase, int threads) except -1 nogil:
        """Run the shards in rounds of some chunks each, short enough to let Ctrl-C through."""
        cdef Work* work = &self.work
        cdef double chunk_ns = 2 * phase.row_ns * work.chunk_rows * ceil_div(work.shards, threads)
        cdef Py_ssize_t chunks = 1 + <Py_ssize_t>(NS_BETWEEN_SIGNAL_CHECKS / 2 / chunk_ns)
        work.stop_chunk = 0
        while work.stop_chunk * work.chunk_rows * work.shards < work.rows:
            work.first_chunk, work.stop_chunk = work.stop_chunk, work.stop_chunk + chunks
            self.run_phase(phase, threads)
        return 0

    cdef int run_passes(self, int threads, Totals* totals) except -1 nogil:
        """Run all phases but the update on the chunk, and add its rows to `totals`."""
        cdef const Phase* phase
        cdef Py_ssize_t i
        for i in range(self.step_plan.phase_count - 1):
            phase = &self.step_plan.phases[i]
            if phase.cut == BY_SHARDS:
                self.run_shards(phase, threads)
            elif self.work.with_backward or phase.operations.action < BACKWARD:
                self.run_phase(phase, threads)
        if self.step_plan.shards == 1:
            add_rows(totals, self.work.batches, self.work.rows)
            return 0
        for i in range(self.step_plan.shards):
            totals.loss += self.work.shard_totals[i].loss
            totals.weight += self.work.shard_totals[i].weight
        return 0

    cdef Outcome step(self, Py_ssize_t position, Py_ssize_t rows, Totals* totals,
                      double* penalty) except FAILED nogil:
        """Apply `work.step` for the rows from `position`, or raise if their data is unsound.

        A step changes nothing if its loss is not finite or its rows have no weight.
        """
        cdef:
            Work* work = &self.work
            Py_ssize_t i, chunks = 1 if work.shards > 1 else ceil_div(rows, work.chunk_rows)
            int threads = 1 if self.pace.alone else self.threads
            int64_t started = nanoseconds() if self.threads > 1 else 0
        totals[0], penalty[0] = Totals(0, 0), 0
        work.p.batch_start = position
        for i in range(chunks):
            work.position = position + rows * i // chunks
            work.rows = rows * (i + 1) // chunks - rows * i // chunks
            work.is_first_chunk, work.is_last_chunk = i == 0, i == chunks - 1
            self.run_passes(threads, totals)
            if not work.with_backward:
                continue
            if work.is_last_chunk:
                if totals.weight == 0 or not isfinite(totals.loss):
                    return DONE
                if work.p.loss.kind != FM_EXTERNAL:  # the caller's own gradient is not averaged
                    work.step.update.scale = 1 / totals.weight
                work.step.update.l2 = self.alpha / totals.weight
                work.step.update.l1 = self.l1_alpha / totals.weight
                if self.only_if_safe and not is_safe(work.p.net, &work.step, work.batches, rows):
                    return DECLINED
            self.run_phase(&self.step_plan.phases[self.step_plan.phase_count - 1], threads)
        for i in range(self.step_plan.blocks.count if work.with_backward else 0):
            penalty[0] += work.penalties[i]
        if self.threads > 1:
            record_step(&self.pace, nanoseconds() - started, rows)
        return DONE
