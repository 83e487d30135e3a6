"""The forward and the backward pass, for one layer and one task at a time."""

from libc.string cimport memset

from fastmlp._engine.kernels cimport (
    FM_B_TRANSPOSED_WEIGHTS, FM_B_WEIGHTS, FM_RELU, FM_SOFTMAX_CROSS_ENTROPY,
    fm_activate, fm_kernels, fm_product,
)
from fastmlp._engine.layers cimport Layer, has_gates, slabs_of
from fastmlp._engine.products cimport multiply
from fastmlp._engine.rows cimport (
    BAD_ROW_NUMBER, BAD_TARGET, NON_FINITE_INPUT, Fault, compress, read_rows,
)


cdef inline bint fail(Task task, Fault fault) noexcept nogil:
    task.scratch.fault = fault
    return False


cdef inline Py_ssize_t* row_numbers_of(const Pass* p, Task task) noexcept nogil:
    """Copy the task's row numbers to its thread's scratch, or return NULL if one is wrong."""
    cdef Py_ssize_t* rows = task.scratch.rows
    cdef Py_ssize_t i, position = task.position + task.top
    for i in range(task.rows):
        rows[i] = position + i if p.order == NULL else p.order[position + i]
        if not 0 <= rows[i] < p.matrix.rows:
            task.scratch.fault = BAD_ROW_NUMBER
            return NULL
    return rows


cdef bint load_rows(const Pass* p, Task task, Units units) noexcept nogil:
    """Gather the input, and say whether it was sound. Sparse rows load in one task."""
    cdef:
        const fm_kernels* kernels = p.net.backend.kernels
        Level* level = task.batch.levels
        const Py_ssize_t* rows = row_numbers_of(p, task)
        Fault fault
    if rows == NULL:
        return False
    if p.matrix.sparse:
        fault = compress(kernels, p.matrix, rows, task.rows, &task.batch.by_row)
        return not fault or fail(task, fault)
    return read_rows(
        kernels, p.matrix, rows, units.left, p.base,
        block_of(p.net, level, level.values, task, units), task.scratch.pack,
    ) or fail(task, NON_FINITE_INPUT)


cdef inline fm_product product_into(fm_block out, fm_block a, Scratch* scratch) noexcept nogil:
    cdef fm_product job
    memset(&job, 0, sizeof(job))
    job.m, job.n, job.c, job.ldc = out.rows, out.cols, out.data, out.ld
    job.k, job.a, job.a_row, job.a_step = a.cols, a.data, a.ld, 1
    job.pack = scratch.pack
    return job


cdef inline bint fuses_relu(const Pass* p) noexcept nogil:
    """Whether products apply ReLU as they store. Its values then serve as its derivatives."""
    return p.net.activation == FM_RELU and not has_gates(p.net, p.dropout)


cdef inline fm_block slab_sums(
    const Net* net, const Level* level, Py_ssize_t slab, Task task, Units units
) noexcept nogil:
    cdef char* sums = level.partials + (slab - 1) * level.partial_bytes if slab else level.values
    return block_of(net, level, sums, task, units)


cdef inline void use_weights(
    fm_product* job, const Net* net, const Layer* layer, Units inputs, Units units
) noexcept nogil:
    """B is the coef of these inputs and units. The first inputs bring the intercept."""
    job.b = layer.coef + (inputs.left * layer.fan_out + units.left) * net.itemsize
    job.ldb, job.b_layout = layer.fan_out, FM_B_WEIGHTS
    if inputs.left == 0:
        job.bias = layer.intercept + units.left * net.itemsize


cdef void add_base(const Pass* p, Scratch* scratch, Units inputs, Units units,
                   char* out) noexcept nogil:
    """out = the first layer's sums for the one row p.base, which stand in for its bias."""
    cdef fm_block base = fm_block(<char*>p.base + inputs.left * p.net.itemsize, 1, inputs.count, 0)
    cdef fm_product job = product_into(fm_block(out, 1, units.count, 0), base, scratch)
    use_weights(&job, p.net, p.net.layers, inputs, units)
    p.net.backend.kernels.sparse_product(&job)


cdef inline void multiply_forward(
    const Pass* p, Task task, Py_ssize_t layer, Units inputs, Units units, fm_block out
) noexcept nogil:
    """out = inputs @ coef + intercept, for these inputs and units."""
    cdef:
        const Net* net = p.net
        const Layer* weights = &net.layers[layer]
        Level* below = &task.batch.levels[layer]
        fm_product job = product_into(
            out, block_of(net, below, below.values, task, inputs), task.scratch
        )
    use_weights(&job, net, weights, inputs, units)
    if layer == 0 and p.matrix.sparse:
        job.a, job.indices = task.batch.by_row.values, task.batch.by_row.indices
        job.starts = task.batch.by_row.starts + task.top
    elif layer == 0 and p.base_bias != NULL:
        job.bias = p.base_bias + units.left * net.itemsize
    elif layer == 0 and p.base != NULL:
        add_base(p, task.scratch, inputs, units, task.scratch.row)
        job.bias = task.scratch.row
    if fuses_relu(p) and not weights.slab and layer < net.depth - 1:
        job.rectifier = out.data
    multiply(&net.backend, weights.engine, &job)


cdef void forward_slab(
    const Pass* p, Task task, Py_ssize_t layer, Py_ssize_t slab, Units units
) noexcept nogil:
    """One slab's sums for these units of a heavy layer, which `forward` later adds up."""
    cdef const Layer* weights = &p.net.layers[layer]
    cdef Py_ssize_t left = slab * weights.slab
    multiply_forward(
        p, task, layer, Units(left, min(weights.slab, weights.fan_in - left)), units,
        slab_sums(p.net, &task.batch.levels[layer + 1], slab, task, units),
    )


cdef void forward(const Pass* p, Task task, Py_ssize_t layer, Units units) noexcept nogil:
    """values = activation(inputs @ coef + intercept); the last layer stops at the logits."""
    cdef:
        const Net* net = p.net
        const Layer* weights = &net.layers[layer]
        Level* level = &task.batch.levels[layer + 1]
        Py_ssize_t slab, offset = units.left * net.itemsize
        fm_block values = block_of(net, level, level.values, task, units)
        fm_activate how
    if not weights.slab:
        multiply_forward(p, task, layer, all_units(level - 1), units, values)
    for slab in range(1, slabs_of(weights)):
        net.backend.kernels.add(values, values, slab_sums(net, level, slab, task, units))
    if layer == net.depth - 1:
        return
    if not has_gates(net, p.dropout):
        if weights.slab and fuses_relu(p):
            net.backend.kernels.rectify(values, values.data)
        return

    how.kind = net.activation
    how.slopes = weights.slope + offset if weights.slope != NULL else NULL
    how.gate = block_of(net, level, level.gates, task, units).data
    how.slope_gate = block_of(net, level, level.slope_gates, task, units).data
    how.dropout = p.dropout
    how.key = p.dropout_key + <uint32_t>layer * <uint32_t>0x632BE5AB
    how.first_row = <uint32_t>(task.position + task.top - p.batch_start)
    how.first_col = <uint32_t>units.left
    net.backend.kernels.activate(values, &how)


cdef bint apply_loss(const Pass* p, Task task) noexcept nogil:
    """Turn the logits into deltas and note each row's weight and loss, if the targets are sound.

    The thread's `block` must hold the unpadded targets, with FM_PAD_BYTES to spare.
    """
    cdef:
        const fm_kernels* kernels = p.net.backend.kernels
        Level* level = &task.batch.levels[p.net.depth]
        fm_block logits = block_of(p.net, level, level.values, task, all_units(level))
        const Py_ssize_t* rows = row_numbers_of(p, task)
        int32_t* labels = task.scratch.labels
        double* weights = task.batch.weights + task.top
        double* losses = task.batch.losses + task.top
        char* targets = task.scratch.block
        Py_ssize_t i
    if rows == NULL:
        return False
    for i in range(task.rows):
        weights[i] = 1 if p.weights == NULL else p.weights[rows[i]]
    if p.loss.kind == FM_SOFTMAX_CROSS_ENTROPY:
        for i in range(task.rows):
            labels[i] = p.labels[rows[i]]
            if not 0 <= labels[i] < level.width:
                return fail(task, BAD_TARGET)
        kernels.softmax_loss(logits, &p.loss, labels, weights, losses)
        return True
    if not (
        kernels.gather(p.targets, rows, fm_block(targets, task.rows, level.width, level.width))
        or p.nan_is_missing
    ):
        return fail(task, BAD_TARGET)
    kernels.pointwise_loss(logits, &p.loss, targets, weights, losses)
    return True


cdef void backward(const Pass* p, Task task, Py_ssize_t layer, Units units) noexcept nogil:
    """The deltas of the layer's inputs: (deltas @ coef.T) * gates."""
    cdef:
        const Net* net = p.net
        const Layer* weights = &net.layers[layer]
        Level* level = &task.batch.levels[layer]
        Level* above = level + 1
        fm_block deltas = block_of(net, level, level.deltas, task, units)
        fm_product job = product_into(
            deltas, block_of(net, above, above.deltas, task, all_units(above)), task.scratch
        )
    job.b = weights.coef + units.left * weights.fan_out * net.itemsize
    if weights.fan_out == 1:  # one column is its own transpose
        job.ldb, job.b_layout = weights.fan_in, FM_B_WEIGHTS
    else:
        job.ldb, job.b_layout = weights.fan_out, FM_B_TRANSPOSED_WEIGHTS
    if layer > 0 and fuses_relu(p):
        job.rectifier = block_of(net, level, level.values, task, units).data
    multiply(&net.backend, weights.engine, &job)
    if level.slope_gates != NULL:
        net.backend.kernels.multiply(
            block_of(net, level, level.slope_gates, task, units), deltas.data
        )
    if layer > 0 and has_gates(net, p.dropout):
        net.backend.kernels.multiply(deltas, block_of(net, level, level.gates, task, units).data)
