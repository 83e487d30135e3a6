/* Each thread gets a contiguous range of tasks, so that it meets the same data step after step,
 * and steals from others that fall behind. The caller never waits for a worker to arrive, only for
 * tasks in progress: it finishes alone if workers are asleep, starved, or lost in a fork. */
#include <Python.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>
#include <time.h>

#include "cpu.h"
#include "pool.h"

#define SPIN_NS 200000        /* how long the caller spins before it naps */
#define LINGER_NS 1000000     /* and a worker before it sleeps: enough for Python between steps */
#define NAP_MICROSECONDS 50
#define STALL_NS 1000000      /* a longer wait than this suggests that a worker lost its core */
#define MAX_CREDIT_NS 20000000
#define MAX_DEBT_NS 4000000
#define SOLO_PER_DEBT 36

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
    atomic_int thread_id;
    int avoided_cpu; /* plus one */
} seat;

static struct {
    seat seats[FM_MAX_THREADS]; /* seat 0 is the caller's */
    _Alignas(128) atomic_ptrdiff_t done;
    _Alignas(128) atomic_int lingering;
    _Alignas(128) atomic_int callers;
    atomic_bool taken;
    _Atomic int64_t worker_tasks;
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

static ptrdiff_t steal(int me, int team) {
    ptrdiff_t ran = 0;
    for (int i = 1; i < team; i++) ran += drain((me + i) % team, me);
    return ran;
}

/* A stolen task finds its data in another core's cache, so a short wait is the better deal. */
static int64_t patience(int64_t worked) { return 3000 + (worked < 2000000 ? worked : 2000000) / 8; }

static bool has_tasks(seat *s) {
    const uint64_t range = atomic_load(&s->range);
    return NEXT(range) < END(range);
}

static void worker(void *own_seat) {
    seat *const mine = own_seat;
    const int me = (int)(mine - pool.seats);
    set_float_mode(OUR_FLOAT_MODE);
    atomic_store(&mine->thread_id, own_thread_id());
    for (;;) {
        const int64_t started = fm_nanoseconds();
        ptrdiff_t ran = drain(me, me);
        if (ran) atomic_fetch_add(&pool.done, ran);
        const int64_t finished = fm_nanoseconds();
        bool may_steal = ran;
        for (unsigned spins = 1; !has_tasks(mine); spins++) {
            cpu_relax();
            if (spins % 16) continue;
            const int64_t waited = fm_nanoseconds() - finished;
            if (may_steal && waited > patience(finished - started)) {
                may_steal = false;
                if ((ran = steal(me, TEAM(atomic_load(&mine->range)))))
                    atomic_fetch_add(&pool.done, ran);
            }
            if (atomic_load(&pool.lingering) > 0 && waited >= 0 && waited < LINGER_NS) continue;
            /* Whoever clears `asleep` decides: if the caller, it releases the lock for us. */
            atomic_store(&mine->asleep, true);
            if (!has_tasks(mine) || !atomic_exchange(&mine->asleep, false))
                PyThread_acquire_lock(mine->wake, WAIT_LOCK);
            break;
        }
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
static void finish(ptrdiff_t outstanding, int team, int64_t started) {
    int64_t finished = fm_nanoseconds(), waited = 0;
    const int64_t worked = finished - started;
    bool may_steal = true;
    while (atomic_load(&pool.done) != outstanding) {
        cpu_relax();
        if (may_steal && (waited > patience(worked) || waited < 0)) {
            may_steal = false;
            outstanding -= steal(0, team);
            finished = fm_nanoseconds();
        } else if (waited > SPIN_NS + worked / 4) {
            PyThread_acquire_lock_timed(pool.seats[0].wake, NAP_MICROSECONDS, 0);
        }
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
    const int cpu = current_cpu();
    for (int i = team - 1; i >= 0; i--) {
        seat *const s = &pool.seats[i];
        s->task = task, s->context = context;
        atomic_store(&s->range, RANGE(count * i / team, count * (i + 1) / team, team));
        if (s->avoided_cpu != cpu + 1 && atomic_load(&s->thread_id)) {
            keep_off_cpu(atomic_load(&s->thread_id), cpu);
            s->avoided_cpu = cpu + 1;
        }
        if (atomic_load(&s->asleep) && atomic_exchange(&s->asleep, false))
            PyThread_release_lock(s->wake);
    }
    finish(count - drain(0, 0), team, started);
    return true;
}

int fm_run(fm_task task, void *context, ptrdiff_t count, int threads) {
    /* Other callers, such as joblib's threads, already keep a core busy each. */
    const int others = atomic_load_explicit(&pool.callers, memory_order_relaxed) - 1;
    if (others > 0) threads -= others;
    if (threads > count) threads = (int)count;
    if (threads > 1 && count <= MAX_TASKS && !atomic_exchange(&pool.taken, true)) {
        const bool ran = run_in_team(task, context, count, threads);
        const ptrdiff_t helped = ran ? atomic_load_explicit(&pool.done, memory_order_relaxed) : 0;
        atomic_fetch_add_explicit(&pool.worker_tasks, helped, memory_order_relaxed);
        atomic_store_explicit(&pool.taken, false, memory_order_release);
        if (ran) return helped > 0;
    }
    for (ptrdiff_t i = 0; i < count; i++) task(context, i, 0);
    return false;
}

int64_t fm_worker_tasks(void) { return atomic_load(&pool.worker_tasks); }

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
