/* Where a read puts its bytes. */
#pragma once

#include <stdatomic.h>

#include "expr/expr.h"

struct read_sink {
    /* Offered a range that lies in one file, to take it without a copy. May decline. */
    bool (*take_range)(struct read_sink *sink, struct file file, uint64_t offset, size_t size);
    bool taken;
    char *bytes; /* otherwise they are here, until sink_free() */
    size_t size;
    atomic_bool *lender; /* set if they are only lent; it is cleared to give them back */
};

MUST_CHECK bool sink_fill(struct read_sink *sink, const struct byte_reader *reader,
                          uint64_t offset);
void sink_free(struct read_sink *sink);
