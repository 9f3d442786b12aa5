/*
 * The product, element by element, of two F32 matrices that are brought to one size: each value of
 * the first fills a block, and the second is repeated like a tile. With blocks of one value that is
 * Hadamard's product, and with blocks as large as a tile it is Kronecker's.
 */
#pragma once

#include "expr/expr.h"

extern const struct expr_kind tiled_kind;

struct tiling {
    uint64_t columns; /* of the product */
    uint64_t block_rows, block_columns;
    uint64_t tile_columns;
};

/* Fails with EINVAL unless whole blocks and whole tiles fill the product. */
MUST_CHECK struct expr *expr_tiled(struct tiling tiling, struct expr *blocks, struct expr *tile);
