/* The tensors that stand for a dense weight once it is quantised, worked out from it at each read.
 */
#pragma once

#include "expr/expr.h"
#include "tensor/scaled_encode.h"

/* A scale of FP8 is found from a whole row, which must fit in memory. */
#define CODED_COLUMNS_LIMIT MIB
/* ComfyUI fills NVFP4 up to multiples of this, and stores its scales in tiles of these sizes. */
enum { COMFY_PADDING = 16, COMFY_TILE_ROWS = 128, COMFY_TILE_COLUMNS = 4 };

/* The journal stores these as numbers, so new ones go last. */
enum coded_part {
    PART_CODES,
    PART_SCALES,
    PART_BIASES,
    PART_OUTER_SCALE, /* one F32 */
    PART_SHAPE,       /* two I64 */
    PART_CODEBOOK,    /* that of NF4 */
    PART_ROUNDED,     /* the dense values that the others stand for, with any padding */
    CODED_PARTS,
};

struct coded_matrix {
    struct encoding encoding;
    uint64_t rows, columns;
};

extern const struct expr_kind coded_kind;

/* Whether the groups of its rule divide it as they must. */
bool coded_matrix_fits(const struct coded_matrix *matrix);
/* Fails with EINVAL unless the matrix fits, and `dense` has its values. */
MUST_CHECK struct expr *expr_coded(struct expr *dense, const struct coded_matrix *matrix,
                                   enum coded_part part);
/* Whether both are of this kind and for one weight, and `b` is that part of it. */
bool coded_go_together(const struct expr *a, const struct expr *b, enum coded_part part);

/* Rounds all of the held weight, and counts its bytes as progress. */
MUST_CHECK bool coded_measure(struct expr *dense, const struct coded_matrix *matrix,
                              struct rounding_error *error);
