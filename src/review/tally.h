/* A count of files for a message, with the names of the first few. */
#pragma once

#include "base/buf.h"

struct tally {
    size_t count;
    struct buf names;
};

static inline void tally_add(struct tally *tally, const char *path)
{
    enum { NAMES_SHOWN = 20 };
    if (++tally->count <= NAMES_SHOWN)
        buf_printf(&tally->names, "%s%s", tally->count > 1 ? ", " : "", path);
    else if (tally->count == NAMES_SHOWN + 1)
        buf_str(&tally->names, ", ...");
}

static inline void tally_free(struct tally *tally)
{
    buf_free(&tally->names);
}
#define AUTO_TALLY CLEANUP(tally_free)
