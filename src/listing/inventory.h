/* What a model holds, as `stfs ls` and .as/summary.txt show it. */
#pragma once

#include "format/quant_summary.h"
#include "tensor/measure.h"

struct listed_tensor {
    const char *name;
    const struct spec *spec; /* NULL for a staged tensor whose dtype and shape cannot be told */
    uint64_t size;
    const struct stats *stats; /* NULL unless it has been measured */
    bool is_missing;           /* only its header is there */
};

/* It owns its lists, but nothing in them. */
struct inventory {
    const struct model *model;
    VEC(struct listed_tensor) tensors;
    VEC(struct pair) ties; /* from each name to its tensor's */
    uint64_t depth;        /* sum by this many parts of the name; 0 for no sums */
    bool fold, with_stats;
    size_t width; /* of the terminal, or 0 */
    struct quant_summary quantisation;
};
void inventory_free(struct inventory *inventory);
#define AUTO_INVENTORY CLEANUP(inventory_free)

/* These two need not be followed by buf_ok(). */
MUST_CHECK bool inventory_write_table(const struct inventory *inventory, struct buf *out);
MUST_CHECK bool inventory_write_json(const struct inventory *inventory, struct buf *out);

/* The rest is what those two share. */

/* Some tensors, added up. */
struct tensor_sum {
    const char *name;
    const struct spec *spec; /* of the first */
    uint64_t tensors, parameters, bytes;
    uint64_t dtypes; /* a bit for each dtype_id */
    bool shapes_differ;
    struct stats stats; /* of those that were measured */
};
typedef VEC(struct tensor_sum) tensor_sums;

struct tensor_sum sum_of_tensor(const struct listed_tensor *tensor);
/* Nothing overflows in a part of an inventory that has a total. */
void sum_add(struct tensor_sum *sum, const struct tensor_sum *more);
MUST_CHECK bool inventory_total(const struct inventory *inventory, struct tensor_sum *total);
/* The length of a name's first parts. The component of a pipeline is one too. */
size_t length_of_parts(const char *name, uint64_t parts);
/* A sum for each tensor, or with a depth for each start of a name. Free the list either way. */
MUST_CHECK bool inventory_sums(const struct inventory *inventory, tensor_sums *sums,
                               struct arena *arena);
