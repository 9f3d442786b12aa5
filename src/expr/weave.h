/*
 * A weave is made of pieces of other expressions. It and all its inputs have the same number of
 * rows, and each of its rows is put together in the same way from that row of the inputs. So one
 * weave takes indices of an axis, joins tensors along one, or with a single row splices files.
 */
#pragma once

#include "expr/cells.h"

extern const struct expr_kind weave_kind;

struct strand {
    size_t input;
    struct cells cells; /* in a row of that input */
    uint64_t start;     /* in a row of the weave */
};

/* A weave in the making. Start with `rows`, which is at least 1, and zeros. */
struct weave_builder {
    uint64_t rows, row_size;
    VEC(struct expr *) inputs; /* each has a reference */
    VEC(struct strand) strands;
};

/* Appends cells of each row of `input`, which is sealed. Empty ones are left out. */
MUST_CHECK bool weave_add(struct weave_builder *builder, struct expr *input, struct cells cells);
/* The weave, or an input if it would be all of that. */
MUST_CHECK struct expr *weave_finish(const struct weave_builder *builder);
void weave_builder_free(struct weave_builder *builder);
#define AUTO_WEAVE_BUILDER CLEANUP(weave_builder_free)

/* For weave.c, weave_read.c and weave_build.c alone. */
struct weave {
    struct expr expr;
    uint64_t rows, row_size;
    uint64_t longest_cell;
    size_t strand_count;
    struct strand *strands;
    size_t *by_input; /* the strands' positions, those of one input together */
};
MUST_CHECK struct expr *weave_new(const struct weave_builder *builder);
/* The strand that has this byte of a row. */
const struct strand *weave_strand_at(const struct weave *weave, uint64_t column);
/* Where the strand's input has its cells for that row. */
struct cells weave_cells_in_row(const struct weave *weave, const struct strand *strand,
                                uint64_t row);
MUST_CHECK bool weave_read(const struct expr *expr, void *data, size_t size, uint64_t offset);
/* For its effort. */
float weave_estimate_passes(const struct weave *weave);
/* Appends cells of an input that the builder has, as they are. */
MUST_CHECK bool weave_add_strand(struct weave_builder *builder, size_t input, struct cells cells);
