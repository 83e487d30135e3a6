from fastmlp._engine.layers cimport Net
from fastmlp._engine.rows cimport Matrix

cdef object find_base(const Net* net, const Matrix* matrix, Py_ssize_t chunk_rows)
