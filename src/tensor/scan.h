/*
 * One pass over a tensor, or over two in step, in blocks that stay in the processor's cache.
 *
 * A large tensor is cut into *parts*, which the pool visits side by side. Where they meet follows
 * from the specs and `most_parts` alone, so no sum depends on the number of threads.
 */
#pragma once

#include "tensor/stream.h"

enum { SCAN_BLOCK = 1024, SCAN_PARTS = 256 };
/* For sums that a merge stores. Other parts would round them otherwise, and give another model. */
enum { SCAN_STORED_PARTS = 2 };

/* 1 to SCAN_BLOCK elements of each tensor. */
struct scan_block {
    const void *a, *b;
    size_t count;
    uint64_t first; /* its place in the tensors */
    size_t part;
};

struct scan {
    const struct tensor_reader *a, *b; /* `b` is NULL, or has as many elements; none is F6 */
    /* Gets the blocks of each part in order. */
    void (*visit)(void *state, struct scan_block block);
    void *state;
    size_t most_parts; /* 0 counts as 1 */
    /*
     * If set, each later part is visited with a copy of the state as it began, and those are added
     * to the state in order. If not, all parts share the state.
     */
    void (*merge)(void *state, const void *later);
    size_t state_size;
};

size_t scan_count_parts(const struct scan *scan);
/* Counts the bytes of `a` as progress. */
MUST_CHECK bool scan_run(const struct scan *scan);

/* As decode_f64() for at most SCAN_BLOCK elements, but also for ggml's blocks. */
void scan_widen(const struct dtype *dtype, const void *data, size_t count, double *values);
/* The same with one value for each element, so C64 gives magnitudes. */
void scan_decode(const struct dtype *dtype, const void *data, size_t count, double *values);
