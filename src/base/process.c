#include "base/process.h"

#include <stdio.h>

#include "base/mem.h"

#define NAME_LABEL "Name:\t"
#define PROCESS_LABEL "Tgid:\t"

/* Unlike `stat` and `fd`, the file `status` takes no lock that an execve could be holding. */
struct process process_of_thread(pid_t thread)
{
    struct process process = {thread, "?"};
    char path[sizeof "/proc/-2147483648/status"], line[sizeof process.name];
    snprintf(path, sizeof path, "/proc/%d/status", (int)thread);
    FILE *status = fopen(path, "re");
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
