"""The controller that grows or shrinks a job's team of threads, by timing its steps.

The best size depends on how far apart the cores are and on who else wants them, and both change
while a job runs. The sizes form a ladder of halves. The team stays on a rung while that saves time
over its neighbours, and tries those now and then. No result depends on the size.
"""

from libc.string cimport memset

from fastmlp._engine.fastmlp_threads cimport (
    FM_HELPED, FM_STALLED, nanoseconds, threads_for_call, threads_for_phase,
)

import joblib

cdef enum:
    WINDOW_NS = 300_000  # of steps that are timed together
    WARM_UP_NS = 150_000  # for data to change caches
    MAX_WAKE_NS = 1_200_000  # for a halted core to wake
    MAX_RAMP_NS = 2_400_000  # and to reach its full clock
    MIN_TEAM_STEP_NS = 10_000  # shorter steps start alone
    MAX_CREDIT_NS = 20_000_000  # so that one stall does not end a good team
    REGRET = 50  # a rung that lost time rests this many times as long
    MAX_REST_NS = 1_000_000_000
    MIN_NS_TO_COUNT_CORES = 300_000_000  # counting physical cores runs a program, once
    MEMORY_NS = 100_000_000
    REMEMBERED = 8

# A stream of short calls carries on with the team that its last call left.
cdef Team remembered[REMEMBERED]
cdef int physical_cores = 0
cdef bint held = False


cdef void hold_largest(bint hold) noexcept:
    """Keep new teams at their largest, for a trace."""
    global held
    held = hold


cdef inline Team* place_of(double step_ns) noexcept:
    return &remembered[<int64_t>min(step_ns, 1e15) % REMEMBERED]


cdef int form_team(Team* team, object n_threads, double step_ns, double total_ns) except -1:
    """The times are rough, for one step and for the whole call on one thread."""
    global physical_cores
    cdef int i, size, most = threads_for_phase(threads_for_call(n_threads, total_ns), step_ns)
    cdef int[MAX_RUNGS] sizes
    cdef Team* last = place_of(step_ns)
    if most == 1:
        team.rung, team.rung_count, team.rungs[0].threads = 0, 1, 1
        return 0
    if (
        last.step_ns == step_ns and most_threads(last) == most
        and nanoseconds() - last.last_used < MEMORY_NS and not held
    ):
        team[0] = last[0]
        return 0

    if not physical_cores and most > 2 and total_ns > MIN_NS_TO_COUNT_CORES:
        physical_cores = joblib.cpu_count(only_physical_cores=True)
    memset(team, 0, sizeof(Team))
    team.step_ns, size = step_ns, most
    while size:
        sizes[team.rung_count] = size
        team.rung_count += 1
        size = physical_cores if size // 2 <= physical_cores < size else size // 2
    for i in range(team.rung_count):
        team.rungs[i].threads = sizes[team.rung_count - 1 - i]
        team.rungs[i].due_ns = (12 if step_ns < MIN_TEAM_STEP_NS else 2) * WINDOW_NS
        # A core's siblings share its arithmetic, so they join only once they prove to help.
        if held or (
            step_ns >= MIN_TEAM_STEP_NS and team.rungs[i].threads <= (physical_cores or most)
        ):
            team.rung = i
    team.warm_ns = WARM_UP_NS
    return 0


cdef void remember(const Team* team) noexcept:
    cdef Team* place
    if team.rung_count > 1 and not held:
        place = place_of(team.step_ns)
        place[0] = team[0]
        place.last_used = nanoseconds()


cdef void move_to(Team* team, int rung) noexcept nogil:
    team.rungs[rung].credit_ns = max(0.0, team.rungs[rung].credit_ns)
    team.rung, team.helped = rung, False
    team.arrived_ns, team.warm_ns = team.clock_ns, team.clock_ns + WARM_UP_NS


cdef int best_neighbour(const Team* team) noexcept nogil:
    """The faster of the neighbours that have been timed and are not resting, or -1."""
    cdef int i, best = -1
    cdef const Rung* rung
    for i in range(max(0, team.rung - 1), min(team.rung_count, team.rung + 2)):
        rung = &team.rungs[i]
        if (
            i != team.rung and rung.ns_per_row
            and (rung.credit_ns >= 0 or rung.due_ns <= team.clock_ns)
            and (best < 0 or rung.ns_per_row < team.rungs[best].ns_per_row)
        ):
            best = i
    return best


cdef void record_step(Team* team, double ns, Py_ssize_t rows, int events) noexcept nogil:
    """Note a step's time and the pool's events during it, and choose the next step's rung."""
    cdef Rung* rung = &team.rungs[team.rung]
    cdef int i, rival
    team.clock_ns += ns
    team.helped |= rung.threads == 1 or events & FM_HELPED != 0
    if not team.helped:
        team.warm_ns = min(team.clock_ns, team.arrived_ns + MAX_WAKE_NS) + WARM_UP_NS
    if team.clock_ns - ns < team.warm_ns and ns < 10 * WINDOW_NS:
        return
    team.window_ns += ns
    team.window_rows += rows
    if team.window_ns < WINDOW_NS or held:
        return

    rung.ns_per_row, rival = team.window_ns / team.window_rows, best_neighbour(team)
    if rival >= 0:
        rung.credit_ns += team.window_rows * team.rungs[rival].ns_per_row - team.window_ns
        rung.credit_ns = min(rung.credit_ns, <double>MAX_CREDIT_NS)
    team.window_ns = team.window_rows = 0
    if rival >= 0 and rung.credit_ns < 0:
        if (
            rival < team.rung and team.clock_ns - team.arrived_ns < MAX_RAMP_NS
            and rung.credit_ns > -WINDOW_NS
        ):
            return  # the new workers may yet speed up, and waiting costs little
        rung.due_ns = team.clock_ns + min(
            REGRET * (WINDOW_NS / 2 - rung.credit_ns), <double>MAX_REST_NS
        )
        move_to(team, rival)
        return
    for i in range(max(0, team.rung - 1), min(team.rung_count, team.rung + 2)):
        # Long steps always gain from more threads, unless other processes take their cores.
        if i != team.rung and team.rungs[i].due_ns <= team.clock_ns and (
            i > team.rung or events & FM_STALLED or rung.ns_per_row * rows < WINDOW_NS
        ):
            rung.due_ns = team.clock_ns + 8 * WINDOW_NS
            team.rungs[i].credit_ns = 0
            move_to(team, i)
            return
