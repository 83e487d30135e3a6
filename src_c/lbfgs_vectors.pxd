cimport numpy as cnp

from fastmlp._engine.kernels cimport fm_kernels

cdef enum:
    MAX_PAIRS = 10

# A pair is a step that was taken, and the change that it made to the gradient.
cdef struct PairValues:
    double step, change

cdef struct Sums:
    double slope  # gradient . direction
    double square  # gradient . gradient
    double largest  # the gradient's largest magnitude
    double change_square  # the newest change . itself
    PairValues by_gradient[MAX_PAIRS]  # each pair . the gradient

# A run of one weight array. It is a task, so shapes alone fix the order of sums.
cdef struct Span:
    char* weights
    Py_ssize_t start, size  # in the flat vectors
    Sums sums

cdef enum Operation:
    # direction = factors . terms; origin = weights. Gives slope.
    AIM
    MOVE  # weights = origin + length * direction
    RETURN  # weights = origin
    MEASURE  # gives slope, square and largest
    PROJECT  # gives by_gradient
    # direction *= length; the newest change = gradient - earlier_gradient.
    # Gives change_square and by_gradient.
    REMEMBER

# Every vector is flat, and of the weights' dtype.
cdef struct Operands:
    char* origin
    char* direction
    char* gradient
    char* earlier_gradient
    char* terms[2 * MAX_PAIRS + 1]  # each pair's step and change, oldest first; then the gradient
    double factors[2 * MAX_PAIRS + 1]  # one for each term
    int pairs
    double length


cdef class Vectors:
    cdef Operands operands
    cdef Operation operation
    cdef Span* spans
    cdef Py_ssize_t n_spans, size
    cdef cnp.dtype dtype
    cdef const fm_kernels* kernels
    cdef int threads
    cdef tuple arrays  # keeps the memory alive

    cdef bint fits(self, object vector) noexcept
    cdef cnp.ndarray empty(self)
    cdef Sums apply(self, Operation operation) noexcept
