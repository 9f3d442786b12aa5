#include "ops/exit.h"

enum exit_status exit_with(enum exit_status otherwise)
{
    notice_last_error();
    /* What a model that is in use means depends on whether it was to be mounted or edited. */
    if (last_error()->blame == ERROR_REQUEST)
        return EXIT_USAGE;
    return last_error()->blame == ERROR_SOURCE ? EXIT_BAD_SOURCE : otherwise;
}
