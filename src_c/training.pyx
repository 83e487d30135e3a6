"""The mini-batch loop, and the other things that Python asks of a network and its data."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport M_PI, NAN, cos, isfinite, pow, sqrt
from libc.stdint cimport int32_t, int64_t, uint32_t, uint64_t
from libc.string cimport memset

from fastmlp._engine.fastmlp_threads cimport (
    NS_BETWEEN_SIGNAL_CHECKS, enter, leave, linger, nanoseconds,
)
from fastmlp._engine.gradients cimport Step, Tile, Tiling, apply_step
from fastmlp._engine.kernels cimport (
    FM_ADAM, FM_EXTERNAL, FM_KEEP_GRADIENT, FM_MOMENTUM, FM_NESTEROV, FM_SGD,
    FM_SOFTMAX_CROSS_ENTROPY, fm_block, loss_code,
)
from fastmlp._engine.layers cimport Layers, width_at
from fastmlp._engine.passes cimport Pass
from fastmlp._engine.rows cimport Rows, raise_fault, row_numbers, source_of
from fastmlp._engine.steps cimport Stepper, Totals

from fastmlp._engine.blas import serial_blas
from fastmlp._engine.rows import is_readable

cnp.import_array()


cdef void* vector_data(object array, int type_number, Py_ssize_t size, str name) except NULL:
    if not (
        cnp.PyArray_Check(array) and cnp.PyArray_TYPE(array) == type_number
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
    cdef object optimizer
    cdef tuple moments
    cdef double rate, weight_decay
    cdef int64_t steps

    def __cinit__(self, optimizer, Layers layers not None):
        cdef Step* step = &self.step
        self.optimizer = optimizer
        self.moments = optimizer.moments_for(layers.net.parameters, layers.dtype)
        self.rate, self.weight_decay = optimizer.learning_rate, optimizer.weight_decay
        self.steps = optimizer.steps
        step.update.scale, step.update.rule = 1, FM_SGD
        if len(self.moments) == 2:
            step.update.rule, step.update.momentum = FM_ADAM, optimizer.beta_1
            step.update.beta_2, step.update.epsilon = optimizer.beta_2, optimizer.epsilon
            step.second = self.bind(1, layers)
        elif self.moments:
            step.update.rule = FM_NESTEROV if optimizer.nesterov else FM_MOMENTUM
            step.update.momentum = optimizer.momentum
        if self.moments:
            step.first = self.bind(0, layers)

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


def apply_gradient(Layers layers not None, optimizer, gradient):
    """Take one optimiser step along a flat gradient, and say whether it stayed finite."""
    cdef:
        Updater updater = Updater(optimizer, layers)
        Tiling arrays = Tiling()
        Step step = updater.next_step(1)
        char* flat = <char*>vector_data(
            gradient, layers.dtype.type_num, layers.net.parameters, "The gradient"
        )
        const Tile* tile
        double penalty = 0
        uint64_t saved_mode
        Py_ssize_t i
    arrays.cut(&layers.net, False, 0, True)
    with nogil:
        saved_mode = enter()
        for i in range(arrays.count):
            tile = &arrays.tiles[i]
            penalty += apply_step(&layers.net, tile, &step, fm_block(
                flat + tile.flat * layers.net.itemsize, tile.rows, tile.cols, tile.cols
            ))
        leave(saved_mode)
    optimizer.steps = updater.steps + 1
    return bool(isfinite(penalty))


cdef struct Epoch:
    Py_ssize_t rows, position
    uint32_t seed
    int64_t step, annealed_before, annealed_steps
    double loss  # summed over rows
    bint sound


cdef class Trainer(Stepper):
    """A network bound to its data and buffers. Use it as a context manager, from one thread.

    `objective` has the loss's name and settings as attributes; with `external`, the targets are
    the gradient of the caller's own loss. `total_rows` estimates all the rows that will pass.
    """

    cdef object arrays
    cdef Py_ssize_t batch_rows
    cdef double dropout, loss_scale
    cdef bint external, busy

    def __cinit__(
        self, Layers layers not None, Rows rows not None, targets, weights, objective,
        Py_ssize_t batch_rows, double total_rows, n_threads, double loss_scale=1,
        bint external=False,
    ):
        cdef Pass* p = &self.plan.p
        cdef Py_ssize_t outputs = width_at(&layers.net, layers.net.depth)
        layers.check_input(&rows.matrix)
        if batch_rows < 1:
            raise ValueError(f"batch_size must be at least 1, not {batch_rows}.")
        self.layers, self.rows, self.arrays = layers, rows, (targets, weights)
        self.batch_rows, self.loss_scale, self.external = batch_rows, loss_scale, external
        self.dropout = p.dropout = objective.dropout
        p.loss.kind = FM_EXTERNAL if external else loss_code(objective.loss)
        p.loss.smoothing, p.loss.quantile = objective.label_smoothing, objective.quantile
        p.loss.huber_delta = objective.huber_delta
        if not external:
            self.plan.alpha, self.plan.l1_alpha = objective.alpha, objective.l1_alpha

        if p.loss.kind == FM_SOFTMAX_CROSS_ENTROPY:
            p.labels = <int32_t*>vector_data(targets, cnp.NPY_INT32, rows.matrix.rows, "y")
        elif is_readable(targets) and targets.shape == (rows.matrix.rows, outputs):
            p.targets = source_of(targets)
        else:
            raise ValueError(
                f"Expected targets of shape {(rows.matrix.rows, outputs)} for this X and these "
                f"coefs, not {targets.shape}."
            )
        if weights is not None:
            p.weights = <double*>vector_data(
                weights, cnp.NPY_FLOAT64, rows.matrix.rows, "sample_weight"
            )
        self.prepare(batch_rows, total_rows, n_threads, external)

    def __enter__(self):
        if self.plan.uses_blas:
            serial_blas.__enter__()
        linger(1)
        return self

    def __exit__(self, *_error):
        linger(-1)
        if self.plan.uses_blas:
            serial_blas.__exit__()

    cdef Py_ssize_t begin(self, order, seed) except -1:
        """Claim the buffers for a call on the rows in `order`, and count those rows."""
        cdef Py_ssize_t rows = self.rows.matrix.rows
        cdef uint32_t key = seed or 0
        if self.busy:
            raise RuntimeError("A Trainer serves one call at a time.")
        self.plan.p.order = row_numbers(order, &rows)
        if rows == 0:
            raise ValueError("order must name at least one row.")
        self.plan.p.dropout, self.plan.p.dropout_key = 0 if seed is None else self.dropout, key
        self.plan.input_gradient = NULL
        self.busy = True
        return rows

    cdef double mean_loss(self, Totals totals, double penalty) noexcept nogil:
        return 0 if totals.weight == 0 else self.loss_scale * totals.loss / totals.weight + penalty

    cdef void run_steps(self, Epoch* epoch, Updater updater) noexcept nogil:
        """Train until the epoch ends, goes wrong, or it is time to look for signals."""
        cdef:
            uint64_t saved_mode = enter()
            int64_t started = nanoseconds()
            Py_ssize_t rows
            Totals totals
            double penalty, annealing = 1
        while epoch.position < epoch.rows and epoch.sound and isfinite(epoch.loss):
            rows = min(self.batch_rows, epoch.rows - epoch.position)
            if epoch.annealed_steps:
                annealing = 0.5 + 0.5 * cos(
                    M_PI * (epoch.annealed_before + epoch.step) / epoch.annealed_steps
                )
            self.plan.step = updater.next_step(annealing)
            self.plan.p.dropout_key = epoch.seed + <uint32_t>epoch.step * <uint32_t>0x2545F491
            epoch.sound = self.step(epoch.position, rows, True, &totals, &penalty)
            epoch.loss += rows * self.mean_loss(totals, penalty)
            updater.steps += epoch.sound and totals.weight != 0 and isfinite(totals.loss)
            epoch.position += rows
            epoch.step += 1
            if <uint64_t>(nanoseconds() - started) > NS_BETWEEN_SIGNAL_CHECKS:
                break
        leave(saved_mode)

    def epoch(self, optimizer, order=None, seed=None, int64_t annealed_before=0,
              int64_t annealed_steps=0):
        """Train on the rows in `order`, and return the mean loss, or NaN on divergence.

        With `annealed_steps`, the rate follows half a cosine over that many steps, of which
        `annealed_before` came before this epoch. Dropout needs a `seed`.
        """
        cdef Updater updater = Updater.__new__(Updater, optimizer, self.layers)
        cdef Epoch epoch
        if self.external:
            raise RuntimeError("A Trainer for output gradients has no loss to train on.")
        memset(&epoch, 0, sizeof(epoch))
        epoch.annealed_before, epoch.annealed_steps = annealed_before, annealed_steps
        epoch.rows = self.begin(order, seed)
        epoch.seed, epoch.sound = self.plan.p.dropout_key, True
        try:
            while True:
                with nogil:
                    self.run_steps(&epoch, updater)
                raise_fault(self.workspace.fault(), self.layers.net.itemsize)
                if not isfinite(epoch.loss):
                    return NAN
                if epoch.position == epoch.rows:
                    return epoch.loss / epoch.rows
                PyErr_CheckSignals()
        finally:
            self.busy = False
            optimizer.steps = updater.steps

    cdef double evaluate(self, Py_ssize_t rows, Py_ssize_t slice_rows,
                         bint with_backward) except? -1:
        """The mean loss of all rows, looking for signals between slices."""
        cdef Totals part, totals = Totals(0, 0)
        cdef double penalty = 0
        cdef uint64_t saved_mode
        cdef Py_ssize_t position = 0
        try:
            while position < rows:
                if position:
                    PyErr_CheckSignals()
                with nogil:
                    saved_mode = enter()
                    self.step(
                        position, min(slice_rows, rows - position), with_backward, &part, &penalty
                    )
                    leave(saved_mode)
                raise_fault(self.workspace.fault(), self.layers.net.itemsize)
                totals = Totals(totals.loss + part.loss, totals.weight + part.weight)
                position += slice_rows
        finally:
            self.busy = False
        return self.mean_loss(totals, penalty)

    def loss(self, order=None):
        """The mean loss of the rows in `order`, without penalty or dropout."""
        # Slices fix the order of sums, so they follow from shapes and not from the clock.
        cdef Py_ssize_t chunks = 1 + <Py_ssize_t>(
            NS_BETWEEN_SIGNAL_CHECKS / (self.plan.row_ns * self.plan.chunk_rows)
        )
        return self.evaluate(self.begin(order, None), chunks * self.plan.chunk_rows, False)

    def gradient(self, seed=None):
        """Treat all rows as one batch; return loss, flat gradient and input gradient or None.

        If the loss is not finite, the gradient is zero.
        """
        cdef cnp.npy_intp size = self.layers.net.parameters
        cdef cnp.npy_intp* shape = [self.rows.matrix.rows, self.rows.matrix.cols]
        if self.rows.matrix.rows > self.batch_rows:
            raise RuntimeError("This Trainer's batches are smaller than its data.")
        flat = cnp.PyArray_ZEROS(1, &size, self.layers.dtype.type_num, 0)
        inputs = None
        if self.external:
            inputs = cnp.PyArray_EMPTY(2, shape, self.layers.dtype.type_num, 0)
        cdef Py_ssize_t rows = self.begin(None, seed)
        memset(&self.plan.step, 0, sizeof(Step))
        self.plan.step.update.rule, self.plan.step.update.scale = FM_KEEP_GRADIENT, 1
        self.plan.step.first = cnp.PyArray_BYTES(flat)
        if self.external:
            self.plan.input_gradient = cnp.PyArray_BYTES(inputs)
        return self.evaluate(rows, rows, True), flat, inputs
