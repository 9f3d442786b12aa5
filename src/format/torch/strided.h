/* Tensors whose bytes do not lie in their file as they are: views, swapped and encoded ones. */
#pragma once

#include "format/source.h"
#include "format/torch/gather.h"

/* What is done to each element. */
enum { STRIDED_SWAP = 1, STRIDED_NEGATE = 2, STRIDED_CONJUGATE = 4 };

struct strided {
    uint32_t changes, rank;
    const struct latin1 *text; /* set if the file has its elements as this text */
    struct axis axes[];
};

/*
 * Describes a tensor that is not empty, in the simplest terms that give the same elements. Leaves
 * `strided` unset if they lie in the file as they are.
 */
MUST_CHECK bool strided_describe(struct source *source, struct tensor *tensor,
                                 const struct axis *axes, size_t rank, unsigned changes,
                                 const struct latin1 *text);

MUST_CHECK bool strided_read(const struct source *source, const struct tensor *tensor, void *data,
                             size_t size, uint64_t offset);

void windows_free(struct windows *windows);
