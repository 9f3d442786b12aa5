/* stfs under the names by which mount(8) and umount(8) call it. */
#pragma once

#include "cli/cli.h"

bool is_helper_name(const char *program);
/* Takes the helpers' command line, and returns an exit status as mount(8) defines them. */
int run_helper(int count, char **arguments);
