from fastmlp._engine.gradients cimport Step
from fastmlp._engine.layers cimport Net
from fastmlp._engine.workspace cimport Batch

cdef double gradient_bound(const Net* net, const Batch* batch, Py_ssize_t rows) noexcept nogil
cdef bint is_safe(const Net* net, const Step* step, double largest_gradient) noexcept nogil
