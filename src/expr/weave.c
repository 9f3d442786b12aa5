#include "expr/weave.h"

#include "stage/staged_file.h"

/* A shorter piece is cheaper to gather with its neighbours than to copy from file to file. */
#define WORTH_LOCATING MIB

static bool locate_weave(const struct expr *expr, uint64_t offset, struct span *span)
{
    const struct weave *weave = (const struct weave *)expr;
    uint64_t column = offset % weave->row_size;
    const struct strand *strand = weave_strand_at(weave, column);
    struct cells cells = weave_cells_in_row(weave, strand, offset / weave->row_size);
    uint64_t inside = column - strand->start, skipped = inside % cells.size;
    uint64_t size = min_u64(span->size, cells.size - skipped);
    if (size == span->size || cells.size >= WORTH_LOCATING)
        return expr_locate(expr->inputs[strand->input],
                           cell_offset(cells, inside / cells.size) + skipped, size, span);
    if (weave->longest_cell >= WORTH_LOCATING)
        span->size = min_u64(span->size, WORTH_LOCATING);
    return true;
}

static void describe_weave(const struct expr *expr, struct buf *record)
{
    const struct weave *weave = (const struct weave *)expr;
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

void weave_builder_free(struct weave_builder *builder)
{
    VEC_EACH (input, &builder->inputs)
        expr_unref(*input);
    free(builder->inputs.items);
    free(builder->strands.items);
}

bool weave_add_strand(struct weave_builder *builder, size_t input, struct cells cells)
{
    uint64_t start = builder->row_size, size = expr_size(builder->inputs.items[input]);
    if (size % builder->rows || !cells_fit(cells, size / builder->rows))
        return FAIL(EINVAL, "a piece lies outside the bytes that it is taken from");
    if (!add_u64(start, cells.size * cells.count, &builder->row_size))
        return FAIL_CODE(EFBIG);
    struct strand *last = start ? &builder->strands.items[builder->strands.count - 1] : NULL;
    if (!last || last->input != input || last->cells.count > 1 || cells.count > 1 ||
        last->cells.offset + last->cells.size != cells.offset)
        return VEC_PUSH(&builder->strands, (struct strand){input, cells, start});
    last->cells.size += cells.size;
    return true;
}

/*
 * Earlier releases could define a weave before they recorded how far an open file had grown. The
 * next state of its staged file has the size. Without one, the staged file stays in doubt.
 */
static void allow_for_growth(const struct expr *input, struct cells cells)
{
    struct staged_file *staged = input->staged;
    if (staged && staged->suspect && !staged->borrowed && cells.count == 1 &&
        cells_fit(cells, INT64_MAX))
        staged->size = max_u64(staged->size, cells.offset + cells.size);
}

static bool restore_strands(struct weave_builder *builder, const struct stored_expr *stored)
{
    for (size_t i = 0; i < stored->input_count; i++) {
        if (!VEC_PUSH(&builder->inputs, stored->inputs[i]))
            return false;
        expr_ref(stored->inputs[i]);
    }
    if (!(builder->rows = record_next_number(stored->words)))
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
        if (!weave_add_strand(builder, (size_t)input, cells))
            return false;
    }
    return true;
}

static struct expr *restore_weave(const struct stored_expr *stored)
{
    AUTO_WEAVE_BUILDER struct weave_builder builder = {0};
    return restore_strands(&builder, stored) ? weave_new(&builder) : NULL;
}

const struct expr_kind weave_kind = {"weave", weave_read, locate_weave, describe_weave,
                                     restore_weave};

static int compare_inputs(const void *left, const void *right, void *context)
{
    const struct strand *strands = context;
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    int order = compare_u64(strands[a].input, strands[b].input);
    return order ? order : compare_u64(a, b);
}

struct expr *weave_new(const struct weave_builder *builder)
{
    size_t count = builder->strands.count;
    uint64_t size;
    if (!mul_u64(builder->rows, builder->row_size, &size) || size > INT64_MAX)
        return FAIL_NULL(EFBIG, "%s", strerror(EFBIG));
    /* Both lists lie behind the struct, in the same block. */
    size_t struct_size = sizeof(struct weave) + count * (sizeof(struct strand) + sizeof(size_t));
    struct weave *weave = (struct weave *)expr_new((struct expr_recipe){
        &weave_kind, struct_size, size, builder->inputs.items, builder->inputs.count});
    if (!weave)
        return NULL;
    weave->rows = builder->rows;
    weave->row_size = builder->row_size;
    weave->strand_count = count;
    weave->strands = (struct strand *)(weave + 1);
    weave->by_input = (size_t *)(weave->strands + count);
    for (size_t i = 0; i < count; i++) {
        weave->strands[i] = builder->strands.items[i];
        weave->by_input[i] = i;
        weave->longest_cell = max_u64(weave->longest_cell, weave->strands[i].cells.size);
    }
    qsort_r(weave->by_input, count, sizeof(size_t), compare_inputs, weave->strands);
    weave->expr.effort.passes = weave_estimate_passes(weave);
    return &weave->expr;
}
