"""NumPy's legacy shuffle, draw for draw, with the draws made in bulk.

NumPy swaps each position, from the last, with one at or before it. It finds that one by masking
32-bit words until one is small enough, and promises never to change this for `RandomState`.
Knowing many swaps ahead overlaps their cache misses, which on millions of rows is three times
faster.
"""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.stdint cimport int64_t, uint32_t

import numpy as np

cnp.import_array()

cdef enum:
    MIN_WORDS = 2000  # fewer do not repay the call that draws them
    MAX_WORDS = 1 << 14
    MAX_SWAPS = 1024


cdef Py_ssize_t swap_down(
    int64_t* order, Py_ssize_t last, const uint32_t* words, Py_ssize_t count
) noexcept nogil:
    """Spend count <= last words on the positions from `last` down. Return the next position."""
    cdef uint32_t[MAX_SWAPS] partners
    cdef uint32_t word, mask = 0xFFFFFFFF
    cdef Py_ssize_t i, run, position
    while count:
        while mask >> 1 >= last:
            mask >>= 1
        run, position = min(count, last - (mask >> 1), <Py_ssize_t>MAX_SWAPS), last  # of one mask
        for i in range(run):
            word = partners[last - position] = words[i] & mask
            position -= word <= position
        for i in range(last - position):
            order[last - i], order[partners[i]] = order[partners[i]], order[last - i]
        last, words, count = position, words + run, count - run
    return last


cdef int64_t* data_of(cnp.ndarray order, Py_ssize_t least_size) except NULL:
    if not (
        cnp.PyArray_NDIM(order) == 1 and cnp.PyArray_ISCARRAY(order)
        and cnp.PyArray_ISSIGNED(order) and cnp.PyArray_ITEMSIZE(order) == 8
        and cnp.PyArray_SIZE(order) >= least_size
    ):
        raise ValueError("order must stay a writable, contiguous 1-D array of 64-bit integers.")
    return <int64_t*>cnp.PyArray_DATA(order)


def shuffle(cnp.ndarray order not None, random):
    """Do what `random.shuffle(order)` does, for a contiguous array of 64-bit integers."""
    cdef Py_ssize_t count, last = cnp.PyArray_SIZE(order) - 1
    cdef cnp.ndarray words
    # Each position takes at least one word, so none is drawn too many.
    while type(random) is np.random.RandomState and MIN_WORDS <= last < 0xFFFFFFFF:
        count = min(last, <Py_ssize_t>MAX_WORDS)
        words = random.randint(1 << 32, size=count, dtype=np.uint32)
        last = swap_down(data_of(order, last + 1), last, <uint32_t*>cnp.PyArray_DATA(words), count)
        PyErr_CheckSignals()
    random.shuffle(order[: last + 1])
