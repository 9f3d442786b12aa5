#include "expr/weave.h"

#include "stage/staged_file.h"

/* A shorter piece is cheaper to gather with its neighbours than to copy from file to file. */
#define WORTH_LOCATING MIB

static bool locate_weave(const struct bytes *bytes, uint64_t offset, struct span *span)
{
    const struct weave *weave = (const struct weave *)bytes;
    uint64_t column = offset % weave->row_size;
    const struct strand *strand = weave_strand_at(weave, column);
    struct cells cells = weave_cells_in_row(weave, strand, offset / weave->row_size);
    uint64_t inside = column - strand->start, skipped = inside % cells.size;
    uint64_t size = min_u64(span->size, cells.size - skipped);
    if (size == span->size || cells.size >= WORTH_LOCATING)
        return bytes_locate(bytes->inputs[strand->input],
                            cell_offset(cells, inside / cells.size) + skipped, size, span);
    if (weave->longest_cell >= WORTH_LOCATING)
        span->size = min_u64(span->size, WORTH_LOCATING);
    return true;
}

static void describe_weave(const struct bytes *bytes, struct buf *record)
{
    const struct weave *weave = (const struct weave *)bytes;
    record_number(record, weave->rows);
    for (size_t i = 0; i < weave->strand_count; i++) {
        const struct strand *strand = &weave->strands[i];
        record_number(record, strand->input);
        record_number(record, strand->cells.offset);
        record_number(record, strand->cells.size);
        record_number(record, strand->cells.count);
        record_number(record, (uint64_t)strand->cells.stride);
    }
}

void loom_free(struct loom *loom)
{
    VEC_EACH (input, &loom->inputs)
        bytes_unref(*input);
    free(loom->inputs.items);
    free(loom->strands.items);
}

bool loom_add_strand(struct loom *loom, size_t input, struct cells cells)
{
    uint64_t start = loom->row_size, size = bytes_size(loom->inputs.items[input]);
    if (size % loom->rows || !cells_fit(cells, size / loom->rows))
        return FAIL(EINVAL, "a piece lies outside the bytes that it is taken from");
    if (!add_u64(start, cells.size * cells.count, &loom->row_size))
        return FAIL_CODE(EFBIG);
    struct strand *last = start ? &loom->strands.items[loom->strands.count - 1] : NULL;
    if (!last || last->input != input || last->cells.count > 1 || cells.count > 1 ||
        last->cells.offset + last->cells.size != cells.offset)
        return VEC_PUSH(&loom->strands, (struct strand){input, cells, start});
    last->cells.size += cells.size;
    return true;
}

/*
 * Earlier releases could define a weave before they recorded how far an open file had grown. The
 * next state of its layer has the size. Without one, the layer stays in doubt.
 */
static void allow_for_growth(const struct bytes *input, struct cells cells)
{
    struct layer *layer = input->layer;
    if (layer && layer->suspect && !layer->borrowed && cells.count == 1 &&
        cells_fit(cells, INT64_MAX))
        layer->size = max_u64(layer->size, cells.offset + cells.size);
}

static bool restore_strands(struct loom *loom, const struct stored_bytes *stored)
{
    for (size_t i = 0; i < stored->input_count; i++) {
        if (!VEC_PUSH(&loom->inputs, stored->inputs[i]))
            return false;
        bytes_ref(stored->inputs[i]);
    }
    if (!(loom->rows = record_next_number(stored->words)))
        return FAIL(EINVAL, "a malformed weave");
    while (record_has_more(stored->words)) {
        struct cells cells;
        uint64_t input = record_next_number(stored->words);
        cells.offset = record_next_number(stored->words);
        cells.size = record_next_number(stored->words);
        cells.count = record_next_number(stored->words);
        cells.stride = (int64_t)record_next_number(stored->words);
        if (stored->words->malformed || input >= stored->input_count)
            return FAIL(EINVAL, "a malformed weave");
        allow_for_growth(stored->inputs[input], cells);
        if (!loom_add_strand(loom, (size_t)input, cells))
            return false;
    }
    return true;
}

static struct bytes *restore_weave(const struct stored_bytes *stored)
{
    AUTO_LOOM struct loom loom = {0};
    return restore_strands(&loom, stored) ? weave_new(&loom) : NULL;
}

const struct bytes_kind weave_kind = {"weave", weave_read, locate_weave, describe_weave,
                                      restore_weave};

static int compare_inputs(const void *left, const void *right, void *context)
{
    const struct strand *strands = context;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    int order = compare_u64(strands[a].input, strands[b].input);
    return order ? order : compare_u64(a, b);
}

struct bytes *weave_new(const struct loom *loom)
{
    size_t count = loom->strands.count;
    uint64_t size;
    if (!mul_u64(loom->rows, loom->row_size, &size) || size > INT64_MAX) {
        (void)FAIL_CODE(EFBIG);
        return NULL;
    }
    /* Both lists lie behind the struct, in the same block. */
    size_t struct_size = sizeof(struct weave) + count * (sizeof(struct strand) + sizeof(size_t));
    struct weave *weave = (struct weave *)bytes_new((struct bytes_recipe){
        &weave_kind, struct_size, size, loom->inputs.items, loom->inputs.count});
    if (!weave)
        return NULL;
    weave->rows = loom->rows;
    weave->row_size = loom->row_size;
    weave->strand_count = count;
    weave->strands = (struct strand *)(weave + 1);
    weave->by_input = (size_t *)(weave->strands + count);
    for (size_t i = 0; i < count; i++) {
        weave->strands[i] = loom->strands.items[i];
        weave->by_input[i] = i;
        weave->longest_cell = max_u64(weave->longest_cell, weave->strands[i].cells.size);
    }
    qsort_r(weave->by_input, count, sizeof(size_t), compare_inputs, weave->strands);
    weave->bytes.effort.passes = weave_estimate_passes(weave);
    return &weave->bytes;
}
