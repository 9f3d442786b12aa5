/* A tensor as a value: a name, a dtype and shape, and a range of an expression. */
#pragma once

#include "expr/source_file.h"

/*
 * Those that lie in a file share the file's expression, so a tensor costs no more than this struct.
 * It owns nothing, and lasts as long as its model.
 */
struct tensor {
    const char *name;
    struct spec spec;
    struct expr *expr;
    uint64_t start, size; /* in `expr` */
    const char *recipe;   /* if it is dequantised: a text that tells how, for fingerprints */

    /* A source's tensors also have a place, which orders them. A computed one has its input's. */
    uint64_t offset;
    uint32_t shard;
    bool lost; /* while opening: its bytes are missing, so it will be left out */
    bool late; /* stfs 0.1.0 opened its checkpoint without it, so no fingerprint covers it */
};

static inline bool tensor_lies_in_file(const struct tensor *tensor)
{
    return expr_as_source_file(tensor->expr);
}

/* Those of an unknown dtype cannot be counted. */
static inline uint64_t count_parameters(const struct spec *spec)
{
    return spec->dtype->id == DTYPE_UNKNOWN ? 0 : spec_count(spec);
}

/* For the totals of a model. */
MUST_CHECK static inline bool add_to_total(uint64_t *total, uint64_t amount)
{
    return add_u64(*total, amount, total) || FAIL(EINVAL, "the model's size overflows 64 bits");
}

/* For qsort, over pointers to tensors: by shard, and then by offset. */
int compare_tensor_places(const void *left, const void *right);

/* As expr_read() and expr_locate(). */
MUST_CHECK bool tensor_read(const struct tensor *tensor, void *data, size_t size, uint64_t offset);
MUST_CHECK bool tensor_locate(const struct tensor *tensor, uint64_t offset, uint64_t size,
                              struct span *span);
struct tensor_reader tensor_reader(const struct tensor *tensor);
/* A new reference to just its bytes. */
MUST_CHECK struct expr *tensor_expr(const struct tensor *tensor);

/* Whether two have the same dtype, shape and bytes. */
MUST_CHECK bool tensors_are_equal(const struct tensor *a, const struct tensor *b, bool *are_equal);
