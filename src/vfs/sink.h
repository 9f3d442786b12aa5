/* Where a read puts its bytes. */
#pragma once

#include <pthread.h>

#include "expr/expr.h"

struct read_sink {
    /* Offered a range that lies in one file, to take it without a copy. May decline. */
    bool (*take_range)(struct read_sink *sink, struct file file, uint64_t offset, size_t size);
    bool taken;
    char *bytes; /* otherwise they are here, until sink_free() */
    size_t size;
    pthread_mutex_t *lender; /* set if they are only lent; unlocking it gives them back */
};

MUST_CHECK bool sink_fill(struct read_sink *sink, const struct byte_reader *reader,
                          uint64_t offset);
void sink_free(struct read_sink *sink);
