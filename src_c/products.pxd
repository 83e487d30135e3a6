from fastmlp._engine.kernels cimport Backend, fm_block, fm_product

# What computes a layer's dense products.
cdef enum Engine:
    TILES
    BFLOAT16_TILES
    BLAS

cdef Engine engine_for(
    const Backend* backend, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k) noexcept nogil
cdef double break_even_density(
    const Backend* backend, Engine engine, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k) noexcept nogil
cdef bint suits_fused_update(
    const Backend* backend, Engine engine, const fm_product* job) noexcept nogil
cdef void multiply(const Backend* backend, Engine engine, fm_product* job) noexcept nogil
cdef void multiply_either_way(
    const Backend* backend, Engine engine, fm_product* job, fm_block spare) noexcept nogil
