#include "bytes/weave.h"

#include <assert.h>

/* A shorter piece is cheaper to gather with its neighbours than to copy from file to file. */
#define WORTH_LOCATING MIB

static uint64_t input_row_size(const struct weave *weave, size_t input)
{
    return bytes_size(weave->bytes.inputs[input]) / weave->rows;
}

static struct cells cells_in_row(const struct weave *weave, const struct strand *strand,
                                 uint64_t row)
{
    struct cells cells = strand->cells;
    cells.offset += row * input_row_size(weave, strand->input);
    return cells;
}

static size_t length_of(const struct strand *strand)
{
    return (size_t)(strand->cells.size * strand->cells.count);
}

const struct strand *weave_strand_at(const struct weave *weave, uint64_t column)
{
    size_t low = 0, high = weave->strand_count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (weave->strands[middle].start <= column)
            low = middle;
        else
            high = middle;
    }
    return &weave->strands[low];
}

/* The range lies in one row. */
static bool read_in_row(const struct weave *weave, char *data, size_t size, uint64_t offset)
{
    uint64_t row = offset / weave->row_size, column = offset % weave->row_size;
    const struct strand *strand = weave_strand_at(weave, column);
    uint64_t skipped = column - strand->start;
    for (size_t part; size; data += part, size -= part, strand++, skipped = 0) {
        part = bytes_within(strand->cells.size * strand->cells.count, skipped, size);
        if (!cells_read(weave->bytes.inputs[strand->input], cells_in_row(weave, strand, row), data,
                        part, skipped))
            return false;
    }
    return true;
}

/* What one input gives to some whole rows. */
struct share {
    const struct weave *weave;
    const size_t *first, *end; /* its strands, in `by_input` */
    char *data;
    uint64_t row;
    size_t rows;
};

static bool read_piece_by_piece(const struct share *share, const struct bytes *input)
{
    const struct weave *weave = share->weave;
    for (size_t row = 0; row < share->rows; row++) {
        for (const size_t *at = share->first; at < share->end; at++) {
            const struct strand *strand = &weave->strands[*at];
            if (!cells_read(input, cells_in_row(weave, strand, share->row + row),
                            share->data + row * weave->row_size + strand->start, length_of(strand),
                            0))
                return false;
        }
    }
    return true;
}

static bool read_in_batches(const struct share *share, const struct bytes *input, size_t row_size)
{
    const struct weave *weave = share->weave;
    assert(row_size > 0);
    size_t batch = (size_t)min_u64(share->rows, CELL_BATCH / row_size);
    AUTO_FREE char *rows = mem_alloc(batch * row_size);
    if (!rows)
        return false;
    for (size_t row = 0; row < share->rows; row++) {
        if (row % batch == 0 &&
            !bytes_read(input, rows, bytes_within(share->rows, row, batch) * row_size,
                        (share->row + row) * row_size))
            return false;
        for (const size_t *at = share->first; at < share->end; at++)
            cells_copy(share->data + row * weave->row_size + weave->strands[*at].start,
                       rows + row % batch * row_size, weave->strands[*at].cells);
    }
    return true;
}

static bool read_rows(const struct weave *weave, void *data, uint64_t row, size_t rows)
{
    const size_t *end = weave->by_input + weave->strand_count;
    for (struct share share = {weave, .end = weave->by_input, data, row, rows}; share.end < end;) {
        size_t position = weave->strands[*share.end].input;
        share.first = share.end;
        while (share.end < end && weave->strands[*share.end].input == position)
            share.end++;
        const struct bytes *input = weave->bytes.inputs[position];
        uint64_t row_size = input_row_size(weave, position);
        uint64_t reads = (uint64_t)(share.end - share.first);
        bool batching_pays = row_size <= min_u64(CELL_BATCH, reads * READ_COST);
        if (!(batching_pays ? read_in_batches(&share, input, (size_t)row_size)
                            : read_piece_by_piece(&share, input)))
            return false;
    }
    return true;
}

static bool read_weave(const struct bytes *bytes, void *data, size_t size, uint64_t offset)
{
    const struct weave *weave = (const struct weave *)bytes;
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t at = offset + done, column = at % weave->row_size;
        size_t rows = column ? 0 : (size_t)((size - done) / weave->row_size);
        part = rows ? (size_t)(rows * weave->row_size)
                    : bytes_within(weave->row_size, column, size - done);
        if (!(rows ? read_rows(weave, (char *)data + done, at / weave->row_size, rows)
                   : read_in_row(weave, (char *)data + done, part, at)))
            return false;
    }
    return true;
}

static bool locate_weave(const struct bytes *bytes, uint64_t offset, struct span *span)
{
    const struct weave *weave = (const struct weave *)bytes;
    uint64_t column = offset % weave->row_size;
    const struct strand *strand = weave_strand_at(weave, column);
    struct cells cells = cells_in_row(weave, strand, offset / weave->row_size);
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

const struct bytes_kind weave_kind = {"weave", read_weave, locate_weave, describe_weave,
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
    return &weave->bytes;
}
