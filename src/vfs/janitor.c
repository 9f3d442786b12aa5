#include "vfs/janitor.h"

#include "base/clock.h"
#include "workspace/files.h"

/* The kernel sends the release of a file well within this time of its last close. */
#define RELEASE_PATIENCE (50 * MILLISECOND)

static void *run(void *context)
{
    struct janitor *janitor = context;
    while (janitor->running) {
        if (sem_wait(&janitor->call) != 0)
            continue;
        janitor->called = false;
        for (bool any_left = true; any_left && janitor->running;) {
            /* Short naps keep an unmount from having to wait for it. */
            for (int naps = 0; naps < 10 && janitor->running; naps++)
                clock_sleep(RELEASE_PATIENCE / 10);
            any_left = janitor->running && files_reopen_unreleased(janitor->ws, RELEASE_PATIENCE);
        }
    }
    return NULL;
}

bool janitor_start(struct janitor *janitor, struct workspace *ws)
{
    janitor->ws = ws;
    if (sem_init(&janitor->call, 0, 0) != 0)
        return FAIL_ERRNO("cannot make a semaphore");
    janitor->running = true;
    if ((errno = pthread_create(&janitor->thread, NULL, run, janitor)) == 0)
        return true;
    janitor->running = false;
    return FAIL_ERRNO("cannot start a thread");
}

void janitor_call(struct janitor *janitor)
{
    if (janitor->running && !atomic_exchange(&janitor->called, true))
        sem_post(&janitor->call);
}

void janitor_stop(struct janitor *janitor)
{
    if (!atomic_exchange(&janitor->running, false))
        return;
    sem_post(&janitor->call);
    pthread_join(janitor->thread, NULL);
    sem_destroy(&janitor->call);
}
