"""Proves that an update cannot overflow and so needs no backup.

Reading the weights once costs far less than copying them and the optimiser's moments.
"""

from libc.math cimport fabs

from fastmlp._engine.kernels cimport FM_ADAM, FM_SGD, fm_block, fm_update
from fastmlp._engine.layers cimport Layer
from fastmlp._engine.workspace cimport Level

# Squares and products of values up to LARGE, even summed over a whole network, fit float32.
cdef double LARGE = 1e13
cdef double LARGE_RATE = 1e3
cdef double LARGE_ADAM_GAIN = 1e9  # times Adam's mean, which is at most about 1e27


cdef inline double norm(const Net* net, const char* data, Py_ssize_t size) noexcept nogil:
    return 0 if data == NULL else net.backend.kernels.norm(data, size)


cdef inline double peak_of_level(
    const Net* net, const Level* level, char* buffer, Py_ssize_t rows
) noexcept nogil:
    cdef Py_ssize_t left = 0, units = level.slab or level.width
    cdef double peak = 0
    while buffer != NULL and left < level.width:
        peak = max(peak, net.backend.kernels.peak(
            fm_block(buffer, rows, min(units, level.width - left), level.ld)
        ))
        left, buffer = left + units, buffer + level.slab_bytes
    return peak


cdef double gradient_bound(const Net* net, const Batch* batch, Py_ssize_t rows) noexcept nogil:
    """About the largest that any gradient can be, summed over the batch's first rows."""
    cdef:
        const Level* level
        Py_ssize_t i, terms = rows
        double inputs = 1, deltas = 0
    if batch.levels.values == NULL:  # sparse, and perhaps with duplicate indices
        terms = max(rows, batch.by_row.starts[rows])
        inputs += norm(net, batch.by_row.values, batch.by_row.starts[rows])
    for i in range(net.depth):
        level = &batch.levels[i + 1]
        inputs += peak_of_level(net, level - 1, batch.levels[i].values, rows)
        deltas += peak_of_level(net, level, level.deltas, rows)
        deltas += peak_of_level(net, level, level.slope_gates, rows)
    return terms * inputs * deltas


cdef bint is_safe(const Net* net, const Step* step, double largest_gradient) noexcept nogil:
    cdef:
        const fm_update* update = &step.update
        const Layer* layer
        Py_ssize_t i
        double weights = 1
    for i in range(net.depth):
        layer = &net.layers[i]
        weights += norm(net, layer.coef, layer.fan_in * layer.fan_out)
        weights += norm(net, layer.intercept, layer.fan_out)
        weights += norm(net, layer.slope, layer.fan_out)
    if update.rule != FM_SGD and update.rule != FM_ADAM:
        weights += norm(net, step.first, net.parameters)
    return (
        max(1.0, update.scale) * (1 + largest_gradient) < LARGE
        and max(1.0, update.l2) * weights + update.l1 < LARGE
        and update.rate + fabs(update.shrink) < LARGE_RATE
        and (update.rule != FM_ADAM or update.rate < LARGE_ADAM_GAIN * update.epsilon)
    )
