/* Which program a thread belongs to. */
#pragma once

#include <sys/types.h>

struct process {
    pid_t id;
    char name[64];
};

/* For a thread that this process cannot see, the name is "?". */
struct process process_of_thread(pid_t thread);
