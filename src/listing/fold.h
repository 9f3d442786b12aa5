/* Folding names that differ only in their numbers, as in model.layers.{0..29}.mlp.up_proj.weight.
 */
#pragma once

#include "base/mem.h"

struct fold_entry {
    const char *name;
    const char *to;     /* a second name, whose numbers must keep step with the first's; or NULL */
    const char *detail; /* only entries that agree in this are folded together; or NULL */
};
typedef VEC(struct fold_entry) fold_entries;

struct fold {
    struct fold_entry text;
    size_t count; /* of the entries that it stands for */
};

/* All zeros is an empty one. */
struct folding {
    VEC(struct fold) folds; /* in the order of their first entries */
    size_t *fold_of;        /* for each entry, the position of its fold */
    struct arena arena;
};
void folding_free(struct folding *folding);
#define AUTO_FOLDING CLEANUP(folding_free)

/*
 * A fold's braces spell exactly its entries. Unless `wanted`, each entry stays a fold of its own.
 * The result may point to the entries' texts. Free it either way.
 */
MUST_CHECK bool fold_names(struct folding *folding, const fold_entries *entries, bool wanted);
