"""L-BFGS's passes over vectors as long as the weights, which stay in their own arrays.

Memory traffic sets the time, so each pass does all that it can with a span while that is in cache.
"""

cimport numpy as cnp
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from libc.stdint cimport uint64_t
from libc.string cimport memcpy, memset

from fastmlp._engine.fastmlp_threads cimport (
    ceil_div, enter, leave, run, threads_for_call, threads_for_phase,
)
from fastmlp._engine.kernels cimport current_backend, fm_block

cnp.import_array()

cdef Py_ssize_t SPAN_SIZE = 2048
cdef double NS_PER_VALUE = 0.12


cdef class Vectors:
    """The weight arrays, seen as one vector and cut into spans."""

    def __cinit__(self, arrays, n_threads):
        cdef Py_ssize_t first, size
        cdef Span* span
        self.arrays = tuple(arrays)
        self.dtype = self.arrays[0].dtype
        self.kernels = current_backend(self.dtype.type_num == cnp.NPY_FLOAT64, False).kernels
        for array in self.arrays:
            if not (
                cnp.PyArray_Check(array) and cnp.PyArray_ISCARRAY(array)
                and cnp.PyArray_TYPE(array) == self.dtype.type_num
                and self.dtype.type_num in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64)
            ):
                raise ValueError("L-BFGS needs writable, contiguous weights of one float dtype.")
            self.n_spans += ceil_div(cnp.PyArray_SIZE(array), SPAN_SIZE)
        span = self.spans = <Span*>PyMem_Calloc(self.n_spans, sizeof(Span))
        if self.spans == NULL:
            raise MemoryError()
        for array in self.arrays:
            size = cnp.PyArray_SIZE(array)
            for first in range(0, size, SPAN_SIZE):
                span.weights = cnp.PyArray_BYTES(array) + first * self.kernels.itemsize
                span.start, span.size = self.size + first, min(SPAN_SIZE, size - first)
                span += 1
            self.size += size
        self.threads = threads_for_call(n_threads, 4 * MAX_PAIRS * NS_PER_VALUE * self.size)

    def __dealloc__(self):
        PyMem_Free(self.spans)

    cdef bint fits(self, object vector) noexcept:
        """Whether the passes can read `vector` as an operand."""
        return (
            cnp.PyArray_Check(vector) and cnp.PyArray_TYPE(vector) == self.dtype.type_num
            and cnp.PyArray_ISCARRAY_RO(vector) and cnp.PyArray_SIZE(vector) == self.size
        )

    cdef cnp.ndarray empty(self):
        cdef cnp.npy_intp size = self.size
        return cnp.PyArray_EMPTY(1, &size, self.dtype.type_num, 0)

    cdef Sums apply(self, Operation operation) noexcept:
        """Make one pass. Of the sums, only those that the operation gives have a meaning."""
        cdef Sums total
        cdef Py_ssize_t i
        cdef uint64_t saved_mode
        cdef int pairs = self.operands.pairs if operation in (AIM, PROJECT, REMEMBER) else 0
        cdef int threads = threads_for_phase(
            self.threads, (2 + 2 * pairs) * NS_PER_VALUE * self.size
        )
        self.operation = operation
        self.operands.terms[2 * self.operands.pairs] = self.operands.gradient
        memset(&total, 0, sizeof(total))
        with nogil:
            saved_mode = enter()
            run(span_task, <void*>self, self.n_spans, threads)
            for i in range(self.n_spans):
                add_sums(&total, &self.spans[i].sums, pairs)
            leave(saved_mode)
        return total


cdef void add_sums(Sums* total, const Sums* sums, int pairs) noexcept nogil:
    cdef int i
    total.slope += sums.slope
    total.square += sums.square
    total.largest = max(total.largest, sums.largest)
    total.change_square += sums.change_square
    for i in range(pairs):
        total.by_gradient[i].step += sums.by_gradient[i].step
        total.by_gradient[i].change += sums.by_gradient[i].change


cdef void span_task(void* vectors, Py_ssize_t index, int _thread) noexcept nogil:
    cdef:
        const fm_kernels* kernels = (<Vectors>vectors).kernels
        const Operands* v = &(<Vectors>vectors).operands
        Operation operation = (<Vectors>vectors).operation
        Span* span = &(<Vectors>vectors).spans[index]
        Py_ssize_t offset = span.start * kernels.itemsize, n_bytes = span.size * kernels.itemsize
        const void** terms = <const void**>v.terms
        char* change
    if operation == AIM:
        kernels.combine_vectors(
            terms, v.factors, 2 * v.pairs + 1, span.start, span.size, v.direction + offset
        )
        memcpy(v.origin + offset, span.weights, n_bytes)
        span.sums.slope = dot(kernels, span, v.direction, v.gradient)
    elif operation == MOVE:
        add(kernels, span, 1, v.origin, v.length, v.direction, span.weights)
    elif operation == RETURN:
        memcpy(span.weights, v.origin + offset, n_bytes)
    elif operation == MEASURE:
        span.sums.slope = dot(kernels, span, v.direction, v.gradient)
        span.sums.square = dot(kernels, span, v.gradient, v.gradient)
        span.sums.largest = kernels.peak(fm_block(v.gradient + offset, 1, span.size, 0))
    else:
        if operation == REMEMBER:
            if v.length != 1:
                add(kernels, span, v.length, v.direction, 0, v.direction, v.direction + offset)
            change = v.terms[2 * v.pairs - 1]
            add(kernels, span, 1, v.gradient, -1, v.earlier_gradient, change + offset)
            span.sums.change_square = dot(kernels, span, change, change)
        kernels.project_vectors(
            terms, v.gradient, 2 * v.pairs, span.start, span.size, <double*>span.sums.by_gradient
        )


cdef inline double dot(
    const fm_kernels* kernels, const Span* span, const void* x, const void* y
) noexcept nogil:
    cdef double product
    kernels.project_vectors(&x, y, 1, span.start, span.size, &product)
    return product


cdef inline void add(
    const fm_kernels* kernels, const Span* span, double a, const void* x, double b, const void* y,
    void* result,
) noexcept nogil:
    """Write the span's part of a * x + b * y."""
    cdef const void** terms = [x, y]
    cdef double* factors = [a, b]
    kernels.combine_vectors(terms, factors, 2, span.start, span.size, result)
