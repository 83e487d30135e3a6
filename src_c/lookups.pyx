"""Loops over labels and nested lists, which cost NumPy more than a small network's whole pass.

Each gives None for anything unusual, and leaves it to general code.
"""

cimport numpy as cnp
from cpython.list cimport PyList_GetItem
from cpython.mem cimport PyMem_Calloc, PyMem_Free
from cpython.ref cimport PyObject
from libc.stdint cimport int32_t, uint64_t
from libc.string cimport memcmp, memcpy


cdef extern from "Python.h":
    bint PyFloat_CheckExact(PyObject*)
    bint PyLong_CheckExact(PyObject*)
    bint PyBool_Check(PyObject*)
    double PyFloat_AsDouble(PyObject*) except? -1

cnp.import_array()


def matrix_of(list rows not None):
    """Return lists of equally many Python numbers as a float64 matrix, or raise OverflowError."""
    if not rows or type(rows[0]) is not list:
        return None
    cdef cnp.npy_intp* shape = [len(rows), len(rows[0])]
    cdef Py_ssize_t i, j
    for row in rows:  # before allocating, as one long row may stand above many short ones
        if type(row) is not list or len(<list>row) != shape[1]:
            return None
    matrix = cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0)
    cdef double* cells = <double*>cnp.PyArray_DATA(matrix)
    cdef PyObject* cell  # borrowed, as counting references would take most of the time
    for i in range(shape[0]):
        row = rows[i]
        for j in range(shape[1]):
            cell = PyList_GetItem(row, j)
            if not (PyFloat_CheckExact(cell) or PyLong_CheckExact(cell) or PyBool_Check(cell)):
                return None
            cells[i * shape[1] + j] = PyFloat_AsDouble(cell)
    return matrix


cdef inline uint64_t hash_of(const char* label, Py_ssize_t size) noexcept:
    cdef uint64_t word, mixed = 0
    cdef Py_ssize_t at = 0
    while at < size:
        word = 0
        if at + 8 <= size:
            memcpy(&word, label + at, 8)
        else:
            memcpy(&word, label + at, size - at)
        mixed = (mixed ^ mixed >> 29 ^ word ^ word >> 32) * <uint64_t>0x9E3779B97F4A7C15
        at += 8
    return mixed >> 32


def positions_in(cnp.ndarray classes not None, cnp.ndarray labels not None):
    """Return, as int32, where each label's bytes are among the classes, if all are there."""
    cdef:
        Py_ssize_t i, size = cnp.PyArray_ITEMSIZE(classes), count = cnp.PyArray_SIZE(classes)
        cnp.npy_intp n_labels = cnp.PyArray_SIZE(labels)
        uint64_t slot, slots = 4
        const char* label
    if not (
        cnp.PyArray_NDIM(classes) == 1 == cnp.PyArray_NDIM(labels) and count < 1 << 29
        and cnp.PyArray_EquivArrTypes(classes, labels)
    ):
        return None
    while slots < 2 * <uint64_t>count:
        slots *= 2
    positions = cnp.PyArray_EMPTY(1, &n_labels, cnp.NPY_INT32, 0)
    cdef int32_t* out = <int32_t*>cnp.PyArray_DATA(positions)
    cdef int32_t* table = <int32_t*>PyMem_Calloc(slots, sizeof(int32_t))  # position + 1, or 0
    if table == NULL:
        raise MemoryError()
    try:
        for i in range(count):
            slot = hash_of(<char*>cnp.PyArray_GETPTR1(classes, i), size) & (slots - 1)
            while table[slot]:
                slot = (slot + 1) & (slots - 1)
            table[slot] = <int32_t>(i + 1)
        for i in range(n_labels):
            label = <char*>cnp.PyArray_GETPTR1(labels, i)
            slot = hash_of(label, size) & (slots - 1)
            while table[slot] and not is_at(classes, table[slot] - 1, label, size):
                slot = (slot + 1) & (slots - 1)
            if not table[slot]:
                return None
            out[i] = table[slot] - 1
    finally:
        PyMem_Free(table)
    return positions


cdef inline bint is_at(
    cnp.ndarray classes, Py_ssize_t position, const char* label, Py_ssize_t size
) noexcept:
    cdef const void* known = cnp.PyArray_GETPTR1(classes, position)
    return (memcmp(known, label, 8) if size == 8 else memcmp(known, label, size)) == 0


def are_identical(tuple first not None, tuple second not None):
    """Whether the two hold the very same objects."""
    cdef Py_ssize_t i
    for i in range(min(len(first), len(second))):
        if first[i] is not second[i]:
            return False
    return len(first) == len(second)
