/* Each thread gets a contiguous range of tasks, so that it meets the same data step after step,
 * and steals from others that fall behind. The caller never waits for a worker to arrive, only for
 * tasks in progress: it finishes alone if workers are asleep, starved, or lost in a fork.
 *
 * Starting a job is one store, whatever the team's size. Each worker works out its own range, and
 * wakes the few workers below it in a tree. */
#include <Python.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <string.h>

#include "cpu.h"
#include "pool.h"

#define SPIN_NS 200000    /* how long the caller spins before it naps */
#define LINGER_NS 1000000 /* and a worker before it sleeps: enough for Python between steps */
#define STALL_NS 1000000  /* a longer wait than this suggests that a worker lost its core */
#define CHILDREN 7        /* that each thread wakes */
#define MAX_VICTIMS 7     /* that a worker tries to steal from; the caller tries all */

/* A job is one word: its number, its count of tasks and its team's size. So are a seat's claims:
 * the number of the job, and how many of the seat's tasks are gone from the front and the back.
 * Claiming a task is then one compare-and-swap, and claims on an earlier job count as none. */
#define MAX_TASKS 0x7FFF
#define WORD(number, high, low) \
    ((uint64_t)(number) << 30 | (uint64_t)(high) << 15 | (uint64_t)(low))
#define NUMBER(word) ((word) >> 30)
#define HIGH(word) ((int)((word) >> 15 & MAX_TASKS))
#define LOW(word) ((int)((word) & MAX_TASKS))
#define COUNT(job) HIGH(job)
#define TEAM(job) LOW(job)

typedef struct {
    _Alignas(128) _Atomic uint64_t claims;
    _Alignas(128) atomic_bool asleep;
    PyThread_type_lock wake;
    atomic_int thread_id;
} seat;

static struct {
    seat seats[FM_MAX_THREADS]; /* seat 0 is the caller's */
    _Alignas(128) _Atomic uint64_t job;
    fm_task task; /* these three are read only after a claim, which keeps the job from ending */
    void *context;
    ptrdiff_t first;
    _Alignas(128) _Atomic int64_t done; /* tasks that workers have ever finished */
    _Alignas(128) atomic_int lingering;
    _Alignas(128) atomic_int callers;
    atomic_bool taken;
    /* Owned by whoever set `taken`: */
    int seated, steered, steered_from;
    uint64_t jobs;
    int64_t done_before;
} pool;

int64_t fm_nanoseconds(void) { return monotonic_ns(); }

/* Runs what can be claimed from one seat: the owner takes from the front, others from the back. */
static int drain(int owner, int me) {
    _Atomic uint64_t *const claims = &pool.seats[owner].claims;
    for (int ran = 0;;) {
        /* In this order, the swap fails if the job has ended meanwhile. */
        uint64_t seen = atomic_load(claims);
        const uint64_t job = atomic_load(&pool.job);
        if (owner >= TEAM(job) || me >= TEAM(job)) return ran;
        const uint64_t gone = NUMBER(seen) == NUMBER(job) ? seen : WORD(NUMBER(job), 0, 0);
        const int next = COUNT(job) * owner / TEAM(job) + HIGH(gone);
        const int end = COUNT(job) * (owner + 1) / TEAM(job) - LOW(gone);
        if (next >= end) return ran;
        if (!atomic_compare_exchange_weak(claims, &seen, gone + WORD(0, owner == me, owner != me)))
            continue;
        pool.task(pool.context, pool.first + (owner == me ? next : end - 1), me);
        ran++;
    }
}

static int steal(int me, int team, int victims) {
    int ran = 0;
    for (int i = 1; i < team && i <= victims; i++) ran += drain((me + i) % team, me);
    return ran;
}

/* A stolen task finds its data in another core's cache, so a short wait is the better deal. It is
 * never longer than two of the thief's own tasks took. */
static int64_t patience(int64_t worked, int tasks) {
    return 3000 + (worked < 2000000 ? worked : 2000000) / (tasks > 16 ? tasks / 2 : 8);
}

static void wake_children(int parent, int team) {
    for (int i = CHILDREN * parent + 1; i <= CHILDREN * (parent + 1) && i < team; i++) {
        seat *const child = &pool.seats[i];
        if (atomic_load(&child->asleep) && atomic_exchange(&child->asleep, false))
            PyThread_release_lock(child->wake);
    }
}

static bool has_new_job(int me, uint64_t last_job) {
    const uint64_t job = atomic_load(&pool.job);
    return job != last_job && me < TEAM(job);
}

static void report(int ran) {
    if (ran) atomic_fetch_add(&pool.done, ran);
}

static void worker(void *own_seat) {
    seat *const mine = own_seat;
    const int me = (int)(mine - pool.seats);
    set_float_mode(OUR_FLOAT_MODE);
    atomic_store(&mine->thread_id, own_thread_id());
    for (;;) {
        const uint64_t job = atomic_load(&pool.job);
        const int64_t started = monotonic_ns();
        wake_children(me, TEAM(job));
        const int ran = drain(me, me);
        report(ran);
        const int64_t finished = monotonic_ns();
        bool may_steal = true;
        for (unsigned spins = 1; !has_new_job(me, job); spins++) {
            cpu_relax();
            if (spins % 16) continue;
            const int64_t waited = monotonic_ns() - finished;
            if (may_steal && waited > patience(finished - started, ran)) {
                may_steal = false;
                report(steal(me, TEAM(job), MAX_VICTIMS));
            }
            if (atomic_load(&pool.lingering) > 0 && waited < LINGER_NS) continue;
            /* Whoever clears `asleep` decides: if the parent, it releases the lock for us. */
            atomic_store(&mine->asleep, true);
            if (!has_new_job(me, job) || !atomic_exchange(&mine->asleep, false))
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

/* Keeps the workers off the caller's core. This has work only after the caller has moved. */
static void steer_workers(int team) {
    const int cpu = current_cpu();
    if (pool.steered_from != cpu) pool.steered_from = cpu, pool.steered = 0;
    for (int id; pool.steered + 1 < team; pool.steered++) {
        if (!(id = atomic_load(&pool.seats[pool.steered + 1].thread_id))) return;
        keep_off_cpu(id, cpu);
    }
}

static int run_job(int count, int team) {
    const int64_t started = monotonic_ns();
    steer_workers(team);
    atomic_store(&pool.job, WORD(++pool.jobs, count, team));
    wake_children(0, team);
    const int ran = drain(0, 0);
    int left_to_workers = count - ran;
    int64_t finished = monotonic_ns(), waited = 0;
    const int64_t worked = finished - started;
    bool may_steal = true;
    while (atomic_load(&pool.done) != pool.done_before + left_to_workers) {
        cpu_relax();
        if (may_steal && waited > patience(worked, ran)) {
            may_steal = false;
            left_to_workers -= steal(0, team, team);
            finished = monotonic_ns();
        } else if (waited > SPIN_NS + worked / 4) {
            nap();
        }
        waited = monotonic_ns() - finished;
    }
    pool.done_before += left_to_workers;
    return (left_to_workers ? FM_HELPED : 0) | (waited > STALL_NS && waited > worked) * FM_STALLED;
}

int fm_run(fm_task task, void *context, ptrdiff_t count, int threads) {
    /* Other callers, such as joblib's threads, already keep a core busy each. */
    const int others = atomic_load_explicit(&pool.callers, memory_order_relaxed) - 1;
    if (others > 0) threads -= others;
    if (threads > count) threads = (int)count;
    ptrdiff_t first = 0;
    int events = 0;
    if (threads > 1 && !atomic_exchange(&pool.taken, true)) {
        const int team = seat_team(threads);
        for (; team > 1 && first < count; first += MAX_TASKS) {
            pool.task = task, pool.context = context, pool.first = first;
            events |= run_job(count - first < MAX_TASKS ? (int)(count - first) : MAX_TASKS, team);
        }
        atomic_store_explicit(&pool.taken, false, memory_order_release);
    }
    for (; first < count; first++) task(context, first, 0);
    return events;
}

int64_t fm_worker_tasks(void) { return atomic_load(&pool.done); }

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
