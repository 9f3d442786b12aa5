/* Reading a long range in order, while the pool computes what comes next. */
#pragma once

#include "tensor/stream.h"

#define STREAM_CHUNK MIB

/* `done` counts the bytes that came before these. */
typedef bool chunk_taker(void *context, const char *data, size_t size, uint64_t done);

/* Calls `take`, on this thread, for each chunk of a range. Stops at a failure. */
MUST_CHECK bool bytes_stream(struct byte_reader from, uint64_t offset, uint64_t size,
                             chunk_taker *take, void *context);
