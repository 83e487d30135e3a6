"""Limited-memory BFGS without bounds, on weights that it changes in place.

The two-loop recursion (Nocedal, 1980) runs on a table of the pairs' inner products and not on
the pairs themselves. So an iteration reads them only twice: once for its direction, and once to
bring the table up to date. Safeguards follow SciPy's L-BFGS-B, which scikit-learn uses.
"""

cimport numpy as cnp
from libc.float cimport DBL_EPSILON
from libc.math cimport NAN, fabs, isfinite, sqrt

from fastmlp._engine.lbfgs_search cimport Search, begin_search, ends_search
from fastmlp._engine.lbfgs_vectors cimport (
    AIM, MAX_PAIRS, MEASURE, MOVE, PROJECT, REMEMBER, RETURN, Operands, PairValues, Sums, Vectors,
)

import numpy as np

cnp.import_array()

cdef int MAX_TRIALS = 20  # in one line search
cdef double SAME_PLACE = 1e-6  # allows for another order of rows, or another CPU


cdef class Lbfgs:
    """Minimises `evaluate() -> (loss, new flat gradient)`, a function of the `weights` arrays.

    `memory` is what an earlier run's `memory()` gave. It counts only if the loss and the gradient
    show that neither the weights nor the function have changed since.
    """

    cdef readonly double loss  # NaN if the starting point overflows
    cdef readonly double largest_gradient
    cdef readonly Py_ssize_t evaluations
    cdef object evaluate
    cdef Vectors vectors
    cdef Operands* operands
    cdef cnp.ndarray origin, gradient, trial_gradient
    cdef list steps, changes  # the pairs, oldest first
    cdef int lent  # how many of the oldest are in some memory, and so must never be written
    cdef list spare  # vectors to use again, as new pages cost as much as a pass
    cdef PairValues by_gradient[MAX_PAIRS]
    cdef PairValues by_change[MAX_PAIRS][MAX_PAIRS]  # [j][i] is pair i . change j, for i <= j
    cdef bint has_moved, busy

    def __cinit__(self, weights, evaluate, n_threads, memory=None):
        self.vectors = Vectors(weights, n_threads)
        self.operands = &self.vectors.operands
        self.evaluate, self.steps, self.changes, self.spare = evaluate, [], [], []
        self.origin = self.vectors.empty()
        self.operands.origin = cnp.PyArray_BYTES(self.origin)
        cdef double loss = self.evaluate_here()
        self.gradient = self.trial_gradient
        self.operands.direction = self.operands.gradient
        cdef Sums sums = self.vectors.apply(MEASURE)
        self.loss = loss if isfinite(loss + sums.square) else NAN
        self.largest_gradient = sums.largest
        if memory is not None:
            self.has_moved = self.recall(memory)
            if not self.has_moved:
                self.forget()

    def iterate(self):
        """Take one step, and say whether one was found. If not, or on an error, no weight moves."""
        if self.busy:
            raise RuntimeError("L-BFGS takes one step at a time.")
        self.busy = True
        try:
            while not self.descend():
                if not self.steps:
                    return False
                self.forget()  # the gradient alone may do better
            self.has_moved = True
            return True
        finally:
            self.busy = False

    def memory(self):
        """Return plain data from which a later run carries on, or None if there is none."""
        cdef int i, j, pairs = len(self.steps)
        if not pairs:
            return None
        self.lent = pairs
        products = np.zeros((pairs, pairs, 2))
        cdef double[:, :, ::1] table = products
        for j in range(pairs):
            for i in range(j + 1):
                table[j, i, 0] = self.by_change[j][i].step
                table[j, i, 1] = self.by_change[j][i].change
        return {
            "steps": list(self.steps), "changes": list(self.changes), "products": products,
            "loss": self.loss, "slope": self.by_gradient[pairs - 1].step,
        }

    cdef bint recall(self, dict memory) except -1:
        """Take over an earlier run's pairs, and say whether they describe this place."""
        self.steps, self.changes = list(memory["steps"]), list(memory["changes"])
        cdef int i, j, pairs = len(self.steps)
        if not (
            0 < pairs == len(self.changes) <= MAX_PAIRS
            and np.shape(memory["products"]) == (pairs, pairs, 2)
            and is_close(self.loss, memory["loss"])
            and all([self.vectors.fits(vector) for vector in self.steps + self.changes])
        ):
            return False
        cdef const double[:, :, :] table = np.asarray(memory["products"], np.float64)
        for j in range(pairs):
            for i in range(j + 1):
                self.by_change[j][i] = PairValues(table[j, i, 0], table[j, i, 1])
        self.lent = pairs
        self.bind_pairs()
        cdef Sums sums = self.vectors.apply(PROJECT)
        self.by_gradient = sums.by_gradient
        return is_close(self.by_gradient[pairs - 1].step, memory["slope"])

    cdef void forget(self) noexcept:
        self.steps, self.changes, self.operands.pairs, self.lent = [], [], 0, 0

    cdef int drop_oldest(self) except -1:
        cdef int i, j
        oldest = self.steps.pop(0), self.changes.pop(0)
        if self.lent:
            self.lent -= 1
        else:
            self.spare += oldest
        for j in range(MAX_PAIRS - 1):
            self.by_gradient[j] = self.by_gradient[j + 1]
            for i in range(j + 1):
                self.by_change[j][i] = self.by_change[j + 1][i + 1]
        return self.bind_pairs()

    cdef cnp.ndarray new_vector(self):
        return self.spare.pop() if self.spare else self.vectors.empty()

    cdef int bind_pairs(self) except -1:
        cdef int i
        self.operands.pairs = len(self.steps)
        for i in range(self.operands.pairs):
            self.operands.terms[2 * i] = cnp.PyArray_BYTES(self.steps[i])
            self.operands.terms[2 * i + 1] = cnp.PyArray_BYTES(self.changes[i])
        return 0

    cdef double evaluate_here(self) except? -1:
        """Return the loss at the present weights, and make their gradient the operand."""
        loss, gradient = self.evaluate()
        if not self.vectors.fits(gradient):
            raise ValueError(
                f"The gradient must be a contiguous array of {self.vectors.size} "
                f"{self.vectors.dtype} values."
            )
        self.trial_gradient, self.operands.gradient = gradient, cnp.PyArray_BYTES(gradient)
        self.evaluations += 1
        return loss

    cdef void choose_factors(self) noexcept:
        """Express -H gradient, where H estimates the inverse Hessian, by the gradient and pairs."""
        cdef int i, j, pairs = self.operands.pairs
        cdef double shares[MAX_PAIRS]
        cdef double total, scale = 1
        cdef double* factors = self.operands.factors
        if pairs:
            scale = self.by_change[pairs - 1][pairs - 1].step
            scale /= self.by_change[pairs - 1][pairs - 1].change
        for i in reversed(range(pairs)):
            total = self.by_gradient[i].step
            for j in range(i + 1, pairs):
                total -= shares[j] * self.by_change[j][i].step
            shares[i] = total / self.by_change[i][i].step
        for i in range(pairs):
            total = self.by_gradient[i].change
            for j in range(pairs):
                total -= shares[j] * self.by_change[max(i, j)][min(i, j)].change
            total *= scale
            for j in range(i):
                total -= factors[2 * j] * self.by_change[i][j].step
            factors[2 * i] = total / self.by_change[i][i].step - shares[i]
            factors[2 * i + 1] = scale * shares[i]
        factors[2 * pairs] = -scale

    cdef bint descend(self) except -1:
        """Search along the direction that the pairs give, and say whether that found a step."""
        cdef cnp.ndarray direction = self.new_vector()
        self.operands.direction = cnp.PyArray_BYTES(direction)
        self.operands.gradient = cnp.PyArray_BYTES(self.gradient)
        self.choose_factors()
        cdef Sums sums = self.vectors.apply(AIM)
        cdef double loss, slope = sums.slope, last_finite = self.loss
        if not (slope < 0 and isfinite(slope)):
            return False
        # With no scale known, the first step, down the gradient, has length 1.
        cdef Search search = begin_search(
            self.loss, slope, 1 if self.has_moved else 1 / sqrt(-slope)
        )
        cdef bint found = False
        try:
            for _ in range(MAX_TRIALS):
                self.operands.length = search.step
                self.vectors.apply(MOVE)
                loss = self.evaluate_here()
                sums = self.vectors.apply(MEASURE)
                if isfinite(loss + sums.square):
                    last_finite = loss
                    found = ends_search(&search, loss, sums.slope)
                    if found:
                        break
                # An overflow cannot be interpolated. A high plateau in its place shortens the step.
                elif ends_search(&search, 10 * fabs(last_finite) + 1, 0):
                    break
        finally:
            if not found:
                self.vectors.apply(RETURN)
        if found:
            self.remember(direction, search.step * (sums.slope - slope), -search.step * slope)
            self.gradient = self.trial_gradient
            self.loss, self.largest_gradient = last_finite, sums.largest
        return found

    cdef int remember(self, cnp.ndarray direction, double curvature, double promised) except -1:
        """Add the step just taken as a pair, unless it shows no upward curvature."""
        cdef bint curves = curvature > DBL_EPSILON * promised
        if curves:
            if len(self.steps) == MAX_PAIRS:
                self.drop_oldest()
            change = self.new_vector()
            self.steps.append(direction)
            self.changes.append(change)
            self.bind_pairs()
            self.operands.earlier_gradient = cnp.PyArray_BYTES(self.gradient)
        elif not self.steps:
            return 0
        cdef Sums sums = self.vectors.apply(REMEMBER if curves else PROJECT)
        cdef int i, newest = self.operands.pairs - 1
        if curves:
            for i in range(newest):  # the change is a difference of gradients, and so are these
                self.by_change[newest][i] = PairValues(
                    sums.by_gradient[i].step - self.by_gradient[i].step,
                    sums.by_gradient[i].change - self.by_gradient[i].change,
                )
            self.by_change[newest][newest] = PairValues(curvature, sums.change_square)
        self.by_gradient = sums.by_gradient
        return 0


cdef bint is_close(double value, double expected) noexcept:
    return fabs(value - expected) <= SAME_PLACE * fabs(expected)
