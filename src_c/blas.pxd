from fastmlp._engine.kernels cimport fm_product

cdef void add_product(const fm_product* job, Py_ssize_t itemsize) noexcept nogil
cdef bint has_matrix_unit() noexcept nogil
