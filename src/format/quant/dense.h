/* A quantised source as the dense model that it stands for. */
#pragma once

#include "format/source.h"

static inline bool is_dense_dtype(const struct dtype *dtype)
{
    return dtype->kind == KIND_FLOAT && dtype->bits >= 16;
}

/*
 * Replaces each group of tensors by its dense tensor, and drops the markers. A source that is not
 * quantised stays as it is.
 */
MUST_CHECK bool dense_replace_groups(struct source *source, struct source_options options);
void dense_free(struct dense *dense);

/* For a tensor that has a `group`. */
MUST_CHECK bool dense_read(const struct tensor *tensor, void *data, size_t size, uint64_t offset);
/* Whether it has values that are too large for its dtype. Only one thread at a time may ask. */
MUST_CHECK bool dense_overflows(const struct tensor *tensor, bool *overflows);

/* Text that differs between any two ways to read the same stored tensors. */
void buf_dense_recipe(struct buf *out, const struct tensor *tensor);
