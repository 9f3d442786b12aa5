#pragma once

#include <sys/types.h>

#include "base/util.h"

/* False only if it is certain that the process has no descriptor of the file at the real `path`. */
bool process_may_have_open(pid_t process, const char *path);
