"""The user's rows, read where they are: any numeric dtype; rows, columns or CSR."""

cimport cython
from cpython.exc cimport PyErr_CheckSignals
from cpython.mem cimport PyMem_Calloc, PyMem_Free, PyMem_Malloc
from libc.string cimport memset

from fastmlp._engine.kernels cimport FM_FLOAT16, current_backend, fm_block, fm_source_type

import numpy as np

cnp.import_array()

SOURCE_DTYPES = (
    "float32", "float64", "float16", "bool", "uint8", "uint16", "uint32", "uint64",
    "int8", "int16", "int32", "int64",
)

ROWS_NEEDED = "X must have contiguous rows, except to predict all of them."

cdef enum:
    BUILT_IN_TYPES = 24
    ROWS_AHEAD = 4  # shuffled sparse rows defeat the hardware's prefetcher

# By NumPy's type number; -1 where the kernels cannot read the type.
cdef int source_types[BUILT_IN_TYPES]
for type_number in range(BUILT_IN_TYPES):
    type_name = cnp.PyArray_DescrFromType(type_number).name
    source_types[type_number] = SOURCE_DTYPES.index(type_name) if type_name in SOURCE_DTYPES else -1


cdef bint has_readable_type(cnp.ndarray array) noexcept:
    cdef int number = cnp.PyArray_TYPE(array)
    return 0 <= number < BUILT_IN_TYPES and source_types[number] >= 0 and (
        cnp.PyArray_ISBEHAVED_RO(array)
    )


cpdef bint is_readable(object X) noexcept:
    """Whether X is a plain 2-D array with contiguous rows, which the engine reads in place."""
    if not cnp.PyArray_CheckExact(X):
        return False
    cdef cnp.ndarray array = X
    return cnp.PyArray_NDIM(array) == 2 and has_readable_type(array) and (
        cnp.PyArray_STRIDE(array, 1) == cnp.PyArray_ITEMSIZE(array)
        or cnp.PyArray_DIM(array, 1) == 1
    )


def readable_width(object X):
    """The number of X's columns if it is readable and has rows, else zero."""
    return cnp.PyArray_DIM(X, 1) if is_readable(X) and cnp.PyArray_DIM(X, 0) else 0


cdef fm_source source_of(cnp.ndarray array) except *:
    if not has_readable_type(array):
        raise TypeError(f"Cannot read numbers of type {array.dtype}.")
    return fm_source(
        cnp.PyArray_BYTES(array), cnp.PyArray_STRIDE(array, 0), cnp.PyArray_ITEMSIZE(array),
        <fm_source_type>source_types[cnp.PyArray_TYPE(array)], NULL,
    )


cdef Indices indices_of(cnp.ndarray array, str name) except *:
    if not (
        cnp.PyArray_NDIM(array) == 1 and cnp.PyArray_ISCARRAY_RO(array)
        and cnp.PyArray_ISSIGNED(array) and cnp.PyArray_ITEMSIZE(array) >= 4
    ):
        raise ValueError(f"{name} must be a contiguous 1-D array of 32-bit or 64-bit integers.")
    return Indices(cnp.PyArray_DATA(array), cnp.PyArray_ITEMSIZE(array) == 8)


cdef const Py_ssize_t* row_numbers(object order, Py_ssize_t* count) except? NULL:
    """The numbers in `order` and their count. None means all rows, and leaves the count."""
    if order is None:
        return NULL
    cdef Indices indices = indices_of(order, "order")
    if not indices.wide:
        raise ValueError("order must hold 64-bit integers.")
    count[0] = cnp.PyArray_DIM(order, 0)
    return <const Py_ssize_t*>indices.data


cdef inline int64_t read(Indices indices, int64_t at) noexcept nogil:
    if indices.wide:
        return (<const int64_t*>indices.data)[at]
    return (<const int32_t*>indices.data)[at]


@cython.no_gc  # it holds only arrays of numbers
cdef class Rows:
    """A view of X: a readable array or a CSR matrix, or for prediction alone, X's columns.

    Those are a 2-D array with contiguous columns, or a tuple of contiguous 1-D arrays.
    """

    def __cinit__(self, X):
        if is_readable(X):
            self.arrays = X
            self.matrix.rows = cnp.PyArray_DIM(X, 0)
            self.matrix.cols = self.matrix.longest_row = cnp.PyArray_DIM(X, 1)
            self.matrix.stored = self.matrix.rows * self.matrix.cols
            self.matrix.source = source_of(X)
        elif getattr(X, "format", None) == "csr":
            self.bind_sparse(X)
        elif type(X) is tuple or (cnp.PyArray_CheckExact(X) and cnp.PyArray_NDIM(X) == 2):
            self.bind_columns(X)
        else:
            raise TypeError("X must be a 2-D numeric array or a CSR matrix.")
        if self.matrix.rows < 1 or self.matrix.cols < 1:
            raise ValueError(f"X needs at least one row and one feature: shape {self.shape}.")

    def __dealloc__(self):
        PyMem_Free(self.matrix.by_column)

    cdef bind_columns(self, X):
        cdef Matrix* matrix = &self.matrix
        cdef bint is_tuple = type(X) is tuple
        cdef cnp.ndarray array
        cdef Py_ssize_t i, cols = len(X) if is_tuple else cnp.PyArray_DIM(X, 1)
        self.arrays, matrix.cols, matrix.longest_row = X, cols, cols
        matrix.by_column = <fm_source*>PyMem_Calloc(cols + 1, sizeof(fm_source))
        if matrix.by_column == NULL:
            raise MemoryError()
        for i in range(cols):
            array = <cnp.ndarray?>(X[i] if is_tuple else X)
            if cnp.PyArray_NDIM(array) != 2 - is_tuple or (
                i and cnp.PyArray_DIM(array, 0) != matrix.rows
            ):
                raise ValueError("The columns of X must be 1-D and equally long.")
            matrix.rows, matrix.by_column[i] = cnp.PyArray_DIM(array, 0), source_of(array)
            if matrix.rows > 1 and matrix.by_column[i].stride != matrix.by_column[i].itemsize:
                raise TypeError("X must have contiguous rows or contiguous columns.")
            if not is_tuple:
                matrix.by_column[i].data += i * cnp.PyArray_STRIDE(array, 1)
        matrix.stored = matrix.rows * cols

    cdef bind_sparse(self, X):
        cdef Matrix* matrix = &self.matrix
        cdef Py_ssize_t row
        cdef cnp.ndarray values = np.require(X.data, X.dtype.newbyteorder("="), ["C", "A"]).ravel()
        cdef cnp.ndarray starts = np.require(X.indptr, requirements=["C", "A"])
        cdef cnp.ndarray columns = np.require(X.indices, requirements=["C", "A"])
        self.arrays = values, starts, columns
        matrix.rows, matrix.cols = X.shape
        matrix.sparse = True
        matrix.source = source_of(values)
        matrix.starts = indices_of(starts, "The sparse matrix's indptr")
        matrix.columns = indices_of(columns, "The sparse matrix's indices")
        matrix.stored = min(len(values), len(columns))
        if len(starts) - 1 != matrix.rows:
            raise_fault(BAD_SPARSE_INDEX, 0)
        for row in range(matrix.rows):
            if not 0 <= read(matrix.starts, row) <= read(matrix.starts, row + 1) <= matrix.stored:
                raise_fault(BAD_SPARSE_INDEX, 0)
            matrix.longest_row = max(
                matrix.longest_row, read(matrix.starts, row + 1) - read(matrix.starts, row)
            )

    @property
    def shape(self):
        return self.matrix.rows, self.matrix.cols

    def check(self, cnp.dtype dtype not None):
        """Raise now what reading every row as `dtype` would raise later."""
        cdef:
            const Matrix* matrix = &self.matrix
            const fm_kernels* kernels = current_backend(dtype.itemsize == 8, False).kernels
            Py_ssize_t first, count, step = max(1, (1 << 24) // (matrix.longest_row + 8))
            Compressed row
            int64_t starts[2]
            Fault fault
        if matrix.by_column != NULL:
            raise TypeError(ROWS_NEEDED)
        if not matrix.sparse and matrix.source.type > FM_FLOAT16:
            return
        row.starts = starts
        row.values = <char*>PyMem_Malloc(12 * matrix.longest_row + 1)
        if row.values == NULL:
            raise MemoryError()
        row.indices = <int32_t*>(row.values + 8 * matrix.longest_row)
        try:
            first = 0
            while first < matrix.rows:
                count = min(step, matrix.rows - first)
                with nogil:
                    fault = scan(kernels, matrix, first, count, &row)
                raise_fault(fault, kernels.itemsize)
                PyErr_CheckSignals()
                first += count
        finally:
            PyMem_Free(row.values)


cdef Fault scan(
    const fm_kernels* kernels, const Matrix* matrix, Py_ssize_t first, Py_ssize_t count,
    Compressed* scratch,
) noexcept nogil:
    cdef Py_ssize_t row
    cdef Fault fault = NO_FAULT
    for row in range(first, first + count):
        if matrix.sparse:
            fault = compress(kernels, matrix, &row, 1, scratch)
        elif not kernels.gather(matrix.source, &row, fm_block(scratch.values, 1, matrix.cols, 0)):
            fault = NON_FINITE_INPUT
        if fault:
            break
    return fault


cdef bint read_rows(
    const fm_kernels* kernels, const Matrix* matrix, const Py_ssize_t* rows, Py_ssize_t left,
    const char* base, fm_block out, void* scratch,
) noexcept nogil:
    """Fill `out` from dense rows, less `base`, from column `left` on. Say whether all are finite.

    A matrix held by columns gives the rows from rows[0] on, and needs FM_PACK_BYTES of scratch.
    """
    cdef fm_source source = matrix.source
    if base != NULL:
        source.base = base + left * kernels.itemsize
    if matrix.by_column != NULL:
        return kernels.gather_columns(matrix.by_column + left, rows[0], source.base, out, scratch)
    source.data += left * source.itemsize
    return kernels.gather(source, rows, out)


cdef inline void prefetch_row(
    const fm_kernels* kernels, const Matrix* matrix, Py_ssize_t row
) noexcept nogil:
    cdef int64_t first = read(matrix.starts, row), stop = read(matrix.starts, row + 1)
    cdef Py_ssize_t size = matrix.source.itemsize, index_size = 8 if matrix.columns.wide else 4
    if 0 <= first <= stop <= matrix.stored:
        kernels.prefetch(matrix.source.data + first * size, (stop - first) * size)
        kernels.prefetch(
            <const char*>matrix.columns.data + first * index_size, (stop - first) * index_size
        )


cdef Fault compress(
    const fm_kernels* kernels, const Matrix* matrix, const Py_ssize_t* rows, Py_ssize_t count,
    Compressed* out,
) noexcept nogil:
    """Copy the given CSR rows to `out`, which has room for `count` longest rows."""
    cdef Py_ssize_t i, at, first, stop, column, filled = 0
    out.starts[0] = 0
    for i in range(count):
        if i + ROWS_AHEAD < count:
            prefetch_row(kernels, matrix, rows[i + ROWS_AHEAD])
        first, stop = read(matrix.starts, rows[i]), read(matrix.starts, rows[i] + 1)
        if not 0 <= first <= stop <= matrix.stored or stop - first > matrix.longest_row:
            return BAD_SPARSE_INDEX
        if not kernels.gather(
            matrix.source, &first,
            fm_block(out.values + filled * kernels.itemsize, 1, stop - first, 0),
        ):
            return NON_FINITE_INPUT
        for at in range(first, stop):
            column = read(matrix.columns, at)
            if not 0 <= column < matrix.cols:
                return BAD_SPARSE_INDEX
            out.indices[filled] = <int32_t>column
            filled += 1
        out.starts[i + 1] = filled
    return NO_FAULT


cdef void transpose(
    const fm_kernels* kernels, const Compressed* by_row, Py_ssize_t rows, Py_ssize_t cols,
    int64_t* places, Compressed* by_column,
) noexcept nogil:
    """A counting sort by column. `by_column.starts` is (cols + 2,); `places` is scratch."""
    cdef Py_ssize_t row, column, at
    cdef int64_t* cursors = by_column.starts + 1
    memset(by_column.starts, 0, (cols + 2) * sizeof(int64_t))
    for at in range(by_row.starts[rows]):
        cursors[by_row.indices[at] + 1] += 1
    for column in range(cols):
        cursors[column + 1] += cursors[column]
    for row in range(rows):
        for at in range(by_row.starts[row], by_row.starts[row + 1]):
            places[at] = cursors[by_row.indices[at]]
            cursors[by_row.indices[at]] += 1
            by_column.indices[places[at]] = <int32_t>row
    kernels.scatter(by_row.values, places, by_row.starts[rows], by_column.values)


cdef int raise_fault(Fault fault, Py_ssize_t itemsize) except -1:
    if fault == NON_FINITE_INPUT:
        raise ValueError(
            f"X contains NaN, infinity or a value too large for float{8 * itemsize}. "
            "Impute missing values and scale the features first."
        )
    if fault == BAD_SPARSE_INDEX:
        raise ValueError("The sparse matrix is malformed: its indices or indptr are out of range.")
    if fault == BAD_ROW_NUMBER:
        raise ValueError("order holds a row number that X does not have.")
    if fault == BAD_TARGET:
        raise ValueError("y holds a class code out of range, or a value that is not finite.")
    if fault == NON_FINITE_OUTPUT:
        raise ValueError(
            f"The network's outputs overflow float{8 * itemsize} or are NaN for some rows of X. "
            "Look for huge values in X, such as those that stand in for infinity, and for weights "
            "that are huge or not finite."
        )
    return 0
