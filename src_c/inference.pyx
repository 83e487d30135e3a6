"""Prediction: each task takes a block of rows through the layers and writes its results."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF
from libc.stdint cimport uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastmlp._engine.fastmlp_threads cimport (
    NS_BETWEEN_SIGNAL_CHECKS, ceil_div, enter, leave, run, threads_for_call,
)
from fastmlp._engine.kernels cimport (
    FM_BINARY_CROSS_ENTROPY, FM_EXP, FM_LOGISTIC, FM_POISSON, FM_SOFTMAX_CROSS_ENTROPY,
    fm_activate, fm_block, fm_kernels, fm_loss_kind, loss_code,
)
from fastmlp._engine.layers cimport Layers, width_at
from fastmlp._engine.passes cimport Pass, Share, all_units, block_of, forward, load_rows
from fastmlp._engine.rows cimport Rows, raise_fault, row_numbers
from fastmlp._engine.workspace cimport Batch, Level, Needs, Scratch, Workspace, rows_that_fit

import numpy as np

from fastmlp._engine.blas import serial_blas


cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int ndim, cnp.npy_intp* shape, cnp.dtype dtype, int fortran)

cnp.import_array()

cdef enum Result:
    AS_LEVEL  # a level's values: hidden activations, or the logits
    AS_OUTPUTS  # the logits through the loss's output function
    AS_CLASS_PROBABILITIES  # the same, but a single logit gives two columns
    AS_CLASS_CODES  # the most probable of those columns

# Python's enums would add a tenth to a single row's time.
LEVEL, OUTPUTS, CLASS_PROBABILITIES, CLASS_CODES = range(4)

cdef enum:
    BLOCK_BYTES = 256 * 1024  # a block's values should stay in L2
    MIN_BLOCK_ROWS = 64  # but each block reads all the weights
    MAX_BLOCK_ROWS = 256

cdef struct Job:
    Pass p
    Batch* batches
    Scratch* scratch
    Result result
    Py_ssize_t level, rows, block_rows, first_block
    char* out
    Py_ssize_t out_stride  # bytes
    const char* labels  # to write instead of class codes, each out_stride bytes, or NULL


cdef void write_results(
    const Job* job, fm_block block, Py_ssize_t* codes, char* out
) noexcept nogil:
    cdef const fm_kernels* kernels = job.p.net.backend.kernels
    cdef fm_loss_kind loss = job.p.loss.kind
    cdef fm_activate how
    cdef Py_ssize_t i
    if job.result >= AS_CLASS_PROBABILITIES and block.cols == 1:
        kernels.mirror(block)
        block.cols = 2
    if job.result == AS_CLASS_CODES:
        kernels.argmax(block, <Py_ssize_t*>out if job.labels == NULL else codes)
        for i in range(0 if job.labels == NULL else block.rows):
            memcpy(out + i * job.out_stride, job.labels + codes[i] * job.out_stride, job.out_stride)
        return
    if job.result != AS_LEVEL:
        if loss == FM_SOFTMAX_CROSS_ENTROPY:
            kernels.softmax(block)
        elif loss == FM_BINARY_CROSS_ENTROPY or loss == FM_POISSON:
            memset(&how, 0, sizeof(how))
            how.kind = FM_EXP if loss == FM_POISSON else FM_LOGISTIC
            kernels.activate(block, &how)
    kernels.unpad(block, out)


cdef void predict_block(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef:
        const Job* job = <Job*>context
        Py_ssize_t layer, position = (job.first_block + index) * job.block_rows
        Share share = Share(
            &job.batches[thread], &job.scratch[thread], position, 0,
            min(job.block_rows, job.rows - position),
        )
        Level* last = &share.batch.levels[job.level]
    if not load_rows(&job.p, share, all_units(share.batch.levels)):
        return
    for layer in range(job.level):
        forward(&job.p, share, layer, all_units(&share.batch.levels[layer + 1]))
    write_results(
        job, block_of(job.p.net, last, last.values, share, all_units(last)), share.scratch.rows,
        job.out + position * job.out_stride,
    )


cdef int run_blocks(Job* job, Workspace workspace, Py_ssize_t blocks_per_slice) except -1:
    cdef Py_ssize_t count, blocks = ceil_div(job.rows, job.block_rows)
    cdef uint64_t saved_mode
    while job.first_block < blocks:
        if job.first_block:
            PyErr_CheckSignals()
        count = min(blocks_per_slice, blocks - job.first_block)
        with nogil:
            saved_mode = enter()
            run(predict_block, job, count, workspace.needs.threads)
            leave(saved_mode)
        raise_fault(workspace.fault(), job.p.net.itemsize)
        job.first_block += count
    return 0


cdef bint are_plain(object labels, Py_ssize_t count) noexcept:
    """Whether these are `count` labels that can be copied as bytes."""
    return (
        cnp.PyArray_Check(labels) and (cnp.PyArray_ISNUMBER(labels) or cnp.PyArray_ISSTRING(labels))
        and cnp.PyArray_IS_C_CONTIGUOUS(labels) and cnp.PyArray_SIZE(labels) == count
    )


def predict(
    X, coefs, intercepts, slopes, activation, dtype, loss, n_threads, int result,
    labels=None, Py_ssize_t level=-1, order=None, double dropout=0, uint32_t seed=0,
):
    """Compute `result` at `level` (-1: the output) for the rows of X, or those in `order`.

    With `labels`, class codes come back as labels[code].
    """
    cdef:
        Layers layers = Layers.__new__(Layers, coefs, intercepts, slopes, activation, dtype, False)
        Rows rows = X if type(X) is Rows else Rows.__new__(Rows, X)
        Workspace workspace = Workspace.__new__(Workspace)
        Job job
        Needs needs
        cnp.npy_intp shape[2]
        bint uses_blas
    layers.check_input(&rows.matrix)
    memset(&job, 0, sizeof(job))
    job.p.net, job.p.matrix, job.p.loss.kind = &layers.net, &rows.matrix, loss_code(loss)
    job.result, job.rows = <Result>result, rows.matrix.rows
    job.p.dropout, job.p.dropout_key = dropout, seed
    job.p.order = row_numbers(order, &job.rows)
    if not AS_LEVEL <= result <= AS_CLASS_CODES:
        raise ValueError(f"There is no result number {result}.")
    job.level = layers.net.depth if level == -1 else level
    if not 1 <= job.level <= layers.net.depth:
        raise ValueError(f"level must be from 1 to {layers.net.depth}, not {level}.")

    shape[0], shape[1] = job.rows, width_at(&layers.net, job.level)
    if result == AS_CLASS_CODES and are_plain(labels, max(2, shape[1])):
        job.labels = cnp.PyArray_BYTES(labels)
        label_type = (<cnp.ndarray>labels).descr
        Py_INCREF(label_type)  # the call takes this reference
        out = PyArray_Empty(1, shape, label_type, 0)
    elif result == AS_CLASS_CODES:
        out = cnp.PyArray_EMPTY(1, shape, cnp.NPY_INTP, 0)
    else:
        shape[1] += result == AS_CLASS_PROBABILITIES and shape[1] == 1
        out = cnp.PyArray_EMPTY(2, shape, layers.dtype.type_num, 0)
    if job.rows == 0:
        return out
    job.out, job.out_stride = cnp.PyArray_BYTES(out), cnp.PyArray_STRIDE(out, 0)

    memset(&needs, 0, sizeof(needs))
    needs.threads = threads_for_call(n_threads, layers.forward_ns(&rows.matrix, job.rows))
    job.block_rows = min(
        job.rows, <Py_ssize_t>MAX_BLOCK_ROWS, rows_that_fit(&layers.net, &rows.matrix, 1 << 25),
        max(<Py_ssize_t>MIN_BLOCK_ROWS, rows_that_fit(&layers.net, &rows.matrix, BLOCK_BYTES)),
    )
    uses_blas = layers.assign_blas(job.block_rows)
    if not uses_blas:  # whose bits depend on the split
        job.block_rows = min(job.block_rows, max(8, ceil_div(job.rows, needs.threads)))
    needs.threads = <int>min(needs.threads, ceil_div(job.rows, job.block_rows))
    needs.batches, needs.rows = needs.threads, job.block_rows
    workspace.allocate(&layers.net, &rows.matrix, needs)
    job.batches, job.scratch = workspace.batches, workspace.scratch

    cdef Py_ssize_t blocks_per_slice = needs.threads * <Py_ssize_t>min(
        1e4, 1 + NS_BETWEEN_SIGNAL_CHECKS / layers.forward_ns(&rows.matrix, job.block_rows)
    )
    if uses_blas:
        with serial_blas:
            run_blocks(&job, workspace, blocks_per_slice)
    else:
        run_blocks(&job, workspace, blocks_per_slice)
    return out if labels is None or job.labels != NULL else np.take(labels, out, mode="clip")
