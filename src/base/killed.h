/* Whether another process is about to die. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

/*
 * True if a signal is pending that will end the thread as soon as it runs. One that is handled,
 * ignored or blocked does not count, and in doubt the answer is no. It reads /proc/THREAD/status.
 */
bool thread_is_killed(pid_t thread);
