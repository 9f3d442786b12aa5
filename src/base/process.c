#include "base/process.h"

#include <signal.h>
#include <stdio.h>

#include "base/mem.h"

#define NAME_LABEL "Name:\t"
#define PROCESS_LABEL "Tgid:\t"

#define BIT(signal) ((uint64_t)1 << ((signal)-1))
/* By default these do nothing, or only stop the process. */
#define HARMLESS                                                                               \
    (BIT(SIGCHLD) | BIT(SIGCONT) | BIT(SIGURG) | BIT(SIGWINCH) | BIT(SIGSTOP) | BIT(SIGTSTP) | \
     BIT(SIGTTIN) | BIT(SIGTTOU))

bool thread_start(pthread_t *thread, void *(*run)(void *context), void *context)
{
    errno = pthread_create(thread, NULL, run, context);
    return errno == 0 || FAIL_ERRNO("cannot start a thread");
}

/* Unlike `stat` and `fd`, the file `status` takes no lock that an execve could be holding. */
static FILE *open_status(pid_t thread)
{
    char path[sizeof "/proc/-2147483648/status"];
    snprintf(path, sizeof path, "/proc/%d/status", (int)thread);
    return fopen(path, "re");
}

struct process process_of_thread(pid_t thread)
{
    struct process process = {thread, "?"};
    char line[sizeof process.name];
    FILE *status = open_status(thread);
    if (!status)
        return process;
    while (fgets(line, sizeof line, status)) {
        line[strcspn(line, "\n")] = '\0';
        if (starts_with(line, NAME_LABEL))
            snprintf(process.name, sizeof process.name, "%s", line + strlen(NAME_LABEL));
        if (starts_with(line, PROCESS_LABEL)) {
            process.id = (pid_t)strtol(line + strlen(PROCESS_LABEL), NULL, 10);
            break;
        }
    }
    fclose(status);
    return process;
}

/* Returns 0 if the line is about something else. */
static uint64_t value_of(const char *line, const char *label)
{
    return starts_with(line, label) ? strtoull(line + strlen(label), NULL, 16) : 0;
}

bool thread_is_killed(pid_t thread)
{
    FILE *status = open_status(thread);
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
