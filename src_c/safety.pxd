from fastmlp._engine.gradients cimport Step
from fastmlp._engine.layers cimport Net
from fastmlp._engine.workspace cimport Batch

cdef bint is_safe(
    const Net* net, const Step* step, const Batch* batch, Py_ssize_t rows) noexcept nogil
