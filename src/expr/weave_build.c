/* Making weaves, and keeping them flat, so that a tensor that is cut again and again stays fast. */
#include <assert.h>

#include "expr/leaves.h"
#include "expr/weave.h"

/* A weave with more is not taken apart, or each edit would repeat a long list in the journal. */
enum { UNRAVELLED_STRANDS_MAX = 256 };

static bool add_cells(struct loom *loom, struct bytes *input, struct cells cells)
{
    if (!cells.size || !cells.count)
        return true;
    size_t position = loom->inputs.count;
    while (position && !bytes_are_same(loom->inputs.items[position - 1], input))
        position--;
    if (!position) {
        if (!VEC_PUSH(&loom->inputs, input))
            return false;
        bytes_ref(input);
        position = loom->inputs.count;
    }
    return loom_add_strand(loom, position - 1, cells);
}

/* Adds a range of some cells, as if they lay end to end. */
static bool add_range(struct loom *loom, struct bytes *input, struct cells from, uint64_t offset,
                      uint64_t size)
{
    for (uint64_t part; size; size -= part, offset += part) {
        uint64_t skipped = offset % from.size, whole = skipped ? 0 : size / from.size;
        struct cells cells = {cell_offset(from, offset / from.size) + skipped,
                              min_u64(size, from.size - skipped), max_u64(whole, 1), from.stride};
        if (!add_cells(loom, input, cells))
            return false;
        part = cells.size * cells.count;
    }
    return true;
}

static bool unravel(struct loom *loom, const struct weave *weave, uint64_t column, uint64_t size)
{
    assert(column <= weave->row_size && size <= weave->row_size - column);
    for (uint64_t part; size; size -= part, column += part) {
        const struct strand *strand = weave_strand_at(weave, column);
        uint64_t skipped = column - strand->start;
        part = min_u64(size, strand->cells.size * strand->cells.count - skipped);
        if (!add_range(loom, weave->bytes.inputs[strand->input], strand->cells, skipped, part))
            return false;
    }
    return true;
}

bool loom_add(struct loom *loom, struct bytes *input, struct cells cells)
{
    const struct weave *weave = (const struct weave *)input;
    bytes_seal(input);
    if (input->kind == &weave_kind && weave->rows == loom->rows && cells.count == 1 &&
        weave->strand_count <= UNRAVELLED_STRANDS_MAX)
        return unravel(loom, weave, cells.offset, cells.size);
    return add_cells(loom, input, cells);
}

struct bytes *loom_finish(const struct loom *loom)
{
    if (loom->strands.count == 1 && loom->strands.items[0].cells.count == 1 &&
        loom->row_size == bytes_size(loom->inputs.items[0]) / loom->rows)
        return bytes_ref(loom->inputs.items[0]);
    return weave_new(loom);
}
