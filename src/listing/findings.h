/* The lines in which `stfs check` lists tensors. */
#pragma once

#include "listing/rows.h"

struct nonfinite {
    const char *name;
    uint64_t nan, inf;
};
typedef VEC(struct nonfinite) nonfinite_list;

/* The first few lines, each with any `what` after the name, and then how many remain. */
void buf_first_names(struct buf *out, struct row_style style, const string_list *names,
                     const char *what);
/* Ends with one line on whether it matters. */
void buf_misalignment(struct buf *out, const string_list *names, bool fold);
/* A line for each run of like names, with the sums of their counts. */
void buf_folded_nonfinite(struct buf *out, const nonfinite_list *found);
