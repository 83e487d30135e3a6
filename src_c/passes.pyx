"""The forward and the backward pass, one layer and one task's share of it at a time."""

from libc.string cimport memset

from fastmlp._engine.kernels cimport (
    FM_B_TRANSPOSED_WEIGHTS, FM_B_WEIGHTS, FM_PAD_BYTES, FM_SOFTMAX_CROSS_ENTROPY, fm_activate,
    fm_kernels, fm_product,
)
from fastmlp._engine.layers cimport Layer
from fastmlp._engine.products cimport multiply
from fastmlp._engine.rows cimport BAD_ROW_NUMBER, BAD_TARGET, NON_FINITE_INPUT, Fault, compress


cdef inline bint fail(Share share, Fault fault) noexcept nogil:
    share.scratch.fault = fault
    return False


cdef bint load_rows(const Pass* p, Share share) noexcept nogil:
    """Gather the input, and say whether it was sound. Sparse rows load from top 0 only."""
    cdef:
        const fm_kernels* kernels = p.net.backend.kernels
        Level* level = share.batch.levels
        Py_ssize_t* rows = share.batch.rows + share.top
        Py_ssize_t i, position = share.position + share.top
        Fault fault
    for i in range(share.rows):
        rows[i] = position + i if p.order == NULL else p.order[position + i]
        if not 0 <= rows[i] < p.matrix.rows:
            return fail(share, BAD_ROW_NUMBER)
    if p.matrix.sparse:
        fault = compress(kernels, p.matrix, rows, share.rows, &share.batch.by_row)
        return not fault or fail(share, fault)
    return kernels.gather(
        p.matrix.source, rows, block_of(p.net, level, level.values, share, all_units(level))
    ) or fail(share, NON_FINITE_INPUT)


cdef inline fm_product product_into(fm_block out, fm_block a, Share share) noexcept nogil:
    cdef fm_product job
    memset(&job, 0, sizeof(job))
    job.m, job.n, job.c, job.ldc = out.rows, out.cols, out.data, out.ld
    job.k, job.a, job.a_row, job.a_step = a.cols, a.data, a.ld, 1
    job.pack = share.scratch.pack
    return job


cdef void forward(const Pass* p, Share share, Py_ssize_t layer, Units units) noexcept nogil:
    """values = activation(inputs @ coef + intercept); the last layer stops at the logits."""
    cdef:
        const Net* net = p.net
        const Layer* weights = &net.layers[layer]
        Level* below = &share.batch.levels[layer]
        Level* level = below + 1
        Py_ssize_t offset = units.left * net.itemsize
        fm_block values = block_of(net, level, level.values, share, units)
        fm_product job = product_into(
            values, block_of(net, below, below.values, share, all_units(below)), share
        )
        fm_activate how
    if layer == 0 and p.matrix.sparse:
        job.a, job.indices = share.batch.by_row.values, share.batch.by_row.indices
        job.starts = share.batch.by_row.starts + share.top
    job.b, job.ldb, job.b_layout = weights.coef + offset, weights.fan_out, FM_B_WEIGHTS
    job.bias = weights.intercept + offset
    multiply(&net.backend, weights.blas, &job)
    if layer == net.depth - 1:
        return

    how.kind = net.activation
    how.slopes = weights.slope + offset if weights.slope != NULL else NULL
    how.gate = block_of(net, level, level.gates, share, units).data
    how.slope_gate = block_of(net, level, level.slope_gates, share, units).data
    how.dropout = p.dropout
    how.key = p.dropout_key + <uint32_t>layer * <uint32_t>0x632BE5AB
    how.first_row = <uint32_t>(share.position + share.top - p.batch_start)
    how.first_col = <uint32_t>units.left
    net.backend.kernels.activate(values, &how)


cdef bint apply_loss(const Pass* p, Share share) noexcept nogil:
    """Turn the logits into deltas and note each row's weight and loss, if the targets are sound.

    The thread's tile must hold two unpadded copies of the logits, each with FM_PAD_BYTES to spare.
    """
    cdef:
        const fm_kernels* kernels = p.net.backend.kernels
        Level* level = &share.batch.levels[p.net.depth]
        fm_block logits = block_of(p.net, level, level.values, share, all_units(level))
        const Py_ssize_t* rows = share.batch.rows + share.top
        int32_t* labels = share.batch.labels + share.top
        double* weights = share.batch.weights + share.top
        double* losses = share.batch.losses + share.top
        char* targets = share.scratch.tile
        Py_ssize_t i
    for i in range(share.rows):
        weights[i] = 1 if p.weights == NULL else p.weights[rows[i]]
    if p.loss.kind == FM_SOFTMAX_CROSS_ENTROPY:
        for i in range(share.rows):
            labels[i] = p.labels[rows[i]]
            if not 0 <= labels[i] < level.width:
                return fail(share, BAD_TARGET)
        kernels.softmax_loss(logits, &p.loss, labels, weights, losses)
        return True
    if not kernels.gather(p.targets, rows, fm_block(targets, share.rows, level.width, level.width)):
        return fail(share, BAD_TARGET)
    kernels.pointwise_loss(
        logits, &p.loss, targets,
        targets + share.rows * level.width * p.net.itemsize + FM_PAD_BYTES, weights, losses,
    )
    return True


cdef void backward(const Pass* p, Share share, Py_ssize_t layer, Units units) noexcept nogil:
    """The deltas of the layer's inputs: (deltas @ coef.T) * gates."""
    cdef:
        const Net* net = p.net
        const Layer* weights = &net.layers[layer]
        Level* level = &share.batch.levels[layer]
        Level* above = level + 1
        fm_block deltas = block_of(net, level, level.deltas, share, units)
        fm_product job = product_into(
            deltas, block_of(net, above, above.deltas, share, all_units(above)), share
        )
    job.b = weights.coef + units.left * weights.fan_out * net.itemsize
    if weights.fan_out == 1:  # one column is its own transpose
        job.ldb, job.b_layout = weights.fan_in, FM_B_WEIGHTS
    else:
        job.ldb, job.b_layout = weights.fan_out, FM_B_TRANSPOSED_WEIGHTS
    multiply(&net.backend, weights.blas, &job)
    if level.slope_gates != NULL:
        net.backend.kernels.multiply(
            block_of(net, level, level.slope_gates, share, units), deltas.data
        )
    if level.gates != NULL:
        net.backend.kernels.multiply(deltas, block_of(net, level, level.gates, share, units).data)
