#include "base/process.h"

#include <dirent.h>
#include <stdio.h>
#include <unistd.h>

#include "base/path.h"

/* Past this, looking would slow every close down. */
enum { DESCRIPTORS_EXAMINED = 256 };

bool process_may_have_open(pid_t process, const char *path)
{
    char target[PATH_MAX];
    snprintf(target, sizeof target, "/proc/%d/fd", (int)process);
    DIR *descriptors = opendir(target);
    if (!descriptors)
        return errno != ENOENT || process <= 0;
    bool found = false;
    size_t length = strlen(path), examined = 0;
    for (const struct dirent *entry; !found && (entry = readdir(descriptors));) {
        ssize_t got = readlinkat(dirfd(descriptors), entry->d_name, target, sizeof target);
        found = ++examined > DESCRIPTORS_EXAMINED || (got < 0 && errno == EACCES) ||
                (got == (ssize_t)length && memcmp(target, path, length) == 0);
    }
    closedir(descriptors);
    return found;
}
