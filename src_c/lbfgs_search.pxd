cdef struct Trial:
    double step, loss, slope  # the slope is the loss's derivative by the step

cdef struct Search:
    Trial start
    Trial best, other  # the ends of the interval; `best` has the lowest loss so far
    bint bracketed  # whether the interval is known to hold an acceptable step
    bint descended  # whether a trial has lowered the loss enough and stopped falling
    double lowest, highest  # the limits of the step after the one being tried
    double width, earlier_width
    double step  # the one to try next

cdef Search begin_search(double loss, double slope, double step) noexcept nogil
cdef bint ends_search(Search* search, double loss, double slope) noexcept nogil
