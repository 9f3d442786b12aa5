/* Making weaves, and keeping them flat, so that a tensor that is cut again and again stays fast. */

#include "expr/weave.h"

/* A weave with more is not taken apart, or each edit would repeat a long list in the journal. */
enum { FLATTENED_STRANDS_MAX = 256 };

static bool add_cells(struct weave_builder *builder, struct expr *input, struct cells cells)
{
    if (!cells.size || !cells.count)
        return true;
    size_t position = builder->inputs.count;
    while (position && !expr_is_same(builder->inputs.items[position - 1], input))
        position--;
    if (!position) {
        if (!VEC_PUSH(&builder->inputs, input))
            return false;
        expr_ref(input);
        position = builder->inputs.count;
    }
    return weave_add_strand(builder, position - 1, cells);
}

/* Adds a range of some cells, as if they lay end to end. */
static bool add_range(struct weave_builder *builder, struct expr *input, struct cells from,
                      uint64_t offset, uint64_t size)
{
    for (uint64_t part; size; size -= part, offset += part) {
        uint64_t skipped = offset % from.size, whole = skipped ? 0 : size / from.size;
        struct cells cells = {cell_offset(from, offset / from.size) + skipped,
                              min_u64(size, from.size - skipped), max_u64(whole, 1), from.stride};
        if (!add_cells(builder, input, cells))
            return false;
        part = cells.size * cells.count;
    }
    return true;
}

static bool add_strands_of(struct weave_builder *builder, const struct weave *weave,
                           uint64_t column, uint64_t size)
{
    assert(column <= weave->row_size && size <= weave->row_size - column);
    for (uint64_t part; size; size -= part, column += part) {
        const struct strand *strand = weave_strand_at(weave, column);
        uint64_t skipped = column - strand->start;
        part = min_u64(size, strand->cells.size * strand->cells.count - skipped);
        if (!add_range(builder, weave->expr.inputs[strand->input], strand->cells, skipped, part))
            return false;
    }
    return true;
}

bool weave_add(struct weave_builder *builder, struct expr *input, struct cells cells)
{
    const struct weave *weave = (const struct weave *)input;
    expr_seal(input);
    if (input->kind == &weave_kind && weave->rows == builder->rows && cells.count == 1 &&
        weave->strand_count <= FLATTENED_STRANDS_MAX)
        return add_strands_of(builder, weave, cells.offset, cells.size);
    return add_cells(builder, input, cells);
}

struct expr *weave_finish(const struct weave_builder *builder)
{
    if (builder->strands.count == 1 && builder->strands.items[0].cells.count == 1 &&
        builder->row_size == expr_size(builder->inputs.items[0]) / builder->rows)
        return expr_ref(builder->inputs.items[0]);
    return weave_new(builder);
}
