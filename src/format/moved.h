/* Finding the tensors that two models both have, but under other names. */
#pragma once

#include "format/source.h"

typedef VEC(const struct tensor *) tensor_list;

/* The two have the same dtype, shape and bytes. */
struct moved_tensor {
    const struct tensor *before, *after;
};
typedef VEC(struct moved_tensor) moved_tensors;

/* The tensors of one model that the other lacks, or has otherwise, under their names. */
struct unmatched {
    const struct source *source;
    tensor_list tensors;
};

/* Each tensor is in at most one pair. The pairs are in the order of `before`. */
MUST_CHECK bool find_moved(moved_tensors *moved, const struct unmatched *before,
                           const struct unmatched *after);
