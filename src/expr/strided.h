/* The elements of a view, as PyTorch and NumPy store one: at any strides, and perhaps swapped. */
#pragma once

#include "expr/gather.h"

extern const struct expr_kind strided_kind;

/* What is done to each element. Fingerprints and the journal store these. */
enum { STRIDED_SWAP = 1, STRIDED_NEGATE = 2, STRIDED_CONJUGATE = 4 };

struct strided {
    const struct dtype *dtype; /* PyTorch's element of F4 is a byte of two values */
    uint64_t offset;           /* of the first element in the input */
    unsigned changes;
    size_t rank;
    const struct axis *axes;
};

/* The same view in the simplest terms, with at least one axis. They go into `axes`. */
struct strided strided_simplify(struct strided view, struct axis axes[static AXIS_LIMIT]);
/* For a simplified view: whether its elements lie in the input as they are. */
bool strided_is_plain(const struct strided *view);

/* Fails with EINVAL unless the view has elements, and all of them lie inside the input. */
MUST_CHECK struct expr *expr_strided(struct expr *input, const struct strided *view);
/* NULL for an expression of any other kind. */
const struct strided *expr_as_strided(const struct expr *expr);
