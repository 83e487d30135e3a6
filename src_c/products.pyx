"""Which engine computes a matrix product.

The choice depends on shapes, density and instruction set, never on timing or thread count.
"""

from fastmlp._engine.blas cimport add_product
from fastmlp._engine.kernels cimport (
    ALL_BLAS, ALL_DENSE, ALL_SPARSE, CHOOSE_PRODUCTS, FM_B_TRANSPOSED_WEIGHTS, FM_B_WEIGHTS,
    FM_MAX_TERMS, fm_block, fm_kernels, fm_tuning,
)

cdef enum Engine:
    BLAS
    DENSE_TILES
    SPARSE_TILES
    DOTS

cdef enum:
    # Dot products sum in an order of their own. No task is cut down to this few rows, so the
    # number of threads cannot bring them on.
    FEW_ROWS = 4


cdef bint suits_blas(
    const Backend* backend, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k
) noexcept nogil:
    """Whether a layer of k inputs and n units goes to BLAS, for m dense rows."""
    cdef const fm_tuning* tuning = backend.kernels.tuning
    if backend.products != CHOOSE_PRODUCTS:
        return backend.products == ALL_BLAS
    return (
        m >= tuning.blas_rows and min(n, k) >= tuning.blas_units and m * n * k >= tuning.blas_terms
    )


cdef bint suits_fused_update(const Backend* backend, const fm_product* job) noexcept nogil:
    """Whether a gradient has so few terms that the update should sum them as it goes."""
    cdef Py_ssize_t i, vectors = job.n // backend.kernels.lanes, few_terms = 2 + vectors // 8
    if backend.products != CHOOSE_PRODUCTS or vectors < backend.kernels.tuning.fused_vectors:
        return False
    if job.starts != NULL:
        for i in range(job.m):  # with duplicate indices, a row can be longer than k
            if job.starts[i + 1] - job.starts[i] > FM_MAX_TERMS:
                return False
        return job.starts[job.m] - job.starts[0] <= few_terms * job.m
    # Each row looks at all k factors, which must cost little beside its vectors.
    if job.k > min(vectors, <Py_ssize_t>FM_MAX_TERMS):
        return False
    return job.k <= few_terms or job.k * backend.kernels.density(job) <= few_terms


cdef double break_even_density(const fm_kernels* kernels, const fm_product* job) noexcept nogil:
    """The density of A below which skipping zeros wins, from cycles per column of A."""
    cdef:
        const fm_tuning* tuning = kernels.tuning
        double vectors = min((job.n + kernels.lanes - 1) // kernels.lanes, 12)
        double dense = tuning.dense_cycles * vectors
        double per_nonzero = max(tuning.fma_latency, tuning.sparse_cycles * vectors)
        double overhead = 0.2 + (20 + 2 * vectors) / min(job.k, 64)
    return (dense - overhead) / per_nonzero


cdef Engine choose(const Backend* backend, bint blas_allowed, fm_product* job) noexcept nogil:
    cdef const fm_kernels* kernels = backend.kernels
    cdef double break_even
    job.density = 1
    if job.starts != NULL or backend.products == ALL_SPARSE:
        return SPARSE_TILES
    if backend.products == ALL_DENSE:
        return DENSE_TILES
    if backend.products == ALL_BLAS:
        return BLAS
    if job.k >= kernels.lanes and (
        job.m <= FEW_ROWS if job.b_layout == FM_B_TRANSPOSED_WEIGHTS
        else job.b_layout == FM_B_WEIGHTS and job.ldb == 1
    ):
        return DOTS
    if job.m <= 2:
        return SPARSE_TILES
    break_even = break_even_density(kernels, job)
    if break_even > 0.05:
        job.density = kernels.density(job)
        if job.density < break_even:
            return SPARSE_TILES
    return BLAS if blas_allowed else DENSE_TILES


cdef void multiply(const Backend* backend, bint blas_allowed, fm_product* job) noexcept nogil:
    cdef const fm_kernels* kernels = backend.kernels
    cdef Engine engine = choose(backend, blas_allowed, job)
    cdef fm_block c = fm_block(job.c, job.m, job.n, job.ldc)
    if engine == DENSE_TILES:
        kernels.dense_product(job)
    elif engine == SPARSE_TILES:
        kernels.sparse_product(job)
    else:
        if not job.accumulate:
            kernels.fill(c, job.bias)
        if engine == DOTS:
            kernels.dot_product(job)
        else:
            add_product(job, kernels.itemsize)
        if job.rectifier != NULL:
            kernels.rectify(c, job.rectifier)
