"""How a step is divided: into phases that run in turn, and tasks that threads run side by side.

Moving data between cores costs more than meeting them, so the split that moves least wins.

- By rows, the default. Each task takes some rows through all layers, forward and backward.
- By slabs, for a heavy layer: one with far more weights than the batch has values. One thread keeps
  a slab of its inputs' weights through the forward pass, the backward pass and the update.
- By shards, for many rows and few weights. Each shard of the batch sums a gradient of its own.

The last phase sums gradients and updates the parameters, block by block.

Chunks, slabs, shards and blocks fix the order of sums, so they follow from shapes alone. Our
kernels give the same bits for any other cut. BLAS does not, so with it every cut is fixed.
"""

from cpython.mem cimport PyMem_Calloc, PyMem_Free

from fastmlp._engine.fastmlp_threads cimport ceil_div, threads_for_phase
from fastmlp._engine.gradients cimport (
    COEF_COLUMN, SUM_FEW_ROWS, SUM_MANY_ROWS, UPDATE_ONLY, WHOLE_ARRAYS, Block, Use,
)
from fastmlp._engine.kernels cimport fm_tuning
from fastmlp._engine.layers cimport Layer, even_size, width_at
from fastmlp._engine.workspace cimport MAX_CHUNK_BYTES, rows_that_fit

ACTIONS = ("gather", "forward", "slab", "loss", "backward", "store")
CUTS = ("nothing", "rows", "slabs", "units", "shards", "blocks")
ARRAYS = ("coefs", "coefs", "intercepts", "slopes")  # for each Role

cdef enum:
    MAX_SLABS = 8
    MAX_SHARDS = 16
    MIN_SHARD_ROWS = 16
    MIN_TASK_ROWS = 8
    TASKS_WITH_BLAS = 4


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


cdef double row_ns(const Net* net, Operation operation) noexcept:
    """A rough time for one row of an operation."""
    cdef Py_ssize_t at = operation.level, terms = 0
    if operation.action == BACKWARD or operation.action == FORWARD_SLAB:
        terms = width_at(net, at + 1)
    elif operation.action == FORWARD and not net.layers[at - 1].slab:
        terms = width_at(net, at - 1)
    return (
        (2 + net.backend.kernels.tuning.fma_ns * terms) * width_at(net, at)
        / net.backend.kernels.lanes
    )


cdef class Plan:
    """The phases of a step, for one network, one kind of input and one batch size."""

    def __dealloc__(self):
        PyMem_Free(self.phases)

    cdef int build(self, Layers layers, tuple kinds, const Matrix* matrix, Py_ssize_t batch_rows,
                   bint to_inputs) except -1:
        """With `to_inputs`, the backward pass goes on to the gradient by X."""
        cdef Net* net = &layers.net
        cdef const fm_tuning* tuning = net.backend.kernels.tuning
        cdef Py_ssize_t capacity = 3 * net.depth + 5
        cdef Use use = SUM_MANY_ROWS if batch_rows > 32 else SUM_FEW_ROWS
        self.net, self.batch_rows, self.to_inputs = net, batch_rows, to_inputs
        self.chunk_rows = min(
            batch_rows, tuning.chunk_rows, rows_that_fit(net, matrix, MAX_CHUNK_BYTES)
        )
        self.shards = 1
        if not assign_slabs(net, matrix, self.chunk_rows):
            self.shards = count_shards(net, matrix, batch_rows)
        if self.shards > 1:
            self.chunk_rows = min(
                self.chunk_rows, tuning.task_rows, ceil_div(batch_rows, self.shards)
            )
        self.uses_blas = layers.assign_blas(self.chunk_rows)

        self.blocks, self.arrays = Blocks.__new__(Blocks), Blocks.__new__(Blocks)
        self.blocks.cut(net, kinds, matrix.sparse, UPDATE_ONLY if self.shards > 1 else use)
        if self.shards > 1:
            self.arrays.cut(net, kinds, matrix.sparse, WHOLE_ARRAYS)

        self.phases = <Phase*>PyMem_Calloc(capacity, sizeof(Phase) + sizeof(Operation))
        if self.phases == NULL:
            raise MemoryError()
        self.operations = <Operation*>(self.phases + capacity)
        self.add_passes(matrix)
        self.phases[self.phase_count].cut = BY_BLOCKS
        self.phases[self.phase_count].row_ns = 0 if self.shards > 1 else layers.row_ns(matrix)
        self.phase_count += 1
        return 0

    cdef void add_passes(self, const Matrix* matrix) noexcept:
        cdef const Net* net = self.net
        cdef Cut usual = BY_SHARDS if self.shards > 1 else BY_ROWS
        cdef Py_ssize_t at
        for at in range(net.depth + 1):
            if at == 0 and matrix.sparse:
                self.add(BY_NOTHING, GATHER, at)
            elif at < net.depth and net.layers[at].slab:
                self.add(BY_SLABS, FORWARD if at else GATHER, at)
                self.add(BY_SLABS, FORWARD_SLAB, at)
            else:
                self.add(usual, FORWARD if at else GATHER, at)
        self.add(usual, LOSS, net.depth)
        for at in range(net.depth - 1, 0, -1):
            self.add(BY_UNITS if net.layers[at].slab else usual, BACKWARD, at)
        if self.to_inputs:
            self.add(usual, BACKWARD, 0)
            self.add(usual, STORE_INPUT_GRADIENT, 0)

    cdef void add(self, Cut cut, Action action, Py_ssize_t level) noexcept:
        """Append an operation. It joins the last phase unless it needs other tasks' results."""
        cdef Operation* operation = &self.operations[self.operation_count]
        cdef Phase* phase = &self.phases[max(0, self.phase_count - 1)]
        operation[0] = Operation(action, level)
        if not (
            self.phase_count and phase.cut == cut
            and (cut == BY_ROWS or cut == BY_SHARDS or phase.operations.level == level)
        ):
            phase = &self.phases[self.phase_count]
            phase.cut, phase.operations = cut, operation
            self.phase_count += 1
        phase.row_ns += row_ns(self.net, operation[0])
        phase.operation_count += 1
        self.operation_count += 1

    cdef Grid grid(self, const Phase* phase, Py_ssize_t rows, int threads) noexcept nogil:
        """Cut a phase into tasks, for a chunk of this many rows and at most this many threads."""
        cdef:
            const Net* net = self.net
            Py_ssize_t task_rows = net.backend.kernels.tuning.task_rows
            Py_ssize_t wanted, width, units = 0, unit_tasks = 1, row_tasks
            double ns = phase.row_ns * (rows + 2)  # reading the weights costs about two rows
        if phase.cut == BY_NOTHING:
            return Grid(1, 1, 0, 1)
        if phase.cut == BY_SHARDS:
            return Grid(self.shards, self.shards, 0, threads)
        if phase.cut == BY_BLOCKS:
            ns = phase.row_ns * rows + 5.0 * net.parameters / net.backend.kernels.lanes
            return Grid(self.blocks.count, 1, 0, threads_for_phase(threads, ns))
        threads = threads_for_phase(threads, ns)
        wanted = TASKS_WITH_BLAS if self.uses_blas else threads
        if phase.cut != BY_ROWS:
            width = width_at(net, phase.operations.level)
            units = net.layers[phase.operations.level].slab
            if phase.cut == BY_UNITS:
                units = min(units, even_size(width, width // wanted + 1))
            unit_tasks, task_rows = ceil_div(width, units), 2 * task_rows
            wanted = ceil_div(wanted, unit_tasks)
        row_tasks = max(1, min(wanted * ceil_div(rows, wanted * task_rows), rows // MIN_TASK_ROWS))
        return Grid(row_tasks * unit_tasks, row_tasks, units, threads)

    cdef list describe(self, int threads):
        """The phases for a whole batch, as plain data. training.pyi describes it."""
        cdef Py_ssize_t i, j, rows = self.batch_rows, width
        cdef const Phase* phase
        cdef const Block* block
        cdef Grid grid
        if self.shards == 1:
            rows //= ceil_div(rows, self.chunk_rows)
        phases = []
        for i in range(self.phase_count):
            phase, tasks = &self.phases[i], []
            grid = self.grid(phase, rows, threads)
            for j in range(grid.tasks):
                if phase.cut == BY_BLOCKS:
                    block = &self.blocks.blocks[j]
                    area = [range(block.top, block.top + block.rows),
                            range(block.left, block.left + block.cols)]
                    area = area[::-1] if block.role == COEF_COLUMN else area
                    tasks.append([(ARRAYS[<int>block.role], block.layer, *area)])
                    continue
                top, left = j % grid.row_tasks, j // grid.row_tasks * grid.units
                width = width_at(self.net, phase.operations.level)
                tasks.append((
                    range(rows * top // grid.row_tasks, rows * (top + 1) // grid.row_tasks),
                    range(left, min(left + grid.units, width)) if grid.units else None,
                ))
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
