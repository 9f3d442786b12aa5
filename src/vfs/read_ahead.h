/*
 * Computing the next bytes of a file while its reader is busy with the last. So even one reader
 * keeps all threads of the pool at work.
 */
#pragma once

#include <pthread.h>

#include "tensor/stream.h"
#include "vfs/sink.h"

/* All zeros is one for a file that has just been opened. */
struct read_ahead {
    pthread_mutex_t lock;
    uint64_t expected_offset; /* of the requests that the ring does not serve */
    unsigned streak;
    struct ring *ring;
};

/*
 * Fills a sink, whose size is set, from a reader whose bytes never change. Every call for one file
 * has the same reader, which must last until read_ahead_free().
 */
MUST_CHECK bool read_ahead_fill(struct read_ahead *ahead, const struct byte_reader *reader,
                                uint64_t offset, struct read_sink *sink);
void read_ahead_free(struct read_ahead *ahead);
