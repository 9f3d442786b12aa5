/* Threads: starting one, and what /proc/THREAD/status says of another process's. */
#pragma once

#include <pthread.h>

#include "base/util.h"

MUST_CHECK bool thread_start(pthread_t *thread, void *(*run)(void *context), void *context);

struct process {
    pid_t id;
    char name[64];
};

/* For a thread that this process cannot see, the name is "?". */
struct process process_of_thread(pid_t thread);

/*
 * True if a signal is pending that will end the thread as soon as it runs. One that is handled,
 * ignored or blocked does not count, and in doubt the answer is no.
 */
bool thread_is_killed(pid_t thread);
