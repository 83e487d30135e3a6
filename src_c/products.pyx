"""Which engine computes a matrix product.

The choice depends on shapes, density and platform, never on timing or thread count.
"""

from fastmlp._engine.blas cimport add_product, has_matrix_unit
from fastmlp._engine.kernels cimport (
    ALL_BLAS, ALL_SPARSE, CHOOSE_PRODUCTS, FM_B_TRANSPOSED_WEIGHTS, FM_B_WEIGHTS,
    FM_MAX_TERMS, fm_block, fm_kernels, fm_tuning,
)

cdef enum:
    # Dot products sum in an order of their own. No task is cut down to this few rows, so the
    # number of threads cannot bring them on.
    FEW_ROWS = 4
    BLAS_CALL_CYCLES = 500
    BLAS_HALF_SPEED_ROWS = 8  # with so few, it spends as long on packing as on arithmetic
    MIN_MATRIX_UNIT_SIZE = 32
    MIN_BFLOAT16_ROWS = 16  # fewer do not repay rounding the weights
    MIN_BFLOAT16_UNITS = 16
    FLIP_CYCLES = 4  # to transpose one vector
    MIN_CYCLES_TO_FLIP = 12000  # or sampling both operands costs more than the choice can gain

cdef double MIN_GAIN_TO_FLIP = 1.08  # the estimates are no better than this
cdef double MATRIX_UNIT_GAIN = 2.5  # Apple's, over the cores that share it; see docs/platforms.md


cdef double blas_gain(const Backend* backend, Py_ssize_t m) noexcept nogil:
    """How many times faster than our dense tiles BLAS multiplies m rows."""
    cdef double gain = MATRIX_UNIT_GAIN if has_matrix_unit() else backend.blas_gain
    return gain * m / (m + BLAS_HALF_SPEED_ROWS)


cdef Engine engine_for(
    const Backend* backend, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k
) noexcept nogil:
    """For a layer of k inputs and n units, and m rows."""
    cdef const fm_tuning* tuning = backend.kernels.tuning
    cdef double tile_cycles = tuning.dense_cycles * m * n * k / backend.kernels.lanes
    if backend.bfloat16_product and m >= MIN_BFLOAT16_ROWS and min(n, k) >= MIN_BFLOAT16_UNITS:
        return BFLOAT16_TILES
    if backend.products != CHOOSE_PRODUCTS:
        return BLAS if backend.products == ALL_BLAS else TILES
    if has_matrix_unit():
        return BLAS if min(m, n, k) >= MIN_MATRIX_UNIT_SIZE else TILES
    if m >= tuning.blas_rows and min(n, k) >= tuning.blas_units:
        return BLAS
    return BLAS if BLAS_CALL_CYCLES + tile_cycles / blas_gain(backend, m) < tile_cycles else TILES


cdef bint suits_fused_update(
    const Backend* backend, Engine engine, const fm_product* job
) noexcept nogil:
    """Whether a gradient has so few terms that the update should sum them as it goes."""
    cdef Py_ssize_t i, vectors = job.n // backend.kernels.lanes, few_terms = 2 + vectors // 8
    if backend.products != CHOOSE_PRODUCTS or vectors < backend.kernels.tuning.fused_vectors:
        return False
    if job.starts != NULL:
        for i in range(job.m):  # with duplicate indices, a row can be longer than k
            if job.starts[i + 1] - job.starts[i] > FM_MAX_TERMS:
                return False
        return job.starts[job.m] - job.starts[0] <= few_terms * job.m
    if engine == BFLOAT16_TILES:  # which gives other bits
        return False
    if engine == BLAS:
        few_terms = <Py_ssize_t>(few_terms / max(1.0, blas_gain(backend, job.k)))
    # Each row looks at all k factors, which must cost little beside its vectors.
    if job.k > min(vectors, <Py_ssize_t>FM_MAX_TERMS):
        return False
    return job.k <= few_terms or job.k * backend.kernels.density(job) <= few_terms


# Cycles for one vector's multiply-add: in dense tiles, and in those that skip zeros.
cdef struct Costs:
    double dense, finding, per_nonzero


cdef inline Costs costs_of(
    const Backend* backend, Engine engine, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k
) noexcept nogil:
    cdef:
        const fm_tuning* tuning = backend.kernels.tuning
        Py_ssize_t lanes = backend.kernels.lanes, per_word = 2 if engine == BFLOAT16_TILES else 1
        double widest_tile = 16 if engine == BFLOAT16_TILES else 12
        double vectors = min((n + lanes - 1) // lanes, widest_tile)
        double interleaving = per_word - 1  # of B's rows, beyond what the sums hide
        double per_nonzero = tuning.sparse_cycles * vectors / per_word + interleaving
        double gain = max(1.0, blas_gain(backend, m)) if engine == BLAS else per_word
    return Costs(
        tuning.dense_cycles / gain, (0.2 + (20 + 2 * vectors) / min(k, 64)) / (per_word * vectors),
        max(tuning.fma_latency, per_nonzero) / vectors,
    )


cdef double break_even_density(
    const Backend* backend, Engine engine, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k
) noexcept nogil:
    """The density of A below which skipping zeros beats the engine."""
    cdef Costs costs = costs_of(backend, engine, m, n, k)
    return (costs.dense - costs.finding) / costs.per_nonzero


cdef bint suits_dots(const Backend* backend, const fm_product* job) noexcept nogil:
    if job.k < backend.kernels.lanes:
        return False
    if job.b_layout == FM_B_TRANSPOSED_WEIGHTS:
        return job.m <= FEW_ROWS
    return job.b_layout == FM_B_WEIGHTS and job.ldb == 1


cdef bint skips_zeros(const Backend* backend, Engine engine, fm_product* job) noexcept nogil:
    if backend.products != CHOOSE_PRODUCTS:
        return backend.products == ALL_SPARSE
    if job.m <= 2 and (engine != BLAS or blas_gain(backend, job.m) < 1):
        return True  # a taller tile would repeat rows
    cdef double break_even = break_even_density(backend, engine, job.m, job.n, job.k)
    if break_even > 0.05:
        job.density = backend.kernels.density(job)
    return job.density < break_even


cdef void multiply(const Backend* backend, Engine engine, fm_product* job) noexcept nogil:
    cdef const fm_kernels* kernels = backend.kernels
    cdef fm_block c = fm_block(job.c, job.m, job.n, job.ldc)
    cdef bint dots = (
        backend.products == CHOOSE_PRODUCTS and suits_dots(backend, job)
        and (engine == TILES or (engine == BLAS and blas_gain(backend, job.m) < 2))
    )
    job.density = 1
    if job.starts != NULL:
        kernels.sparse_product(job)
    elif engine == BFLOAT16_TILES:
        backend.bfloat16_product(job, skips_zeros(backend, engine, job))
    elif not dots and skips_zeros(backend, engine, job):
        kernels.sparse_product(job)
    elif not dots and engine == TILES:
        kernels.dense_product(job)
    else:
        if not job.accumulate:
            kernels.fill(c, job.bias)
        if dots:
            kernels.dot_product(job)
        else:
            add_product(job, kernels.itemsize)
        if job.rectifier != NULL:
            kernels.rectify(c, job.rectifier)


cdef inline Py_ssize_t vectors_in(const Backend* backend, Py_ssize_t cols) noexcept nogil:
    return (cols + backend.kernels.lanes - 1) // backend.kernels.lanes


cdef double cycles_of(const Backend* backend, Engine engine, const fm_product* job) noexcept nogil:
    """Roughly how long the quicker kind of tile takes."""
    cdef Costs costs = costs_of(backend, engine, job.m, job.n, job.k)
    cdef double each = costs.dense * (job.m + 1) / job.m  # the last tile may repeat rows
    if break_even_density(backend, engine, job.m, job.n, job.k) > 0.05:
        each = min(each, costs.finding + costs.per_nonzero * backend.kernels.density(job))
    return each * job.m * job.k * vectors_in(backend, job.n)


cdef inline bint gains_by_flipping(
    const Backend* backend, Engine engine, const fm_product* job, const fm_product* flipped
) noexcept nogil:
    if engine == BLAS or job.starts != NULL or backend.products != CHOOSE_PRODUCTS:
        return False
    cdef double vectors = <double>job.m * vectors_in(backend, job.n)
    cdef double flipping = FLIP_CYCLES * (1 + job.accumulate) * vectors
    cdef double dense = vectors * job.k * backend.kernels.tuning.dense_cycles
    if dense < max(MIN_CYCLES_TO_FLIP, 4 * flipping):
        return False
    return (
        MIN_GAIN_TO_FLIP * cycles_of(backend, engine, flipped) + flipping
        < cycles_of(backend, engine, job)
    )


cdef void multiply_either_way(
    const Backend* backend, Engine engine, fm_product* job, fm_block spare
) noexcept nogil:
    """For a transposed A and a padded B, with an (n, m) `spare` or none.

    Where B has more zeros to skip than A, or too few columns to fill its vectors, this computes
    C.T = B.T A.T and transposes that. The sums are the same chains, and so have the same bits.
    """
    cdef fm_block c = fm_block(job.c, job.m, job.n, job.ldc)
    cdef fm_product flipped = job[0]
    flipped.m, flipped.n, flipped.c, flipped.ldc = job.n, job.m, spare.data, spare.ld
    flipped.a, flipped.a_step, flipped.b, flipped.ldb = job.b, job.ldb, job.a, job.a_step
    if spare.data == NULL or not gains_by_flipping(backend, engine, job, &flipped):
        multiply(backend, engine, job)
        return
    if job.accumulate:
        backend.kernels.flip(c, spare)
    multiply(backend, engine, &flipped)
    backend.kernels.flip(spare, c)
