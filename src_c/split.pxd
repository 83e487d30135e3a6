from fastmlp._engine.gradients cimport Blocks
from fastmlp._engine.layers cimport Layers, Net
from fastmlp._engine.rows cimport Matrix


cdef class Split:
    cdef Net own_net  # a copy, whose layers have this split's slabs and engines
    cdef const Net* net
    cdef const Matrix* matrix
    cdef Py_ssize_t batch_rows, chunk_rows, shards
    cdef bint uses_blas
    cdef double row_ns  # of the forward pass
    cdef Blocks blocks, arrays

    cdef int choose(self, Layers layers, tuple kinds, const Matrix* matrix,
                    Py_ssize_t batch_rows) except -1
