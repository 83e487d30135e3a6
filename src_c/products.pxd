from fastmlp._engine.kernels cimport Backend, fm_product

cdef bint suits_blas(
    const Backend* backend, Py_ssize_t m, Py_ssize_t n, Py_ssize_t k) noexcept nogil
cdef bint suits_fused_update(const Backend* backend, const fm_product* job) noexcept nogil
cdef void multiply(const Backend* backend, bint blas_allowed, fm_product* job) noexcept nogil
