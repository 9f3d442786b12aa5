/*
 * Computing the next bytes of a file while its reader is busy with the last. One that reads in
 * order leaves a core free, so this makes a cast or a merge about as fast to read as stored bytes.
 */
#pragma once

#include <stdatomic.h>

#include "tensor/stream.h"
#include "vfs/sink.h"

/* All zeros is one for a file that has just been opened. */
struct read_ahead {
    atomic_bool in_use; /* by one request at a time; any other does without */
    uint64_t expected_offset;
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
