#include "ops/exit.h"

#include "base/report.h"

/* What a model that is in use means depends on whether it was to be mounted or edited. */
static const enum exit_status statuses[] = {
    [ERROR_REQUEST] = EXIT_USAGE,
    [ERROR_SOURCE] = EXIT_BAD_SOURCE,
};

enum exit_status exit_with(enum exit_status otherwise)
{
    size_t blame = last_error()->blame;
    notice_last_error();
    return blame < COUNT_OF(statuses) && statuses[blame] ? statuses[blame] : otherwise;
}
