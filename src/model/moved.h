/* Finding the tensors that two models both have, but under other names. */
#pragma once

#include "model/model.h"

typedef VEC(const struct tensor *) tensor_list;

/* The two have the same dtype, shape and bytes. */
struct moved_tensor {
    const struct tensor *before, *after;
};
typedef VEC(struct moved_tensor) moved_tensors;

/* The tensors of one model that the other lacks, or has otherwise, under their names. */
struct unmatched {
    const struct model *model;
    tensor_list tensors;
};

/* Each tensor is in at most one pair. The pairs are in the order of `before`. */
MUST_CHECK bool find_moved(moved_tensors *moved, const struct unmatched *before,
                           const struct unmatched *after);

/* What the two halves of that search share. */
MUST_CHECK bool moved_add_if_equal(moved_tensors *moved, const struct tensor *before,
                                   const struct tensor *after);
MUST_CHECK bool find_moved_along(moved_tensors *moved, const struct model *before,
                                 const struct model *after);

static inline bool starts_name_part(const char *name, size_t at)
{
    return !at || name[at - 1] == '.' || name[at - 1] == '/';
}

/* The lengths of the starts of two names, without the whole parts that both end in. */
struct stems {
    size_t from, to;
};
struct stems stems_of_move(const char *from, const char *to);
