"""How a step is divided among threads, so that little data moves between their caches.

A step propagates (gather, forward, loss, backward), then sums gradients and updates by tiles.

- By default, each task takes some rows through all layers.
- A heavy layer has far more weights than the batch has values. Its inputs are cut into slabs, and
  one thread keeps a slab's weights through forward pass, backward pass and update.
- With many rows for few weights, the batch is cut into shards, each summing a gradient of its own.

Slabs, shards and tiles fix the order of sums, so they follow from shapes alone. Our kernels give
the same bits for any other split. BLAS does not, so with it every split is fixed.
"""

from fastmlp._engine.layers cimport Layer, even_part

cdef enum:
    MIN_HEAVY_BYTES = 128 << 10
    MAX_SLABS = 8
    MAX_SHARDS = 16
    MIN_SHARD_ROWS = 16
    MAX_SHARD_BYTES = 1 << 20
    PROBE_NS = 300_000
    WARM_UP_NS = 150_000  # data changes caches
    MAX_WAKE_NS = 1_200_000  # a halted core wakes
    MAX_RAMP_NS = 2_400_000  # and reaches its full clock
    MAX_PROBED_STEP_NS = 300_000  # longer steps always gain from threads


cdef bint assign_slabs(Net* net, const Matrix* matrix, Py_ssize_t rows) noexcept:
    """Find the heavy layers for batches of this many rows, and say whether there are any."""
    cdef Py_ssize_t i, slabs
    cdef double weights, sums
    cdef bint any_layer = False
    cdef Layer* layer
    for i in range(matrix.sparse, net.depth):
        layer = &net.layers[i]
        # What would cross between cores by rows, against what does by slabs.
        weights = <double>layer.fan_in * (layer.fan_out + (rows if i == 0 else 0))
        sums = <double>rows * layer.fan_out
        if (
            layer.fan_in >= max(32, rows) and weights >= 3 * sums
            and layer.fan_in * layer.fan_out * net.itemsize >= MIN_HEAVY_BYTES
        ):
            slabs = 2
            while slabs < MAX_SLABS and layer.fan_in >= 2 * slabs * max(256, 16 * rows):
                slabs *= 2
            layer.slab, any_layer = even_part(layer.fan_in, layer.fan_in // slabs + 1), True
    return any_layer


cdef Py_ssize_t count_shards(const Net* net, const Matrix* matrix, Py_ssize_t rows) noexcept:
    """Two shards pay if a gradient is less to hand over than their rows' values and deltas.

    More only help further cores, so they must cost next to nothing.
    """
    cdef Py_ssize_t i, shards = 1, units = matrix.cols
    if matrix.sparse or net.parameters * net.itemsize > MAX_SHARD_BYTES:
        return 1
    for i in range(net.depth):
        units += 2 * net.layers[i].fan_out
    while (
        shards < MAX_SHARDS and rows // (2 * shards) >= MIN_SHARD_ROWS
        and rows // (2 * shards) * units >= (1 if shards == 1 else 12) * net.parameters
    ):
        shards *= 2
    return shards


cdef Pace start_pace(double step_ns) noexcept:
    """`step_ns` is a rough time for one step on one thread."""
    cdef bint alone = step_ns < 10_000
    return Pace(alone, False, False, 0, 0, 0, 0, 0, (12 if alone else 2) * PROBE_NS)


cdef void record_step(Pace* pace, double ns, Py_ssize_t rows) noexcept nogil:
    """Note a step's time, and decide how to run the next.

    Whether a short step gains from threads depends on how far apart the cores are, which can
    change at any time in a virtual machine. No result depends on the choice.
    """
    cdef double ns_per_row, lost_ns
    if ns > MAX_PROBED_STEP_NS and not pace.alone and not pace.probing:
        return
    if not (pace.alone or pace.helped):
        pace.waking_ns = min(pace.age_ns + ns, <double>MAX_WAKE_NS)
    if pace.age_ns > pace.waking_ns + WARM_UP_NS:
        pace.ns += ns
        pace.rows += rows
    pace.age_ns += ns
    if pace.ns < (PROBE_NS if pace.probing else pace.stretch_ns):
        return

    ns_per_row = pace.ns / pace.rows
    if not pace.probing:
        pace.alone, pace.usual_ns_per_row = not pace.alone, ns_per_row
    elif ns_per_row < pace.usual_ns_per_row:
        pace.stretch_ns = 8 * PROBE_NS  # switch, but look again soon
    else:
        lost_ns = pace.age_ns * (1 - pace.usual_ns_per_row / ns_per_row)
        if not pace.alone and pace.age_ns < MAX_RAMP_NS and lost_ns < PROBE_NS:
            pace.ns = pace.rows = 0  # the team may yet speed up, and waiting costs little
            return
        # Go back, for long enough that probing costs under a fiftieth.
        pace.alone, pace.stretch_ns = not pace.alone, min(50 * (lost_ns + PROBE_NS / 2), 1e8)
    pace.probing, pace.helped = not pace.probing, False
    pace.ns = pace.rows = pace.age_ns = pace.waking_ns = 0
