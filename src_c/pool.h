/* One process-wide pool of worker threads. Nothing here needs the GIL. */
#ifndef FASTMLP_POOL_H
#define FASTMLP_POOL_H

#include <stddef.h>
#include <stdint.h>

#define FM_MAX_THREADS 256

/* `thread` is below the call's thread count, and no two running tasks of a call share it. */
typedef void (*fm_task)(void *context, ptrdiff_t index, int thread);

/* Between these two, the caller counts as busy and computes in our floating-point mode. */
uint64_t fm_enter(void);
void fm_leave(uint64_t saved_mode);

enum {
    FM_HELPED = 1, /* a worker ran a task */
    FM_STALLED = 2 /* the caller waited so long that a worker seems to have lost its core */
};

/* Runs tasks 0 to count - 1, on at most `threads` threads, the caller's included.
 * Returns the events that happened. */
int fm_run(fm_task task, void *context, ptrdiff_t count, int threads);

/* While the sum of all changes is positive, idle workers wait briefly before they sleep. */
void fm_linger(int change);

void fm_forget_workers(void); /* for the child of a fork */
int64_t fm_nanoseconds(void);
int64_t fm_worker_tasks(void); /* how many tasks workers have run */

#endif
