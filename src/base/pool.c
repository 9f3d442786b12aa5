#include "base/pool.h"

#include <signal.h>

#include "base/clock.h"
#include "base/processors.h"
#include "base/report.h"

/* How often a thread that waits shows the progress of the others, and looks for a cancellation. */
#define REPORT_INTERVAL (50 * MILLISECOND)

struct running_task {
    struct progress_sink sink;
    struct job *job;
    uint64_t index;
    bool is_on_worker;
    struct progress_sink *outer; /* where this thread's progress went before */
    struct running_task *other;
};

/* The lock also guards the pool's members of every job. It is never held while a task runs. */
static struct pool {
    pthread_mutex_t lock;
    pthread_cond_t has_work;
    struct job *jobs; /* the one that has waited longest for a worker comes first */
    unsigned workers, idle;
} pool = {PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};

static atomic_uint thread_limit;

void pool_set_threads(unsigned count)
{
    pthread_mutex_lock(&pool.lock);
    thread_limit = (unsigned)min_u64(count ? count : processors_usable(), POOL_THREADS_MAX);
    pthread_cond_broadcast(&pool.has_work);
    pthread_mutex_unlock(&pool.lock);
}

unsigned pool_threads(void)
{
    if (!thread_limit)
        pool_set_threads(0);
    return thread_limit;
}

uint64_t pool_window(void)
{
    return max_u64(8, 2 * (uint64_t)pool_threads());
}

static bool takes_workers(const struct job *job)
{
    return job->window > 1;
}

static bool can_start_task(const struct job *job)
{
    return job->next < job->end && job->next - job->first < job->window;
}

static uint64_t first_unfinished(const struct job *job)
{
    uint64_t first = job->next;
    for (const struct running_task *task = job->running; task; task = task->other)
        first = min_u64(first, task->index);
    return first;
}

/* Has the lock. */
static void note_failure(struct job *job, uint64_t index)
{
    if (index >= job->end)
        return;
    job->end = index;
    job->error = *last_error();
}

/* For the thread that waits, without the lock. */
static void report_progress(struct job *job)
{
    if (progress_add(atomic_exchange(&job->unreported, 0)))
        return;
    pthread_mutex_lock(&pool.lock);
    note_failure(job, 0);
    pthread_mutex_unlock(&pool.lock);
}

static bool add_progress(struct progress_sink *sink, uint64_t amount)
{
    struct running_task *task = (struct running_task *)sink;
    task->job->unreported += amount;
    if (!task->is_on_worker) {
        progress_divert(task->outer);
        report_progress(task->job);
        progress_divert(sink);
    }
    return task->index < task->job->end;
}

static void call_worker(const struct job *job);

/* Has the lock, but not while the task runs. */
static void run_task(struct job *job, bool is_on_worker)
{
    struct running_task task = {{add_progress}, job, job->next++, is_on_worker, NULL, job->running};
    job->running = &task;
    call_worker(job);
    pthread_mutex_unlock(&pool.lock);

    task.outer = progress_divert(&task.sink);
    bool succeeded = job->task(job->context, task.index);
    progress_divert(task.outer);

    pthread_mutex_lock(&pool.lock);
    if (!succeeded)
        note_failure(job, task.index);
    struct running_task **link = &job->running;
    while (*link != &task)
        link = &(*link)->other;
    *link = task.other;
    pthread_cond_signal(&job->task_ended);
}

/* What points to a job of the list, or for NULL, the list's end. */
static struct job **link_to(const struct job *job)
{
    struct job **link = &pool.jobs;
    while (*link != job)
        link = &(*link)->later;
    return link;
}

/* Jobs take turns, so that a long commit does not starve a reader. */
static struct job *choose_job(void)
{
    struct job *job = pool.jobs;
    while (job && !can_start_task(job))
        job = job->later;
    if (job) {
        *link_to(job) = job->later;
        job->later = NULL;
        *link_to(NULL) = job;
    }
    return job;
}

static void *work(void *unused)
{
    pthread_mutex_lock(&pool.lock);
    while (pool.workers < thread_limit) {
        struct job *job = choose_job();
        if (job) {
            run_task(job, true);
            continue;
        }
        pool.idle++;
        pthread_cond_wait(&pool.has_work, &pool.lock);
        pool.idle--;
    }
    pool.workers--;
    pthread_mutex_unlock(&pool.lock);
    return NULL;
}

/* A failure only costs time. A sanitizer needs SIGSEGV to make its report. */
static void start_worker(void)
{
    sigset_t blocked, before;
    pthread_t thread;
    sigfillset(&blocked);
    sigdelset(&blocked, SIGSEGV);
    pthread_sigmask(SIG_SETMASK, &blocked, &before);
    if (pthread_create(&thread, NULL, work, NULL) == 0) {
        pthread_setname_np(thread, "stfs-pool");
        pthread_detach(thread);
        pool.workers++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* Has the lock. One is enough, since each that takes a task calls the next. */
static void call_worker(const struct job *job)
{
    if (!takes_workers(job) || !can_start_task(job))
        return;
    if (pool.idle)
        pthread_cond_signal(&pool.has_work);
    else if (pool.workers + 1 < thread_limit)
        start_worker();
}

/* The child of a fork has none of the other threads, so it starts its own. */
static void forget_workers(void)
{
    pool = (struct pool){PTHREAD_MUTEX_INITIALIZER, PTHREAD_COND_INITIALIZER};
}

static void prepare_pool(void)
{
    if (pthread_atfork(NULL, NULL, forget_workers) != 0)
        pool_set_threads(1);
    pool_threads();
}

void job_begin(struct job *job, uint64_t first)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    assert(job->window && first <= job->count);
    job->first = job->next = first;
    job->end = job->count;
    job->task_ended = (pthread_cond_t)PTHREAD_COND_INITIALIZER;
    if (!takes_workers(job))
        return;
    pthread_once(&once, prepare_pool);
    pthread_mutex_lock(&pool.lock);
    *link_to(NULL) = job;
    pthread_mutex_unlock(&pool.lock);
}

/* Has the lock. */
static void abandon_tasks(struct job *job)
{
    job->end = 0;
    while (job->running)
        pthread_cond_wait(&job->task_ended, &pool.lock);
}

void job_move(struct job *job, uint64_t first)
{
    assert(first <= job->count);
    pthread_mutex_lock(&pool.lock);
    /* No place is used again while a task is still putting its result there. */
    if (first < job->first || first > min_u64(first_unfinished(job), job->end)) {
        abandon_tasks(job);
        job->next = first;
        job->end = job->count;
    }
    job->first = first;
    call_worker(job);
    pthread_mutex_unlock(&pool.lock);
}

bool job_await(struct job *job, uint64_t end)
{
    assert(end <= job->count && end - job->first <= job->window);
    for (bool is_done = false; !is_done;) {
        pthread_mutex_lock(&pool.lock);
        is_done = first_unfinished(job) >= min_u64(end, job->end);
        if (!is_done && can_start_task(job)) {
            run_task(job, false);
        } else if (!is_done) {
            struct timespec deadline = time_to_spec(clock_steady() + REPORT_INTERVAL);
            pthread_cond_clockwait(&job->task_ended, &pool.lock, CLOCK_MONOTONIC, &deadline);
        }
        pthread_mutex_unlock(&pool.lock);
        if (!is_done || job->unreported)
            report_progress(job);
    }
    if (end <= job->end)
        return true;
    pthread_mutex_lock(&pool.lock);
    *last_error() = job->error;
    pthread_mutex_unlock(&pool.lock);
    return false;
}

void job_end(struct job *job)
{
    pthread_mutex_lock(&pool.lock);
    abandon_tasks(job);
    if (takes_workers(job))
        *link_to(job) = job->later;
    pthread_mutex_unlock(&pool.lock);
    pthread_cond_destroy(&job->task_ended);
}

bool parallel_for(uint64_t count, pool_task *task, void *context)
{
    if (count <= 1)
        return !count || task(context, 0);
    struct job job = {task, context, count, count};
    job_begin(&job, 0);
    bool ok = job_await(&job, count);
    job_end(&job);
    return ok;
}
