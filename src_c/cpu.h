/* A thread's floating-point mode, its ways of waiting, the clock, and where a worker may run.
 *
 * Our mode rounds to nearest, traps nothing and flushes subnormals to zero: L2 drives unused
 * weights into that range, where arithmetic is many times slower. */
#ifndef FASTMLP_CPU_H
#define FASTMLP_CPU_H

#include <stdint.h>

#if defined(__x86_64__) || defined(_M_X64)
#include <xmmintrin.h>

#define OUR_FLOAT_MODE 0x9FC0 /* MXCSR: flush to zero, denormals are zero, all traps masked */
static inline uint64_t float_mode(void) { return _mm_getcsr(); }
static inline void set_float_mode(uint64_t mode) { _mm_setcsr((unsigned)mode); }
static inline void cpu_relax(void) { _mm_pause(); }

#elif defined(__aarch64__)

#define OUR_FLOAT_MODE (1 << 24) /* FPCR: flush to zero */
static inline uint64_t float_mode(void) {
    uint64_t mode;
    __asm__ volatile("mrs %0, fpcr" : "=r"(mode));
    return mode;
}
static inline void set_float_mode(uint64_t mode) { __asm__ volatile("msr fpcr, %0" : : "r"(mode)); }
static inline void cpu_relax(void) { __asm__ volatile("yield"); }

#else

#define OUR_FLOAT_MODE 0
static inline uint64_t float_mode(void) { return 0; }
static inline void set_float_mode(uint64_t mode) { (void)mode; }
static inline void cpu_relax(void) {}

#endif

/* monotonic_ns() never runs backwards. nap() frees the core for 50 microseconds, or for the
 * shortest time above that which the system offers. */
#ifdef _WIN32
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

static inline int64_t monotonic_ns(void) {
    LARGE_INTEGER ticks, per_second;
    QueryPerformanceCounter(&ticks);
    QueryPerformanceFrequency(&per_second);
    return (int64_t)((double)ticks.QuadPart * (1e9 / (double)per_second.QuadPart));
}

/* Sleep and timed locks wait for the next tick of the system, up to 15.6 ms away. */
static inline void nap(void) {
    const DWORD high_resolution = 2; /* which headers for Windows before 10 do not name */
    const LARGE_INTEGER from_now = {.QuadPart = -500}; /* in units of 100 ns */
    const HANDLE timer = CreateWaitableTimerExW(NULL, NULL, high_resolution, TIMER_ALL_ACCESS);
    if (timer && SetWaitableTimer(timer, &from_now, 0, NULL, NULL, FALSE))
        WaitForSingleObject(timer, INFINITE);
    else
        SwitchToThread();
    if (timer) CloseHandle(timer);
}

#else
#include <time.h>

static inline int64_t monotonic_ns(void) {
    struct timespec now;
#ifdef __APPLE__
    clock_gettime(CLOCK_UPTIME_RAW, &now); /* its CLOCK_MONOTONIC counts whole microseconds */
#else
    clock_gettime(CLOCK_MONOTONIC, &now);
#endif
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

static inline void nap(void) { nanosleep(&(struct timespec){.tv_nsec = 50000}, NULL); }

#endif

#ifdef __linux__
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

static inline int own_thread_id(void) { return (int)syscall(SYS_gettid); }
static inline int current_cpu(void) { return sched_getcpu(); }

/* Lets a thread run wherever the caller may, except on `cpu`. In a virtual machine Linux takes a
 * halted core for a busy one, and would wake the thread on the caller's own. */
static inline void keep_off_cpu(int thread_id, int cpu) {
    cpu_set_t allowed;
    if (cpu < 0 || cpu >= CPU_SETSIZE || sched_getaffinity(0, sizeof allowed, &allowed)) return;
    if (CPU_COUNT(&allowed) > 1) CPU_CLR(cpu, &allowed);
    sched_setaffinity(thread_id, sizeof allowed, &allowed);
}

#else

static inline int own_thread_id(void) { return 0; }
static inline int current_cpu(void) { return 0; }
static inline void keep_off_cpu(int thread_id, int cpu) { (void)thread_id, (void)cpu; }

#endif
#endif
