"""All the buffers of one call, in one allocation made before its first mini-batch."""

from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc

from fastmlp._engine.kernels cimport FM_PACK_BYTES, FM_PAD_BYTES, FM_PRELU, FM_ROUNDED_A_BYTES
from fastmlp._engine.layers cimport padded, slabs_of, width_at
from fastmlp._engine.rows cimport NO_FAULT


cdef extern from *:
    """
    /* Gaps between the buffers let AddressSanitizer see overruns inside the one allocation. */
    #ifdef __SANITIZE_ADDRESS__
    #include <sanitizer/asan_interface.h>
    #define GUARD_BYTES 256
    #else
    #define ASAN_POISON_MEMORY_REGION(address, size)
    #define GUARD_BYTES 0
    #endif
    """
    enum: GUARD_BYTES
    void ASAN_POISON_MEMORY_REGION(void* address, size_t size)


cdef enum:
    # The gap between buffers of different threads. Without it, one core's prefetcher runs on into
    # lines that another is writing.
    PREFETCH_REACH = 32 << 10


cdef Py_ssize_t rows_that_fit(const Net* net, const Matrix* matrix, Py_ssize_t size) noexcept:
    """How many rows' forward values fit in `size` bytes, or one."""
    cdef Py_ssize_t i, units = matrix.longest_row
    for i in range(net.depth):
        units += padded(net.layers[i].fan_out, net.itemsize)
    return max(1, size // (units * net.itemsize))


cdef class Workspace:
    def __dealloc__(self):
        PyMem_Free(self.memory)
        PyMem_Free(self.batches)

    cdef int allocate(self, const Net* net, const Matrix* matrix, Needs needs) except -1:
        cdef Py_ssize_t i, levels = net.depth + 1
        self.needs = needs
        self.batches = <Batch*>PyMem_Calloc(
            1, needs.batches * (sizeof(Batch) + levels * sizeof(Level))
            + needs.threads * sizeof(Scratch),
        )
        if self.batches == NULL:
            raise MemoryError()
        for i in range(needs.batches):
            self.batches[i].levels = <Level*>(self.batches + needs.batches) + i * levels
        self.scratch = <Scratch*>(self.batches[needs.batches - 1].levels + levels)

        # Carving from address zero measures the size.
        self.carve(net, matrix)
        self.memory = <char*>PyMem_Malloc(self.cursor + FM_PAD_BYTES)
        if self.memory == NULL:
            raise MemoryError(f"Cannot allocate {self.cursor} bytes of buffers for this network.")
        self.cursor = <size_t>self.memory
        self.carve(net, matrix)
        return 0

    cdef void* take(self, Py_ssize_t size) noexcept:
        cdef size_t start = (self.cursor + FM_PAD_BYTES - 1) // FM_PAD_BYTES * FM_PAD_BYTES
        self.cursor = start + size + GUARD_BYTES
        if self.memory != NULL:
            ASAN_POISON_MEMORY_REGION(<void*>(start + size), GUARD_BYTES)
        return <void*>start

    cdef void keep_apart(self) noexcept:
        if self.needs.threads > 1:
            self.cursor += PREFETCH_REACH

    cdef void carve(self, const Net* net, const Matrix* matrix) noexcept:
        cdef:
            Py_ssize_t i, at, rows = self.needs.rows, stored = rows * matrix.longest_row
            Batch* batch
        self.shared = <char*>self.take(self.needs.shared_bytes)
        for i in range(self.needs.threads):
            self.keep_apart()
            self.scratch[i].pack = <char*>self.take(
                FM_PACK_BYTES + (FM_ROUNDED_A_BYTES if net.backend.bfloat16_product else 0)
            )
            self.scratch[i].row = <char*>self.take(
                padded(width_at(net, 1), net.itemsize) * net.itemsize
            )
            self.scratch[i].block = <char*>self.take(self.needs.block_bytes)
            self.scratch[i].flipped = <char*>self.take(self.needs.flipped_bytes)
            self.scratch[i].rows = <Py_ssize_t*>self.take(rows * sizeof(Py_ssize_t))
            self.scratch[i].labels = <int32_t*>self.take(rows * sizeof(int32_t))
        for i in range(self.needs.batches):
            self.keep_apart()
            batch, rows = &self.batches[i], self.needs.later_rows if i else self.needs.rows
            batch.weights = <double*>self.take(rows * sizeof(double))
            batch.losses = <double*>self.take(rows * sizeof(double))
            if matrix.sparse:
                batch.by_row.starts = <int64_t*>self.take((rows + 1) * sizeof(int64_t))
                batch.by_row.indices = <int32_t*>self.take(stored * sizeof(int32_t))
                batch.by_row.values = <char*>self.take(stored * net.itemsize)
            if matrix.sparse and self.needs.backward:
                batch.by_column.starts = <int64_t*>self.take((matrix.cols + 2) * sizeof(int64_t))
                batch.by_column.indices = <int32_t*>self.take(stored * sizeof(int32_t))
                batch.by_column.values = <char*>self.take(stored * net.itemsize)
                batch.places = <int64_t*>self.take(stored * sizeof(int64_t))
            for at in range(net.depth + 1):
                self.carve_level(net, matrix, &batch.levels[at], at, rows)

    cdef void carve_level(
        self, const Net* net, const Matrix* matrix, Level* level, Py_ssize_t at, Py_ssize_t rows
    ) noexcept:
        cdef Py_ssize_t size
        level.width = width_at(net, at)
        # Each slab of X gets its own buffer, as its own thread writes it. That is impossible where
        # a product reads whole rows: for a layer of one unit, and for the inputs' deltas.
        if at == 0 and net.layers[0].fan_out > 1 and not self.needs.input_deltas:
            level.slab = net.layers[0].slab
        level.ld = padded(level.slab or level.width, net.itemsize)
        size = rows * level.ld * net.itemsize
        if level.slab:
            level.slab_bytes = size + PREFETCH_REACH
            size = level.slab_bytes * slabs_of(net.layers)
        if at > 0 or not matrix.sparse:
            level.values = <char*>self.take(size)
        if at > 0 and net.layers[at - 1].slab:
            self.keep_apart()
            level.partial_bytes = size + PREFETCH_REACH
            level.partials = <char*>self.take(
                level.partial_bytes * (slabs_of(&net.layers[at - 1]) - 1)
            )
        if at == net.depth:
            level.deltas = level.values
        elif self.needs.backward if at > 0 else self.needs.input_deltas:
            level.deltas = <char*>self.take(size)
        if self.needs.gates and 0 < at < net.depth:
            level.gates = <char*>self.take(size)
            if net.activation == FM_PRELU:
                level.slope_gates = <char*>self.take(size)

    cdef Fault fault(self) noexcept nogil:
        cdef int i
        for i in range(self.needs.threads):
            if self.scratch[i].fault:
                return self.scratch[i].fault
        return NO_FAULT
