/* One pass over a tensor, or over two in step, in blocks that stay in the processor's cache. */
#pragma once

#include "tensor/stream.h"

enum { SCAN_BLOCK = 1024 };

/* Aligns a state, so that two threads do not write to one cache line. */
#define SCAN_STATE __attribute__((aligned(128)))

/* 1 to SCAN_BLOCK elements of each tensor. */
struct scan_block {
    const void *a, *b;
    size_t count;
    uint64_t first; /* its place in the tensors */
};

struct scan {
    const struct tensor_reader *a, *b; /* `b` is NULL, or has as many elements; none is F6 */
    /* Gets the blocks in order. */
    void (*visit)(void *state, struct scan_block block);
    void *state;
    /*
     * If set, the later half of a large tensor is visited with this, on a second thread. Where the
     * halves meet follows from the specs alone.
     */
    void *later_state;
};

/* Counts the bytes of `a` as progress. */
MUST_CHECK bool scan_run(const struct scan *scan);

/* One value for each of at most SCAN_BLOCK elements: as decode_f64(), but C64 gives magnitudes. */
void scan_decode(const struct dtype *dtype, const void *data, size_t count, double *values);
