/* How a command ends. */
#pragma once

#include "base/report.h"

enum exit_status {
    EXIT_OK = 0,
    EXIT_FINDINGS = 1,
    EXIT_USAGE = 2,
    EXIT_BAD_SOURCE = 3,
    EXIT_CANNOT_MOUNT = 4,
    EXIT_EDITS_KEPT = 5,
};

/* Reports the last error. Returns the status for its class, or `otherwise` if there is none. */
enum exit_status exit_with(enum exit_status otherwise);
/* Reports what is wrong with the command line. */
#define exit_refusing(...) (notice(__VA_ARGS__), EXIT_USAGE)
