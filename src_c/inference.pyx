"""Prediction: each task takes a chunk of rows through the layers and writes its results."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.ref cimport Py_INCREF
from libc.math cimport isinf
from libc.stdint cimport int64_t, uint32_t, uint64_t
from libc.string cimport memcpy, memset

from fastmlp._engine.base cimport find_base
from fastmlp._engine.fastmlp_threads cimport (
    NS_BETWEEN_SIGNAL_CHECKS, ceil_div, enter, leave, nanoseconds, run,
)
from fastmlp._engine.kernels cimport (
    FM_EXP, FM_IDENTITY, FM_PRELU, activation_code, fm_activate, fm_block, fm_kernels, fm_tuning,
)
from fastmlp._engine.layers cimport Layers, Net, assign_engines, taller_if_rounding, width_at
from fastmlp._engine.passes cimport Pass, Task, add_base, all_units, block_of, forward, load_rows
from fastmlp._engine.rows cimport NON_FINITE_OUTPUT, Matrix, Rows, raise_fault, row_numbers
from fastmlp._engine.team cimport Team, form_team, most_threads, record_step, remember
from fastmlp._engine.workspace cimport (
    MAX_CHUNK_BYTES, Batch, Level, Needs, Scratch, Workspace, rows_that_fit,
)

import numpy as np

from fastmlp._engine.blas import serial_blas
from fastmlp._engine.rows import ROWS_NEEDED


cdef extern from "numpy/arrayobject.h":
    object PyArray_Empty(int ndim, cnp.npy_intp* shape, cnp.dtype dtype, int fortran)

cnp.import_array()

cdef double MIN_NS_TO_RELEASE_GIL = 3000  # no waiting thread could wake and use it sooner

cdef struct Job:
    Pass p
    Py_ssize_t level
    bint mirror  # whether a single logit z stands for two classes' logits, -z and z
    bint softmax, argmax
    fm_activate function  # of the results, unless one of those two is
    const char* labels  # to write instead of class codes, each out_stride bytes, or NULL

    Batch* batches
    Scratch* scratch
    Py_ssize_t rows, chunk_rows, first_chunk
    char* out
    Py_ssize_t out_stride  # bytes


cdef bint write_results(
    const Job* job, fm_block block, Py_ssize_t* codes, char* out
) noexcept nogil:
    """Turn the block into results and write them, unless they would rest on an overflow."""
    cdef const fm_kernels* kernels = job.p.net.backend.kernels
    cdef Py_ssize_t i
    if isinf(kernels.peak(block)):
        return False
    if job.mirror:
        kernels.mirror(block)
        block.cols = 2
    if job.argmax:
        kernels.argmax(block, <Py_ssize_t*>out if job.labels == NULL else codes)
        for i in range(0 if job.labels == NULL else block.rows):
            memcpy(out + i * job.out_stride, job.labels + codes[i] * job.out_stride, job.out_stride)
        return True
    if job.softmax:
        kernels.softmax(block)
    elif job.function.kind != FM_IDENTITY:
        kernels.activate(block, &job.function)
        if isinf(kernels.peak(block)):
            return False
    kernels.unpad(block, out)
    return True


cdef void predict_chunk(void* context, Py_ssize_t index, int thread) noexcept nogil:
    cdef:
        const Job* job = <Job*>context
        Py_ssize_t layer, position = (job.first_chunk + index) * job.chunk_rows
        Task task = Task(
            &job.batches[thread], &job.scratch[thread], position, 0,
            min(job.chunk_rows, job.rows - position),
        )
        Level* last = &task.batch.levels[job.level]
    if not load_rows(&job.p, task, all_units(task.batch.levels)):
        return
    for layer in range(job.level):
        forward(&job.p, task, layer, all_units(&task.batch.levels[layer + 1]))
    if not write_results(
        job, block_of(job.p.net, last, last.values, task, all_units(last)), task.scratch.rows,
        job.out + position * job.out_stride,
    ):
        task.scratch.fault = NON_FINITE_OUTPUT


cdef void run_round(Job* job, Team* team, Py_ssize_t chunks, int threads) noexcept nogil:
    cdef uint64_t saved_mode = enter()
    cdef int64_t started = nanoseconds() if team.rung_count > 1 else 0
    cdef int events = run(predict_chunk, job, chunks, threads)
    if team.rung_count > 1:
        rows = min(chunks * job.chunk_rows, job.rows - job.first_chunk * job.chunk_rows)
        record_step(team, nanoseconds() - started, rows, events)
    leave(saved_mode)
    job.first_chunk += chunks


cdef int run_chunks(
    Job* job, Team* team, Workspace workspace, double chunk_ns, bint uses_blas
) except -1:
    """Run all chunks, in rounds that are short enough to let Ctrl-C through."""
    cdef Py_ssize_t count, chunks = ceil_div(job.rows, job.chunk_rows)
    cdef int threads
    while job.first_chunk < chunks:
        if job.first_chunk:
            PyErr_CheckSignals()
        threads = min(team.rungs[team.rung].threads, workspace.needs.threads)
        count = threads * <Py_ssize_t>min(1e4, 1 + NS_BETWEEN_SIGNAL_CHECKS / chunk_ns)
        count = min(count, chunks - job.first_chunk)
        if count * chunk_ns < MIN_NS_TO_RELEASE_GIL and not uses_blas:  # BLAS may have a queue
            run_round(job, team, count, threads)
        else:
            with nogil:
                run_round(job, team, count, threads)
        raise_fault(workspace.fault(), job.p.net.itemsize)
    remember(team)
    return 0


cdef int fill_results(Job* job, Layers layers, object n_threads) except -1:
    cdef:
        const Net* net = &layers.net
        const Matrix* matrix = job.p.matrix
        const fm_tuning* tuning = net.backend.kernels.tuning
        Workspace workspace = Workspace.__new__(Workspace)
        double ns = layers.forward_ns(matrix, job.rows)
        Py_ssize_t chunks, threads
        Needs needs
        Team team
    form_team(&team, n_threads, ns, ns)
    # A chunk's values should stay in L2, unless the weights that each chunk reads are larger.
    cdef Py_ssize_t chunk_bytes = max(tuning.l2_bytes, net.parameters * net.itemsize)
    job.chunk_rows = min(
        job.rows, taller_if_rounding(net, 2 * tuning.task_rows),
        rows_that_fit(net, matrix, MAX_CHUNK_BYTES),
        max(tuning.task_rows // 2, rows_that_fit(net, matrix, chunk_bytes)),
    )
    cdef bint uses_blas = assign_engines(&layers.net, job.chunk_rows)
    base = find_base(net, matrix, job.chunk_rows)
    if base is not None:
        job.p.base = cnp.PyArray_BYTES(base)
    if not uses_blas:  # its bits depend on the cut, so only our kernels may follow the threads
        threads = team.rungs[team.rung].threads
        chunks = threads * ceil_div(job.rows, threads * job.chunk_rows)
        job.chunk_rows = min(job.chunk_rows, max(8, ceil_div(job.rows, chunks)))
    memset(&needs, 0, sizeof(needs))
    needs.threads = <int>min(most_threads(&team), ceil_div(job.rows, job.chunk_rows))
    needs.batches, needs.rows, needs.later_rows = needs.threads, job.chunk_rows, job.chunk_rows
    workspace.allocate(net, matrix, needs)
    job.batches, job.scratch = workspace.batches, workspace.scratch
    if base is not None:
        saved_mode, job.p.base_bias = enter(), job.scratch.row
        add_base(
            &job.p, job.scratch, all_units(job.batches.levels), all_units(job.batches.levels + 1),
            job.scratch.row,
        )
        leave(saved_mode)
    ns *= <double>job.chunk_rows / job.rows
    if not uses_blas:
        return run_chunks(job, &team, workspace, ns, False)
    with serial_blas:
        run_chunks(job, &team, workspace, ns, True)
    return 0


cdef object predict(Job* job, Layers layers, X, order, n_threads, cnp.dtype result_type):
    cdef Rows rows = X if type(X) is Rows else Rows.__new__(Rows, X)
    cdef cnp.npy_intp shape[2]
    layers.check_input(&rows.matrix)
    if order is not None and rows.matrix.by_column != NULL:
        raise TypeError(ROWS_NEEDED)
    job.p.net, job.p.matrix, job.rows = &layers.net, &rows.matrix, rows.matrix.rows
    job.p.order = row_numbers(order, &job.rows)
    shape[0], shape[1] = job.rows, width_at(&layers.net, job.level) + job.mirror
    Py_INCREF(result_type)  # the next call takes this reference
    out = PyArray_Empty(1 if job.argmax else 2, shape, result_type, 0)
    job.out, job.out_stride = cnp.PyArray_BYTES(out), cnp.PyArray_STRIDE(out, 0)
    if job.rows:
        fill_results(job, layers, n_threads)
    return out


cdef void start_job(Job* job, Layers layers, bint two_classes) noexcept:
    memset(job, 0, sizeof(Job))
    job.level = layers.net.depth
    job.mirror = two_classes and width_at(&layers.net, job.level) == 1


cdef int set_function(Job* job, object function) except -1:
    job.softmax = function == "softmax"
    if not job.softmax:
        job.function.kind = FM_EXP if function == "exp" else activation_code(function)
    if job.function.kind == FM_PRELU:
        raise ValueError("The output layer has no slopes, so its function cannot be 'prelu'.")
    return 0


def values(Layers layers not None, X, n_threads, *, Py_ssize_t level=-1, order=None,
           double dropout=0, uint32_t seed=0):
    """Return a hidden level's activations, or by default the logits, for the rows in `order`."""
    cdef Job job
    start_job(&job, layers, False)
    if level != -1:
        if not 1 <= level <= job.level:
            raise ValueError(f"level must be from 1 to {job.level}, not {level}.")
        job.level = level
    job.p.dropout, job.p.dropout_key = dropout, seed
    return predict(&job, layers, X, order, n_threads, layers.dtype)


def outputs(Layers layers not None, X, n_threads, function, *, order=None):
    """Return the logits through "softmax", "exp" or an activation."""
    cdef Job job
    start_job(&job, layers, False)
    set_function(&job, function)
    return predict(&job, layers, X, order, n_threads, layers.dtype)


def probabilities(Layers layers not None, X, n_threads, function):
    """Return `outputs`, but with a column for each of the two classes of a single logit."""
    cdef Job job
    start_job(&job, layers, True)
    set_function(&job, function)
    return predict(&job, layers, X, None, n_threads, layers.dtype)


def labels(Layers layers not None, X, n_threads, classes=None, *, order=None):
    """Return the most probable of the classes, or without them its position."""
    cdef Job job
    start_job(&job, layers, True)
    job.argmax = True
    if (  # these labels can be copied as bytes
        cnp.PyArray_Check(classes) and cnp.PyArray_IS_C_CONTIGUOUS(classes)
        and (cnp.PyArray_ISNUMBER(classes) or cnp.PyArray_ISSTRING(classes))
        and cnp.PyArray_SIZE(classes) == width_at(&layers.net, job.level) + job.mirror
    ):
        job.labels = cnp.PyArray_BYTES(classes)
        return predict(&job, layers, X, order, n_threads, (<cnp.ndarray>classes).descr)
    codes = predict(&job, layers, X, order, n_threads, cnp.PyArray_DescrFromType(cnp.NPY_INTP))
    return codes if classes is None else np.take(classes, codes, mode="clip")
