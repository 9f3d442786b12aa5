#include "base/killed.h"

#include <signal.h>
#include <stdio.h>

#include "base/mem.h"

#define BIT(signal) ((uint64_t)1 << ((signal)-1))
/* By default these do nothing, or only stop the process. */
#define HARMLESS                                                                               \
    (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGURG) | BIT(SIGWINCH) | BIT(SIGSTOP) | BIT(SIGTSTP) | \
     BIT(SIGTTIN) | BIT(SIGTTOU))

/* Returns 0 if the line is about something else. */
static uint64_t value_of(const char *line, const char *label)
{
    return starts_with(line, label) ? strtoull(line + strlen(label), NULL, 16) : 0;
}

bool thread_is_killed(pid_t thread)
{
    char path[sizeof "/proc/-2147483648/status"];
    snprintf(path, sizeof path, "/proc/%d/status", (int)thread);
    FILE *status = fopen(path, "re");
    if (!status)
        return false;
    AUTO_FREE char *line = NULL;
    size_t capacity = 0;
    uint64_t pending = 0, survived = HARMLESS;
    while (getline(&line, &capacity, status) > 0) {
        pending |= value_of(line, "SigPnd:") | value_of(line, "ShdPnd:");
        survived |=
            value_of(line, "SigBlk:") | value_of(line, "SigIgn:") | value_of(line, "SigCgt:");
        /* A debugger can swallow any other signal. */
        if (value_of(line, "TracerPid:"))
            survived |= ~BIT(SIGKILL);
    }
    bool read_whole = feof(status);
    fclose(status);
    return read_whole && pending & ~survived;
}
