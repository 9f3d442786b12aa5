/*
 * Waiting for many files at once. On network storage each first read takes a round trip and no
 * processor, so these threads are not the pool's.
 */
#pragma once

#include "base/util.h"

/* Calls `fetch` for each index below `count`. It keeps what it finds, and any failure, itself. */
void overlap_waits(size_t count, void (*fetch)(void *context, size_t index), void *context);
