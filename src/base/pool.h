/*
 * The threads that compute. A *job* is a row of numbered *tasks*, which are started in order.
 *
 * Whoever waits for a job runs its tasks too, and no others. So a task may start a job of its own,
 * and a job ends even if every worker is busy or none can be started.
 *
 * A job ends as it would on one thread: it has the error of its lowest failing task, and all tasks
 * before that one have run. progress_add() in a task counts for the thread that waits, and fails
 * once that thread is cancelled or the task is no longer wanted. A task has none of that thread's
 * locks, and gives no notices.
 */
#pragma once

#include <pthread.h>
#include <stdatomic.h>

#include "base/error.h"

enum { POOL_THREADS_MAX = 1024 };

/* How many threads work on a job, with the one that waits. 0 is one for each usable processor. */
void pool_set_threads(unsigned count);
unsigned pool_threads(void);

typedef bool pool_task(void *context, uint64_t index);

/* Runs the tasks below `count`. A single one starts no thread. */
MUST_CHECK bool parallel_for(uint64_t count, pool_task *task, void *context);

/*
 * A job whose results are taken in order. Only the `window` tasks from the first that is still
 * needed may run, so task n can leave its result in place n modulo `window`. One thread at a time
 * may call the functions below.
 */
struct job {
    pool_task *task;
    void *context;
    uint64_t count;
    uint64_t window; /* with 1, no worker takes part */

    /* The rest is the pool's. */
    uint64_t first, next;
    _Atomic uint64_t end; /* tasks from here on are not wanted, as after a failure here */
    _Atomic uint64_t unreported;
    struct running_task *running;
    struct job *later;
    pthread_cond_t task_ended;
    struct error error;
};

/* A window that keeps all threads busy, also if results come in bursts. */
uint64_t pool_window(void);

/* The job has its first four members, and zeros. It stays in its place until job_end(). */
void job_begin(struct job *job, uint64_t first);
/* Gives up the results before `first`. A jump back, or past a failure, starts anew from there. */
void job_move(struct job *job, uint64_t first);
/* Waits for the tasks of the window that are below `end`. */
MUST_CHECK bool job_await(struct job *job, uint64_t end);
/* Abandons what is left, and waits for the tasks that are running. Keeps the last error. */
void job_end(struct job *job);
