"""The plan of a step for a team: phases that run in turn, and tasks that run side by side.

The split has fixed the order of sums. Our kernels give the same bits however the work is cut beyond
that, so the plan cuts it by cost and by the team's size. BLAS does not, so its phases get one fixed
cut that suits a large team. The last phase sums gradients and updates the parameters.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdlib cimport qsort
from libc.string cimport memcpy

from fastmlp._engine.fastmlp_threads cimport ceil_div, threads_for_phase
from fastmlp._engine.gradients cimport COEF_COLUMN, flipped_bytes, rows_of_joined
from fastmlp._engine.layers cimport (
    Layer, Net, even_size, is_wide, padded, slabs_of, taller_if_rounding, width_at,
)
from fastmlp._engine.products cimport BFLOAT16_TILES, BLAS
from fastmlp._engine.workspace cimport MAX_CHUNK_BYTES, rows_that_fit

ACTIONS = ("gather", "forward", "slab", "all slabs", "loss", "backward", "store")
CUTS = ("nothing", "rows", "slabs", "units", "shards", "blocks")
ARRAYS = ("coefs", "coefs", "intercepts", "slopes")  # for each Role

cdef enum:
    MIN_TASK_ROWS = 8
    MIN_TASK_UNITS = 64
    MIN_BLAS_TASK_ROWS = 48  # BLAS packs the weights anew for each task
    MAX_BLAS_UNIT_TASKS = 8
    BLAS_TASKS = 16
    MIN_ROWS_TO_JOIN = 33  # with fewer rows to sum, a gradient should stay in L1


cdef const Layer* multiplied_layer(const Net* net, Operation operation) noexcept:
    """The layer whose weights the operation multiplies by, or NULL."""
    if operation.action == BACKWARD or operation.action == FORWARD_SLAB:
        return &net.layers[operation.level]
    if operation.action == FORWARD_ALL_SLABS or (
        operation.action == FORWARD and not net.layers[operation.level - 1].slab
    ):
        return &net.layers[operation.level - 1]
    return NULL


cdef int by_place(const void* first, const void* second) noexcept nogil:
    cdef const Block* a = <const Block*>first
    cdef const Block* b = <const Block*>second
    if a.place != b.place:
        return -1 if a.place < b.place else 1
    return -1 if a.number < b.number else 1


cdef int by_owner(const void* first, const void* second) noexcept nogil:
    cdef const Block* a = <const Block*>first
    cdef const Block* b = <const Block*>second
    return -1 if (a.owner < b.owner if a.owner != b.owner else a.number < b.number) else 1


cdef inline double cost_of(const Net* net, const Block* block) noexcept:
    return 16 + block.rows * ceil_div(block.cols, net.backend.kernels.lanes)


cdef void deal_blocks(const Net* net, Block* blocks, Py_ssize_t count, int threads) noexcept:
    """Give each thread blocks of equal total cost, and sort them by thread.

    Each gets the same range of every array's rows. Those are the weights of its slabs, which so
    stay in its cache.
    """
    cdef double total = 0, before = 0
    cdef Py_ssize_t i
    qsort(blocks, count, sizeof(Block), by_place)
    for i in range(count):
        total += cost_of(net, &blocks[i])
    for i in range(count):
        blocks[i].owner = <Py_ssize_t>(threads * (before + cost_of(net, &blocks[i]) / 2) / total)
        before += cost_of(net, &blocks[i])
    qsort(blocks, count, sizeof(Block), by_owner)


cdef bint can_join(const Net* net, const Block* first, const Block* block) noexcept:
    """Whether one product can sum the gradients of all blocks from `first` to `block`."""
    cdef const Layer* layer = &net.layers[block.layer]
    cdef Py_ssize_t most_rows = net.backend.kernels.tuning.task_rows
    if layer.engine == BFLOAT16_TILES:  # each product rounds the deltas anew, so fill its block
        most_rows *= 4
    return (
        block.owner == first.owner and block.number == first.number + first.joined
        and block.top > 0 and layer.engine != BLAS and (layer.slab == 0 or block.top % layer.slab)
        and block.top + block.rows - first.top <= most_rows
    )


cdef class Plan:
    def __dealloc__(self):
        PyMem_Free(self.phases)
        PyMem_Free(self.blocks)
        PyMem_Free(self.block_tasks)

    cdef int build(self, Split split, int threads, bint to_inputs) except -1:
        """With `to_inputs`, the backward pass goes on to the gradient by X."""
        cdef Py_ssize_t capacity = 3 * split.net.depth + 5
        self.split, self.threads = split, threads
        # A team that outnumbers the shards takes the batch by rows, and the update sums by shards.
        self.by_shards = split.shards > 1 and (
            threads <= split.shards or split.uses_blas
            or split.batch_rows > rows_that_fit(split.net, split.matrix, MAX_CHUNK_BYTES)
        )
        self.phases = <Phase*>PyMem_Calloc(capacity, sizeof(Phase) + sizeof(Operation))
        if self.phases == NULL:
            raise MemoryError()
        self.operations = <Operation*>(self.phases + capacity)
        self.add_passes(to_inputs)
        return self.add_update()

    cdef void add_passes(self, bint to_inputs) noexcept:
        cdef:
            const Net* net = self.split.net
            const Layer* layer
            Cut cut, usual = BY_SHARDS if self.by_shards else BY_ROWS
            Py_ssize_t at, row_tasks = max(1, self.split.chunk_rows // MIN_TASK_ROWS)
            bint slab_tasks, slabs_pending = False
        for at in range(net.depth + 1):
            layer = &net.layers[at] if at < net.depth else NULL
            slab_tasks = layer != NULL and layer.slab and (
                layer.engine == BLAS or self.threads < 2 * slabs_of(layer) * row_tasks
            )
            cut = usual
            if at == 0 and self.split.matrix.sparse:
                cut = BY_NOTHING
            elif slab_tasks or (at == 0 and layer.slab):
                cut = BY_SLABS
            elif at and not self.by_shards and not (at == 1 and self.split.matrix.sparse) and (
                slabs_pending or (is_wide(net, &net.layers[at - 1]) and not net.layers[at - 1].slab)
            ):
                cut = BY_UNITS
            if slabs_pending:
                self.add(BY_UNITS, FORWARD_ALL_SLABS, at)
            self.add(cut, FORWARD if at else GATHER, at)
            if slab_tasks:
                self.add(cut, FORWARD_SLAB, at)
            slabs_pending = layer != NULL and layer.slab and not slab_tasks
        self.add(usual, LOSS, net.depth)
        for at in range(net.depth - 1, 0, -1):
            layer = &net.layers[at]
            cut = BY_UNITS if layer.slab or (is_wide(net, layer) and not self.by_shards) else usual
            self.add(cut, BACKWARD, at)
        if to_inputs:
            self.add(usual, BACKWARD, 0)
            self.add(usual, STORE_INPUT_GRADIENT, 0)

    cdef void add(self, Cut cut, Action action, Py_ssize_t level) noexcept:
        """Append an operation. It joins the last phase unless it needs other tasks' results."""
        cdef:
            const Net* net = self.split.net
            Operation* operation = &self.operations[self.operation_count]
            Phase* phase = &self.phases[max(0, self.phase_count - 1)]
            double lanes = net.backend.kernels.lanes
        operation[0] = Operation(action, level)
        if not (
            self.phase_count and phase.cut == cut
            and (cut == BY_ROWS or cut == BY_SHARDS or phase.operations.level == level)
        ):
            phase = &self.phases[self.phase_count]
            phase.cut, phase.operations = cut, operation
            self.phase_count += 1
        phase.operation_count += 1
        self.operation_count += 1
        cdef const Layer* layer = multiplied_layer(net, operation[0])
        phase.row_ns += 2 * width_at(net, level) / lanes
        if layer != NULL:
            phase.row_ns += net.backend.kernels.tuning.fma_ns * layer.fan_in * layer.fan_out / lanes
            phase.uses_blas |= layer.engine == BLAS

    cdef int add_update(self) except -1:
        """Add the last phase. Its tasks are blocks, joined where a taller product is faster."""
        cdef:
            Split split = self.split
            const Net* net = split.net
            Py_ssize_t i, slot = 0, slots = 0, count = split.blocks.count
            Py_ssize_t rows = split.batch_rows if split.shards > 1 else split.chunk_rows
            double ns = 5.0 * net.parameters / net.backend.kernels.lanes
            Block* first
            Block joined
        if self.by_shards:
            ns, rows = ns * (1 + split.shards / 8.0), 0
        cdef int threads = threads_for_phase(self.threads, ns + split.row_ns * rows)
        self.blocks = <Block*>PyMem_Calloc(count, sizeof(Block))
        if self.blocks == NULL:
            raise MemoryError()
        memcpy(self.blocks, split.blocks.blocks, count * sizeof(Block))
        if threads > 1:
            deal_blocks(net, self.blocks, count, threads)
        first = self.blocks
        for i in range(1, count):
            if rows >= MIN_ROWS_TO_JOIN and can_join(net, first, &self.blocks[i]):
                first.joined += 1
            else:
                slot = slot + 1 if self.blocks[i].owner == first.owner else 0
                first, slots = &self.blocks[i], max(slots, slot)

        # The pool gives each thread equally many tasks, so some are empty.
        slots += 1
        self.update = Grid(threads * slots, 1, 0, threads)
        self.block_tasks = <Block**>PyMem_Calloc(self.update.tasks, sizeof(Block*))
        if self.block_tasks == NULL:
            raise MemoryError()
        first = self.blocks
        while first < self.blocks + count:
            slot = slot + 1 if first > self.blocks and first.owner == (first - 1).owner else 0
            self.block_tasks[first.owner * slots + slot] = first
            joined = first[0]
            joined.rows = rows_of_joined(first)
            self.block_bytes = max(
                self.block_bytes, joined.rows * padded(joined.cols, net.itemsize) * net.itemsize
            )
            self.flipped_bytes = max(self.flipped_bytes, flipped_bytes(net, &joined))
            first += first.joined
        for i in range(split.arrays.count):  # which shards sum whole
            joined = split.arrays.blocks[i]
            self.flipped_bytes = max(self.flipped_bytes, flipped_bytes(net, &joined))
        self.phases[self.phase_count].cut = BY_BLOCKS
        self.phase_count += 1
        return 0

    cdef Grid grid(self, const Phase* phase, Py_ssize_t rows) noexcept nogil:
        """Cut a phase into tasks, for a chunk of this many rows."""
        cdef:
            const Net* net = self.split.net
            Py_ssize_t task_rows = net.backend.kernels.tuning.task_rows, units = 0, unit_tasks = 1
            Py_ssize_t level, wanted, row_tasks, most_row_tasks = max(1, rows // MIN_TASK_ROWS)
            int threads
        if phase.cut == BY_BLOCKS:
            return self.update
        if phase.cut == BY_NOTHING:
            return Grid(1, 1, 0, 1)
        if phase.cut == BY_SHARDS:
            return Grid(self.split.shards, self.split.shards, 0, self.threads)
        # Reading the weights costs about two rows.
        wanted = threads = threads_for_phase(self.threads, phase.row_ns * (rows + 2))
        if phase.uses_blas:
            wanted, most_row_tasks = BLAS_TASKS, 1
            while 2 * most_row_tasks * MIN_BLAS_TASK_ROWS <= rows:
                most_row_tasks *= 2
        if phase.cut != BY_ROWS:
            level, task_rows = phase.operations.level, taller_if_rounding(net, 2 * task_rows)
            if phase.cut == BY_SLABS:
                units = net.layers[level].slab
            else:
                unit_tasks = min(wanted, max(1, width_at(net, level) // MIN_TASK_UNITS))
                if phase.uses_blas:
                    unit_tasks = min(unit_tasks, <Py_ssize_t>MAX_BLAS_UNIT_TASKS)
                units = even_size(width_at(net, level), ceil_div(width_at(net, level), unit_tasks))
            unit_tasks = ceil_div(width_at(net, level), units)
            wanted = ceil_div(wanted, unit_tasks)
        row_tasks = min(wanted * ceil_div(rows, wanted * task_rows), most_row_tasks)
        return Grid(row_tasks * unit_tasks, row_tasks, units, threads)

    cdef list describe(self):
        """The phases for a batch's first chunk, as plain data. training.pyi describes it."""
        cdef Py_ssize_t i, j, rows = self.split.batch_rows
        cdef const Phase* phase
        cdef Grid grid
        if self.split.shards == 1:
            rows //= ceil_div(rows, self.split.chunk_rows)
        phases = []
        for i in range(self.phase_count):
            phase = &self.phases[i]
            grid = self.grid(phase, rows)
            if phase.cut == BY_BLOCKS:
                tasks = [describe_blocks(self.block_tasks[j]) for j in range(grid.tasks)]
            else:
                width = width_at(self.split.net, phase.operations.level)
                tasks = [describe_rows(grid, j, rows, width) for j in range(grid.tasks)]
            operations = [
                (ACTIONS[<int>phase.operations[j].action], phase.operations[j].level)
                for j in range(phase.operation_count)
            ]
            name = ", ".join([f"{action} {level}" for action, level in operations]) or "update"
            phases.append({
                "name": name, "operations": operations, "cut": CUTS[<int>phase.cut],
                "threads": grid.threads, "tasks": tasks,
            })
        return phases


cdef tuple describe_rows(Grid grid, Py_ssize_t index, Py_ssize_t rows, Py_ssize_t width):
    cdef Py_ssize_t top = index % grid.row_tasks, left = index // grid.row_tasks * grid.units
    return (
        range(rows * top // grid.row_tasks, rows * (top + 1) // grid.row_tasks),
        range(left, min(left + grid.units, width)) if grid.units else None,
    )


cdef object describe_blocks(const Block* first):
    if first == NULL:
        return None
    rows = range(first.top, first.top + rows_of_joined(first))
    columns = range(first.left, first.left + first.cols)
    if first.role == COEF_COLUMN:
        rows, columns = columns, rows
    return ARRAYS[<int>first.role], first.layer, rows, columns
