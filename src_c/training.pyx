"""The mini-batch loop, and the other things that Python asks of a network and its data."""

cimport numpy as cnp
from libc.math cimport M_PI, NAN, cos, isfinite, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastmlp._engine.fastmlp_threads cimport NS_BETWEEN_SIGNAL_CHECKS, enter, leave, linger
from fastmlp._engine.gradients cimport Block, Blocks, Step, apply_step
from fastmlp._engine.kernels cimport (
    FM_ADAM, FM_EXTERNAL, FM_KEEP_GRADIENT, FM_MOMENTUM, FM_NESTEROV, FM_QUANTILE, FM_SGD,
    FM_SOFTMAX_CROSS_ENTROPY, fm_block, loss_code,
)
from fastmlp._engine.layers cimport Layers, width_at
from fastmlp._engine.passes cimport Pass
from fastmlp._engine.plan cimport Plan
from fastmlp._engine.rows cimport Rows, row_numbers, source_of
from fastmlp._engine.safety cimport is_safe
from fastmlp._engine.steps cimport DECLINED, UPDATED, Outcome, Stepper, Totals

import numpy as np

from fastmlp._engine.blas import serial_blas
from fastmlp._engine.rows import is_readable

cnp.import_array()

cdef dict RULES = {"sgd": FM_SGD, "momentum": FM_MOMENTUM, "nesterov": FM_NESTEROV, "adam": FM_ADAM}


cdef void* vector_data(object array, int type_number, Py_ssize_t size, str name) except NULL:
    if not (
        cnp.PyArray_Check(array) and cnp.PyArray_EquivTypenums(cnp.PyArray_TYPE(array), type_number)
        and cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_SIZE(array) == size
    ):
        raise ValueError(
            f"{name} must be a contiguous array of {size} "
            f"{cnp.PyArray_DescrFromType(type_number)} values."
        )
    return cnp.PyArray_DATA(array)


cdef class Updater:
    """An optimiser's settings and moments, bound for one call."""

    cdef Step step
    cdef tuple moments
    cdef double rate, weight_decay
    cdef int64_t steps

    def __cinit__(self, optimizer, Layers layers not None):
        cdef Step* step = &self.step
        self.moments = optimizer.moments_for(layers.net.parameters, layers.dtype)
        self.rate, self.weight_decay = optimizer.learning_rate, optimizer.weight_decay
        self.steps = optimizer.steps
        step.update.scale, step.update.rule = 1, RULES[optimizer.rule]
        if step.update.rule == FM_ADAM:
            step.update.momentum, step.update.beta_2 = optimizer.beta_1, optimizer.beta_2
            step.update.epsilon = optimizer.epsilon
            step.first, step.second = self.bind(0, layers), self.bind(1, layers)
        elif step.update.rule != FM_SGD:
            step.update.momentum, step.first = optimizer.momentum, self.bind(0, layers)

    cdef char* bind(self, int index, Layers layers) except NULL:
        moment = self.moments[index]
        cdef void* data = vector_data(
            moment, layers.dtype.type_num, layers.net.parameters, "An optimiser's moment"
        )
        if not cnp.PyArray_ISWRITEABLE(moment):
            raise ValueError("An optimiser's moments must be writable.")
        return <char*>data

    cdef Step next_step(self, double annealing) noexcept nogil:
        cdef Step step = self.step
        step.update.rate = self.rate * annealing
        step.update.shrink = 1 - step.update.rate * self.weight_decay
        if step.update.rule == FM_ADAM:
            step.update.rate *= sqrt(1 - pow(step.update.beta_2, self.steps + 1.0)) / (
                1 - pow(step.update.momentum, self.steps + 1.0)
            )
        return step


def apply_gradient(Layers layers not None, tuple kinds not None, optimizer, gradient, *,
                   bint only_if_safe=False):
    """Take one optimiser step along a flat gradient, and say whether it stayed finite.

    With `only_if_safe`, a step that might overflow changes nothing and returns None.
    """
    cdef:
        Updater updater = Updater(optimizer, layers)
        Blocks arrays = Blocks()
        Step step = updater.next_step(1)
        char* flat = <char*>vector_data(
            gradient, layers.dtype.type_num, layers.net.parameters, "The gradient"
        )
        Block array
        double penalty = 0
        uint64_t saved_mode
    arrays.cut(&layers.net, kinds, False, True)
    if only_if_safe and not is_safe(
        &layers.net, &step, layers.net.backend.kernels.norm(flat, layers.net.parameters)
    ):
        return None
    with nogil:
        saved_mode = enter()
        for array in arrays.blocks[:arrays.count]:
            penalty += apply_step(&layers.net, &array, &step, fm_block(
                flat + array.flat * layers.net.itemsize, array.rows, array.cols, array.cols
            ))
        leave(saved_mode)
    optimizer.steps = updater.steps + 1
    return bool(isfinite(penalty))


cdef class Session(Stepper):
    """A network bound to its data and buffers. Use it as a context manager, from one thread."""

    cdef object targets
    cdef double dropout, loss_scale
    cdef bint busy

    cdef int bind_targets(self, Layers layers, Rows rows, object targets) except -1:
        cdef Pass* p = &self.work.p
        cdef Py_ssize_t count = rows.matrix.rows, outputs = width_at(&layers.net, layers.net.depth)
        self.targets = targets
        if p.loss.kind == FM_SOFTMAX_CROSS_ENTROPY:
            p.labels = <int32_t*>vector_data(targets, cnp.NPY_INT32, count, "y")
        elif is_readable(targets) and targets.shape == (count, outputs):
            p.targets = source_of(targets)
        else:
            raise ValueError(
                f"Expected targets of shape {(count, outputs)} for this X and these coefs, not "
                f"{targets.shape}."
            )
        return 0

    def __enter__(self):
        if self.split is None:
            raise RuntimeError("There is no network to work on.")
        if self.split.uses_blas:
            serial_blas.__enter__()
        linger(1)
        return self

    def __exit__(self, *_error):
        linger(-1)
        if self.split is not None and self.split.uses_blas:
            serial_blas.__exit__()

    cdef Py_ssize_t begin(self, order, seed, bint with_backward) except -1:
        """Claim the buffers for a call on the rows in `order`, and count those rows."""
        cdef Py_ssize_t rows = self.rows.matrix.rows
        cdef uint32_t key = seed or 0
        if self.busy:
            raise RuntimeError("A Trainer serves one call at a time.")
        self.work.p.order = row_numbers(order, &rows)
        if rows == 0:
            raise ValueError("order must name at least one row.")
        self.work.p.dropout, self.work.p.dropout_key = 0 if seed is None else self.dropout, key
        self.work.with_backward, self.busy = with_backward, True
        self.start()
        return rows

    cdef void end(self) noexcept:
        self.stop()
        self.busy = self.only_if_safe = False

    cdef double mean_loss(self, Totals totals, double penalty) noexcept nogil:
        return 0 if totals.weight == 0 else self.loss_scale * totals.loss / totals.weight + penalty

    cdef tuple loss_and_gradient(self, seed):
        """Treat all rows as one batch. If the loss is not finite, the gradient is zero."""
        cdef cnp.npy_intp size = self.layers.net.parameters
        cdef Totals totals
        cdef double penalty
        if self.rows.matrix.rows > self.split.batch_rows:
            raise RuntimeError("This Trainer's batches are smaller than its data.")
        flat = cnp.PyArray_ZEROS(1, &size, self.layers.dtype.type_num, 0)
        cdef Py_ssize_t rows = self.begin(None, seed, True)
        memset(&self.work.step, 0, sizeof(Step))
        self.work.step.update.rule, self.work.step.update.scale = FM_KEEP_GRADIENT, 1
        self.work.step.first = cnp.PyArray_BYTES(flat)
        try:
            with nogil:
                self.step(0, rows, &totals, &penalty)
        finally:
            self.end()
        return self.mean_loss(totals, penalty), flat


def backpropagate(
    Layers layers not None, tuple kinds not None, Rows rows not None, output_gradient,
    double dropout, seed, n_threads,
):
    """Return the flat gradient and the gradient by X, given the gradient by the logits."""
    cdef Session session = Session.__new__(Session)
    cdef cnp.npy_intp* shape = [rows.matrix.rows, rows.matrix.cols]
    session.work.p.loss.kind = FM_EXTERNAL
    session.dropout = session.work.p.dropout = dropout
    session.bind_targets(layers, rows, output_gradient)
    session.prepare(layers, kinds, rows, rows.matrix.rows, rows.matrix.rows, n_threads)
    input_gradient = cnp.PyArray_EMPTY(2, shape, layers.dtype.type_num, 0)
    session.work.input_gradient = cnp.PyArray_BYTES(input_gradient)
    with session:
        return session.loss_and_gradient(seed)[1], input_gradient


cdef class Trainer(Session):
    """Trains and measures a network on one loss.

    `objective` has the loss's name and settings as attributes. `total_rows` estimates all the rows
    that will pass, to judge whether threads are worth waking.
    """

    cdef object weights, quantiles

    def __cinit__(
        self, Layers layers not None, tuple kinds not None, Rows rows not None, targets, weights,
        objective, Py_ssize_t batch_rows, double total_rows, n_threads, double loss_scale=1,
        bint nan_is_missing=False,
    ):
        cdef Pass* p = &self.work.p
        self.weights, self.loss_scale = weights, loss_scale
        self.alpha, self.l1_alpha = objective.alpha, objective.l1_alpha
        self.dropout = p.dropout = objective.dropout
        p.loss.kind, p.loss.smoothing = loss_code(objective.loss), objective.label_smoothing
        p.loss.huber_delta, p.nan_is_missing = objective.huber_delta, nan_is_missing
        if p.loss.kind == FM_QUANTILE:
            self.quantiles = np.empty(width_at(&layers.net, layers.net.depth), layers.dtype)
            self.quantiles[:] = objective.quantile
            p.loss.quantiles = cnp.PyArray_DATA(self.quantiles)
        self.bind_targets(layers, rows, targets)
        if weights is not None:
            p.weights = <double*>vector_data(
                weights, cnp.NPY_FLOAT64, rows.matrix.rows, "sample_weight"
            )
        self.prepare(layers, kinds, rows, batch_rows, total_rows, n_threads)

    @property
    def plan(self):
        """The phases of a step on the largest team, with their tasks."""
        return (<Plan>self.plans[-1]).describe()

    def epoch(self, optimizer, order=None, seed=None, int64_t annealed_before=0,
              int64_t annealed_steps=0):
        """Train on the rows in `order`, and return the mean loss, or NaN on divergence.

        Mini-batches without weight are skipped, and do not count in the mean.

        With `annealed_steps`, the rate follows half a cosine over that many steps, of which
        `annealed_before` came before this epoch. Dropout needs a `seed`.
        """
        return self.train(optimizer, order, seed, annealed_before, annealed_steps, False)

    def safe_step(self, optimizer, order=None, seed=None):
        """Like `epoch`, but only for a single step whose update provably cannot overflow.

        So a NaN means that nothing has changed, and so does None, which declines the step.
        """
        cdef Py_ssize_t rows = self.rows.matrix.rows if order is None else len(order)
        if rows > (self.split.batch_rows if self.split.shards > 1 else self.split.chunk_rows):
            return None
        return self.train(optimizer, order, seed, 0, 0, True)

    cdef object train(self, optimizer, order, seed, int64_t annealed_before, int64_t annealed_steps,
                      bint only_if_safe):
        cdef:
            Updater updater = Updater.__new__(Updater, optimizer, self.layers)
            Py_ssize_t count, weighted_rows = 0, position = 0, rows = self.begin(order, seed, True)
            uint32_t key = self.work.p.dropout_key
            int64_t step = 0
            double penalty, loss = 0, annealing = 1
            Totals totals
            Outcome outcome
        self.only_if_safe = only_if_safe
        try:
            with nogil:
                while position < rows and isfinite(loss):
                    self.allow_interrupt()
                    count = min(self.split.batch_rows, rows - position)
                    if annealed_steps:
                        annealing = 0.5 + 0.5 * cos(
                            M_PI * (annealed_before + step) / annealed_steps
                        )
                    self.work.step = updater.next_step(annealing)
                    self.work.p.dropout_key = key + <uint32_t>step * <uint32_t>0x2545F491
                    outcome = self.step(position, count, &totals, &penalty)
                    if outcome == DECLINED:
                        break
                    loss += count * self.mean_loss(totals, penalty)
                    weighted_rows += count if totals.weight != 0 else 0
                    updater.steps += outcome == UPDATED
                    position, step = position + count, step + 1
        finally:
            self.end()
            optimizer.steps = updater.steps
        if not isfinite(loss):
            return NAN
        return loss / max(1, weighted_rows) if position else None

    def loss(self, order=None):
        """The mean loss of the rows in `order`, without penalty or dropout."""
        cdef:
            Totals batch, totals = Totals(0, 0)
            double penalty, row_ns = self.split.row_ns
            Py_ssize_t batch_rows = self.split.chunk_rows * (
                1 + <Py_ssize_t>(NS_BETWEEN_SIGNAL_CHECKS / (row_ns * self.split.chunk_rows))
            )
            Py_ssize_t position = 0, rows = self.begin(order, None, False)
        try:
            with nogil:
                while position < rows:
                    self.allow_interrupt()
                    self.step(position, min(batch_rows, rows - position), &batch, &penalty)
                    totals = Totals(totals.loss + batch.loss, totals.weight + batch.weight)
                    position += batch_rows
        finally:
            self.end()
        return self.mean_loss(totals, 0)

    def gradient(self, seed=None):
        """Return the loss and the flat gradient of all rows as one batch."""
        return self.loss_and_gradient(seed)
