/* What `stfs diff` prints. */
#pragma once

#include "listing/rows.h"
#include "model/compare.h"

/*
 * `by_name` compares the tensors of each name. `net` is the same without what its moves explain.
 * Folded text and the groups go by the second, and all else by the first.
 */
struct differences {
    const struct model *before; /* with the tensors that no GLOB has chosen */
    struct comparison by_name, net;
    bool is_sorted; /* by the errors */
    uint64_t depth; /* sum by this many parts of the name; 0 for no sums */
    size_t width;   /* of the terminal, or 0 */
};

void buf_differences_text(struct buf *out, const struct differences *found, folding fold);
void buf_differences_json(struct buf *out, const struct differences *differences);

/* The rest is what those two use. */
enum { LONGEST_DIFFERING_NAME = 1000 };
void buf_groups_text(struct buf *out, const struct differences *found);
void json_put_groups(struct buf *out, const char *key, const struct differences *found);
