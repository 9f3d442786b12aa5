/* Which matrices are the weights of linear layers. A file does not say, so this goes by the names.
 */
#pragma once

#include "base/buf.h"

enum matrix_kind {
    MATRIX_UNKNOWN,
    MATRIX_LINEAR, /* inside a numbered layer of the main stack */
    MATRIX_EMBEDDING,
    MATRIX_HEAD,
    MATRIX_ROUTER,
    MATRIX_IN_TOWER,      /* in a part for images or sound, or one that leads to the main stack */
    MATRIX_READ_DIRECTLY, /* the model's code uses the weight itself, or keeps it in F32 */
    MATRIX_FUSED_EXPERTS,
    MATRIX_KINDS,
};

/* For a tensor of at least two axes. */
enum matrix_kind matrix_kind_of(const char *name, size_t rank);

/* The first part of the name that makes it a tower's, or NULL. */
const char *find_tower(const char *name);
/* The length of the start that all experts of its layer share, as in "mlp.experts"; or 0. */
size_t experts_length(const char *name);
/*
 * Appends a name that the weights have in common which vLLM joins into one matrix, such as those of
 * the queries, keys and values. Any other weight gets one of its own.
 */
void buf_joined_name(struct buf *out, const char *name);
