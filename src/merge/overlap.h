/* Merging only the leading rows and channels that tensors of different shapes share. */
#pragma once

#include "expr/expr.h"

/* How far the shared part reaches on the first two axes. */
struct overlap {
    uint64_t extents[2];
};

/* Whether two tensors have elements, and differ at most on those axes. */
bool specs_overlap(const struct spec *a, const struct spec *b);
struct overlap overlap_of(const struct spec *spec);
void overlap_narrow(struct overlap *overlap, const struct spec *spec);
uint64_t overlap_count(struct overlap overlap, const struct spec *spec);

/* The shared part of a tensor. */
MUST_CHECK struct expr *overlap_cut(struct overlap overlap, struct expr *whole,
                                    const struct spec *spec);
/* The tensor with `part` in the place of that. */
MUST_CHECK struct expr *overlap_paste(struct overlap overlap, struct expr *whole,
                                      const struct spec *spec, struct expr *part);
