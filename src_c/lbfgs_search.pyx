"""A line search for a step that meets the strong Wolfe conditions.

The method is Moré and Thuente's, "Line search algorithms with guaranteed sufficient decrease"
(1994). Its constants are those of SciPy's L-BFGS-B, so that scikit-learn tries the same steps.
"""

from libc.math cimport copysign, fabs, sqrt

cdef double DECREASE = 1e-3  # the loss must fall by this share of what the first slope promises
cdef double FLATNESS = 0.9  # the slope must shrink to this share of the first
cdef double NARROWEST = 0.1  # an interval this short, relative to its steps, ends the search
cdef double LONGEST_STEP = 1e10
cdef double SHRINKAGE = 0.66  # what two trials must leave of the interval, at most
cdef double LEAST_GROWTH = 1.1, MOST_GROWTH = 4  # of the stride, until there is a bracket


cdef Search begin_search(double loss, double slope, double step) noexcept nogil:
    """Start from a loss and its negative slope, with `step` as the first to try."""
    cdef Search search
    search.start = Trial(0, loss, slope)
    search.best = search.other = search.start
    search.bracketed = search.descended = False
    search.step = min(step, LONGEST_STEP)
    search.lowest, search.highest = 0, search.step + MOST_GROWTH * search.step
    search.width, search.earlier_width = LONGEST_STEP, 2 * LONGEST_STEP
    return search


cdef bint ends_search(Search* search, double loss, double slope) noexcept nogil:
    """Take the result of trying `search.step`. Accept that step, or put the next in its place."""
    cdef Trial trial = Trial(search.step, loss, slope)
    cdef double required_slope = DECREASE * search.start.slope
    cdef bint fell_enough = loss <= search.start.loss + trial.step * required_slope
    if (
        (fell_enough and fabs(slope) <= -FLATNESS * search.start.slope)
        or (fell_enough and trial.step == LONGEST_STEP and slope <= required_slope)
        or (trial.step == 0 and (not fell_enough or slope >= required_slope))
        or is_exhausted(search, trial.step)
    ):
        return True

    search.descended |= fell_enough and slope >= 0
    # At first, a loss that fell too little is judged by its height above the required line.
    cdef bint by_height = not (search.descended or fell_enough) and loss <= search.best.loss
    cdef double step = narrow(search, trial, required_slope if by_height else 0)
    cdef double best = search.best.step, other = search.other.step
    if search.bracketed:
        if fabs(other - best) >= SHRINKAGE * search.earlier_width:
            step = best + (other - best) / 2
        search.earlier_width, search.width = search.width, fabs(other - best)
        search.lowest, search.highest = min(best, other), max(best, other)
    else:
        search.lowest = step + LEAST_GROWTH * (step - best)
        search.highest = step + MOST_GROWTH * (step - best)
    step = min(max(step, 0.0), LONGEST_STEP)
    search.step = best if is_exhausted(search, step) else step
    return False


cdef bint is_exhausted(const Search* search, double step) noexcept nogil:
    """Whether the bracket has become too narrow, or rounding has put the step outside it."""
    return search.bracketed and (
        not search.lowest < step < search.highest
        or search.highest - search.lowest <= NARROWEST * search.highest
    )


cdef double narrow(Search* search, Trial tried, double tilt) noexcept nogil:
    """Make the trial an end of the interval, and return the step that interpolation suggests."""
    cdef Trial best = tilted(search.best, tilt), trial = tilted(tried, tilt)
    cdef double cubic, quadratic, step, limit
    cdef bint forward = trial.step > best.step
    cdef double furthest = search.highest if forward else search.lowest

    if trial.loss > best.loss:  # too far: stay near the best step
        cubic, quadratic = cubic_minimum(best, trial), parabola_minimum(best, trial)
        search.other, search.bracketed = tried, True
        return cubic if is_nearer(cubic, quadratic, best.step) else (cubic + quadratic) / 2

    if trial.slope * copysign(1, best.slope) < 0:  # lower, and past a minimum
        cubic, quadratic = cubic_minimum(trial, best), secant_root(trial, best)
        search.other, search.bracketed = search.best, True
        step = cubic if is_nearer(quadratic, cubic, trial.step) else quadratic
    elif fabs(trial.slope) < fabs(best.slope):  # lower, and levelling out
        cubic, quadratic = cubic_minimum(trial, best), secant_root(trial, best)
        if not (cubic > trial.step if forward else cubic < trial.step):
            cubic = furthest
        if search.bracketed:
            step = cubic if is_nearer(cubic, quadratic, trial.step) else quadratic
            limit = trial.step + SHRINKAGE * (search.other.step - trial.step)
            step = min(step, limit) if forward else max(step, limit)
        else:
            step = cubic if is_nearer(quadratic, cubic, trial.step) else quadratic
            step = max(min(step, search.highest), search.lowest)
    else:  # lower, and steeper
        step = cubic_minimum(trial, tilted(search.other, tilt)) if search.bracketed else furthest
    search.best = tried
    return step


cdef inline Trial tilted(Trial trial, double tilt) noexcept nogil:
    return Trial(trial.step, trial.loss - trial.step * tilt, trial.slope - tilt)


cdef inline bint is_nearer(double step, double rival, double target) noexcept nogil:
    return fabs(step - target) < fabs(rival - target)


cdef double cubic_minimum(Trial a, Trial b) noexcept nogil:
    """The minimum of the cubic through both losses and slopes, or NaN if it has none."""
    cdef double span = b.step - a.step
    cdef double bend = 3 * (a.loss - b.loss) / span + a.slope + b.slope
    cdef double scale = max(fabs(bend), fabs(a.slope), fabs(b.slope))  # keeps squares finite
    cdef double root = copysign(
        scale * sqrt((bend / scale) * (bend / scale) - (a.slope / scale) * (b.slope / scale)), span
    )
    return a.step + span * ((root - a.slope + bend) / (root - a.slope + root + b.slope))


cdef inline double parabola_minimum(Trial a, Trial b) noexcept nogil:
    """The minimum of the parabola through both losses and the slope of `a`."""
    cdef double span = b.step - a.step
    return a.step + span * (a.slope / ((a.loss - b.loss) / span + a.slope) / 2)


cdef inline double secant_root(Trial a, Trial b) noexcept nogil:
    """Where the line through both slopes is zero."""
    return a.step + (b.step - a.step) * (a.slope / (a.slope - b.slope))
