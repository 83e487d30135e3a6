cimport numpy as cnp
from libc.stdint cimport int32_t, int64_t

from fastmlp._engine.kernels cimport fm_block, fm_kernels, fm_source

# What a task found wrong with the user's data. The data can change under us, so every index is
# checked where it is read.
cdef enum Fault:
    NO_FAULT
    NON_FINITE_INPUT
    BAD_SPARSE_INDEX
    BAD_ROW_NUMBER
    BAD_TARGET
    NON_FINITE_OUTPUT

cdef struct Indices:
    const void* data
    bint wide  # 64 bits

# The user's matrix, in place: dense rows, dense columns, or CSR with `source` as one column of
# stored values.
cdef struct Matrix:
    Py_ssize_t rows, cols
    fm_source source
    fm_source* by_column  # (cols,) in place of `source`, or NULL
    bint sparse
    Indices starts, columns
    Py_ssize_t stored, longest_row

# Some rows of a sparse matrix in the model's dtype, or their transpose.
cdef struct Compressed:
    int64_t* starts
    int32_t* indices
    char* values


cdef class Rows:
    cdef Matrix matrix
    cdef object arrays

    cdef bind_sparse(self, X)
    cdef bind_columns(self, X)


cdef fm_source source_of(cnp.ndarray array) except *
cdef const Py_ssize_t* row_numbers(object order, Py_ssize_t* count) except? NULL
cdef bint read_rows(
    const fm_kernels* kernels, const Matrix* matrix, const Py_ssize_t* rows, Py_ssize_t left,
    const char* base, fm_block out, void* scratch) noexcept nogil
cdef Fault compress(
    const fm_kernels* kernels, const Matrix* matrix, const Py_ssize_t* rows, Py_ssize_t count,
    Compressed* out) noexcept nogil
cdef void transpose(
    const fm_kernels* kernels, const Compressed* by_row, Py_ssize_t rows, Py_ssize_t cols,
    int64_t* places, Compressed* by_column) noexcept nogil
cdef int raise_fault(Fault fault, Py_ssize_t itemsize) except -1
