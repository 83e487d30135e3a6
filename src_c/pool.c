/* Each thread gets a contiguous range of tasks, so that it meets the same data step after step,
 * and steals from the others when done. The caller never waits for a worker to arrive, only for
 * tasks in progress: it finishes alone if workers are asleep, starved, or lost in a fork. */
#include <Python.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "cpu.h"
#include "pool.h"

#define SPIN_NS 200000        /* how long any thread spins before it sleeps */
#define NAP_MICROSECONDS 50
#define STALL_NS 1000000      /* a longer wait than this suggests that a worker lost its core */
#define MAX_CREDIT_NS 20000000
#define MAX_DEBT_NS 4000000
#define SOLO_PER_DEBT 24

/* A seat's open tasks are one word, so that claiming one is one compare-and-swap. */
#define MAX_TASKS 0xFFFFFF
#define RANGE(next, end, team) ((uint64_t)(next) | (uint64_t)(end) << 24 | (uint64_t)(team) << 48)
#define NEXT(range) ((ptrdiff_t)((range) & MAX_TASKS))
#define END(range) ((ptrdiff_t)((range) >> 24 & MAX_TASKS))
#define TEAM(range) ((int)((range) >> 48))

typedef struct {
    _Alignas(128) _Atomic uint64_t range;
    fm_task task; /* read only after a claim, which keeps the call from ending */
    void *context;
    atomic_bool asleep;
    PyThread_type_lock wake;
} seat;

static struct {
    seat seats[FM_MAX_THREADS]; /* seat 0 is the caller's */
    _Alignas(128) atomic_ptrdiff_t done;
    _Alignas(128) atomic_int lingering;
    _Alignas(128) atomic_int callers;
    atomic_bool taken;
    /* Owned by whoever set `taken`: */
    int seated;
    int64_t debt, solo_until;
} pool;

int64_t fm_nanoseconds(void) {
    struct timespec now;
    timespec_get(&now, TIME_UTC);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Runs what can be claimed from one seat: the owner takes from the front, others from the back. */
static ptrdiff_t drain(int owner, int me) {
    seat *const from = &pool.seats[owner];
    ptrdiff_t ran = 0;
    uint64_t range = atomic_load(&from->range);
    while (NEXT(range) < END(range) && me < TEAM(range)) {
        const uint64_t rest = owner == me ? range + RANGE(1, 0, 0) : range - RANGE(0, 1, 0);
        if (!atomic_compare_exchange_weak(&from->range, &range, rest)) continue;
        from->task(from->context, owner == me ? NEXT(range) : END(range) - 1, me);
        range = rest, ran++;
    }
    return ran;
}

static ptrdiff_t work(int me, int team) {
    ptrdiff_t ran = 0;
    for (int i = 0; i < team; i++) ran += drain((me + i) % team, me);
    return ran;
}

static bool has_tasks(seat *s) {
    const uint64_t range = atomic_load(&s->range);
    return NEXT(range) < END(range);
}

static void wait_for_tasks(seat *mine) {
    int64_t since = fm_nanoseconds();
    for (unsigned spins = 1; !has_tasks(mine); spins++) {
        cpu_relax();
        if (spins % 64) continue;
        if (atomic_load(&pool.lingering) > 0 && (uint64_t)(fm_nanoseconds() - since) < SPIN_NS)
            continue;
        /* Whoever clears `asleep` decides: the caller then releases the lock, and we take it. */
        atomic_store(&mine->asleep, true);
        if (!has_tasks(mine) || !atomic_exchange(&mine->asleep, false))
            PyThread_acquire_lock(mine->wake, WAIT_LOCK);
        since = fm_nanoseconds();
    }
}

static void worker(void *own_seat) {
    seat *const mine = own_seat;
    set_float_mode(OUR_FLOAT_MODE);
    for (;;) {
        wait_for_tasks(mine);
        const ptrdiff_t ran = work((int)(mine - pool.seats), TEAM(atomic_load(&mine->range)));
        if (ran) atomic_fetch_add(&pool.done, ran);
    }
}

/* Starts the missing workers, and returns the team size that could be had. */
static int seat_team(int team) {
    for (; pool.seated < team; pool.seated++) {
        seat *const s = &pool.seats[pool.seated];
        if (!s->wake && !(s->wake = PyThread_allocate_lock())) break;
        PyThread_acquire_lock(s->wake, NOWAIT_LOCK);
        if (pool.seated && PyThread_start_new_thread(worker, s) == (unsigned long)-1) break;
    }
    return pool.seated < team ? pool.seated : team;
}

/* Waits for the workers' tasks. On an oversubscribed machine these waits cost more than workers
 * gain, so once they have, the caller works alone for a while. Results do not depend on this. */
static void finish(ptrdiff_t outstanding, int64_t started) {
    const int64_t finished = fm_nanoseconds(), worked = finished - started;
    int64_t waited = 0;
    for (unsigned spins = 1; atomic_load(&pool.done) != outstanding; spins++) {
        cpu_relax();
        if (spins % 64 && waited < SPIN_NS) continue;
        if (waited >= SPIN_NS) PyThread_acquire_lock_timed(pool.seats[0].wake, NAP_MICROSECONDS, 0);
        waited = fm_nanoseconds() - finished;
    }
    if (waited > STALL_NS && waited > worked)
        pool.debt += waited;
    else if (pool.debt > -MAX_CREDIT_NS)
        pool.debt -= (worked < STALL_NS ? worked : STALL_NS) / 2;
    if (pool.debt > MAX_DEBT_NS) {
        pool.solo_until = finished + SOLO_PER_DEBT * (pool.debt < 50000000 ? pool.debt : 50000000);
        pool.debt = 0;
    }
}

static bool run_in_team(fm_task task, void *context, ptrdiff_t count, int team) {
    const int64_t started = fm_nanoseconds();
    const bool solo = started < pool.solo_until && pool.solo_until - started < 2000000000;
    if (solo || (team = seat_team(team)) < 2) return false;
    atomic_store_explicit(&pool.done, 0, memory_order_relaxed);
    for (int i = team - 1; i >= 0; i--) {
        seat *const s = &pool.seats[i];
        s->task = task, s->context = context;
        atomic_store(&s->range, RANGE(count * i / team, count * (i + 1) / team, team));
        if (atomic_load(&s->asleep) && atomic_exchange(&s->asleep, false))
            PyThread_release_lock(s->wake);
    }
    const ptrdiff_t outstanding = count - work(0, team);
    if (outstanding) finish(outstanding, started);
    return true;
}

void fm_run(fm_task task, void *context, ptrdiff_t count, int threads) {
    /* Other callers, such as joblib's threads, already keep a core busy each. */
    const int others = atomic_load_explicit(&pool.callers, memory_order_relaxed) - 1;
    if (others > 0) threads -= others;
    if (threads > count) threads = (int)count;
    if (threads > 1 && count <= MAX_TASKS && !atomic_exchange(&pool.taken, true)) {
        const bool ran = run_in_team(task, context, count, threads);
        atomic_store_explicit(&pool.taken, false, memory_order_release);
        if (ran) return;
    }
    for (ptrdiff_t i = 0; i < count; i++) task(context, i, 0);
}

void fm_linger(int change) { atomic_fetch_add(&pool.lingering, change); }

uint64_t fm_enter(void) {
    const uint64_t saved_mode = float_mode();
    set_float_mode(OUR_FLOAT_MODE);
    atomic_fetch_add(&pool.callers, 1);
    fm_linger(1);
    return saved_mode;
}

void fm_leave(uint64_t saved_mode) {
    fm_linger(-1);
    atomic_fetch_sub(&pool.callers, 1);
    set_float_mode(saved_mode);
}

void fm_forget_workers(void) { memset(&pool, 0, sizeof pool); }
