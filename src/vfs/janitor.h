/* The thread that finds out which closes were not the last after all. See files_flush(). */
#pragma once

#include <semaphore.h>

#include "workspace/workspace.h"

/* All zeros is one that has not been started. */
struct janitor {
    struct workspace *ws;
    pthread_t thread;
    sem_t call;
    atomic_bool running, called;
};

MUST_CHECK bool janitor_start(struct janitor *janitor, struct workspace *ws);
/* These do nothing unless it is running. */
void janitor_call(struct janitor *janitor);
void janitor_stop(struct janitor *janitor);
