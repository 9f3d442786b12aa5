/*
 * The few buffers that all transpositions share. A row of a transposed matrix costs a read for
 * each row of its input, so a band of neighbouring columns is read at once and kept here.
 */
#pragma once

#include "base/mem.h"

#define BAND_SIZE (16 * MIB)

struct band {
    char *data; /* BAND_SIZE bytes */
    /* The rows of the result that it serves, counted through all matrices. It may be none. */
    uint64_t first, count;
};

/*
 * The band that `owner` had last if it is still there, and else an empty one. NULL if all are in
 * use, or memory is short; that is no failure. An owner claims one at a time.
 */
struct band *band_claim(const void *owner);
/* One that is `spent` is the next to be given to another owner. */
void band_return(struct band *band, bool spent);
/* Frees the band of an owner that is going away. */
void band_forget(const void *owner);
