#include <stdio.h>

#include "base/report.h"
#include "cli/cli.h"

enum exit_status exit_with(enum exit_status status)
{
    notice_last_error();
    return status;
}

enum exit_status exit_unopened(const struct opening *opening)
{
    if (opening->failure == FAILED_SOURCE)
        return exit_with(EXIT_BAD_SOURCE);
    if (opening->purpose == OPEN_TO_MOUNT)
        return exit_with(EXIT_CANNOT_MOUNT);
    return exit_with(EXIT_EDITS_KEPT);
}

enum exit_status exit_printing(struct buf *out, enum exit_status status)
{
    if (!buf_ok(out))
        return exit_with(EXIT_BAD_SOURCE);
    /* main() looks for errors once, when it closes the stream. */
    fwrite(out->data, 1, out->length, stdout);
    return status;
}
