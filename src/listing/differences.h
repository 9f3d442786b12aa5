/* What `stfs diff` prints. */
#pragma once

#include "model/compare.h"

/*
 * `by_name` compares the tensors of each name. `net` is the same without what its moves explain.
 * Folded text lists the second, and all else the first.
 */
struct differences {
    const struct model *before;
    struct comparison by_name, net;
};

void buf_differences_text(struct buf *out, const struct differences *found, bool fold);
void buf_differences_json(struct buf *out, const struct differences *differences);
