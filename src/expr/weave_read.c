/* Reading a weave with few reads of its inputs, and estimating what that costs. */

#include "expr/weave.h"

/* As much of one row as is read at once, to pick many strands from. */
#define LONGEST_STRETCH (4 * MIB)

static uint64_t input_row_size(const struct weave *weave, size_t input)
{
    return expr_size(weave->expr.inputs[input]) / weave->rows;
}

struct cells weave_cells_in_row(const struct weave *weave, const struct strand *strand,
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

static bool read_strand(const struct weave *weave, const struct strand *strand, uint64_t row,
                        char *data, size_t size, uint64_t skipped)
{
    return cells_read(weave->expr.inputs[strand->input], weave_cells_in_row(weave, strand, row),
                      data, size, skipped);
}

/* What one input gives to some rows, or to whole strands of one row. */
struct share {
    const struct weave *weave;
    const size_t *first, *end; /* its strands, in `by_input` */
    size_t input;
    char *data;
    uint64_t row;
    size_t rows;
    uint64_t column; /* of the weave, at which `data` starts */
};

static char *place_for(const struct share *share, size_t row, const struct strand *strand)
{
    return share->data + row * share->weave->row_size + (strand->start - share->column);
}

/* The stretch of the input's row that has all of its strands. */
static struct cells stretch_of(const struct share *share)
{
    uint64_t low = UINT64_MAX, high = 0;
    for (const size_t *at = share->first; at < share->end; at++) {
        struct cells cells = share->weave->strands[*at].cells;
        low = min_u64(low, cells_start(cells));
        high = max_u64(high, cells_start(cells) + cells_extent(cells));
    }
    return (struct cells){low, high - low, 1};
}

static bool stretch_pays(const struct share *share, struct cells stretch)
{
    uint64_t reads = (uint64_t)(share->end - share->first);
    return reads > 1 && stretch.size <= min_u64(LONGEST_STRETCH, reads * READ_COST);
}

/* Reads that stretch of each row, and picks the strands. Whole rows are read in batches. */
static bool read_stretches(const struct share *share, struct cells stretch)
{
    const struct weave *weave = share->weave;
    const struct expr *input = weave->expr.inputs[share->input];
    uint64_t row_size = input_row_size(weave, share->input);
    size_t size = (size_t)stretch.size;
    assert(size > 0);
    size_t batch = size == row_size ? min_u64(share->rows, max_u64(CELL_BATCH / size, 1)) : 1;
    AUTO_FREE char *all = mem_alloc(batch * size);
    if (!all)
        return false;
    for (size_t row = 0; row < share->rows; row++) {
        uint64_t start = (share->row + row) * row_size + stretch.offset;
        if (row % batch == 0 &&
            !expr_read(input, all, bytes_within(share->rows, row, batch) * size, start))
            return false;
        for (const size_t *at = share->first; at < share->end; at++) {
            struct cells cells = weave->strands[*at].cells;
            cells.offset -= stretch.offset;
            cells_copy(place_for(share, row, &weave->strands[*at]), all + row % batch * size,
                       cells);
        }
    }
    return true;
}

static bool read_row_by_row(const struct share *share)
{
    const struct weave *weave = share->weave;
    struct cells stretch = stretch_of(share);
    if (stretch_pays(share, stretch))
        return read_stretches(share, stretch);
    for (size_t row = 0; row < share->rows; row++) {
        for (const size_t *at = share->first; at < share->end; at++) {
            const struct strand *strand = &weave->strands[*at];
            char *data = place_for(share, row, strand);
            if (!read_strand(weave, strand, share->row + row, data, length_of(strand), 0))
                return false;
        }
    }
    return true;
}

/* Where `by_input` has the first strand of this input that is not before `strand`. */
static const size_t *find_by_input(const struct weave *weave, size_t input,
                                   const struct strand *strand)
{
    size_t low = 0, high = weave->strand_count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        const struct strand *there = &weave->strands[weave->by_input[middle]];
        if (there->input < input || (there->input == input && there < strand))
            low = middle + 1;
        else
            high = middle;
    }
    return weave->by_input + low;
}

/* Reads the strands from `first` up to `end` of one row, input by input. */
static bool read_strands(const struct weave *weave, const struct strand *first,
                         const struct strand *end, uint64_t row, char *data)
{
    struct share share = {weave, .row = row, .rows = 1, .column = first->start};
    share.data = data;
    for (; share.input < weave->expr.input_count; share.input++) {
        share.first = find_by_input(weave, share.input, first);
        share.end = find_by_input(weave, share.input, end);
        if (share.first < share.end && !read_row_by_row(&share))
            return false;
    }
    return true;
}

/* The range lies in one row. */
static bool read_in_row(const struct weave *weave, char *data, size_t size, uint64_t offset)
{
    uint64_t row = offset / weave->row_size, column = offset % weave->row_size;
    const struct strand *strand = weave_strand_at(weave, column);
    const struct strand *last = weave_strand_at(weave, column + size - 1);
    uint64_t skipped = column - strand->start;
    for (size_t part; size; data += part, size -= part, skipped = 0) {
        bool ok;
        if (!skipped && (size_t)(last - strand) > weave->expr.input_count) {
            part = (size_t)(last->start - strand->start);
            ok = read_strands(weave, strand, last, row, data);
            strand = last;
        } else {
            part = bytes_within(strand->cells.size * strand->cells.count, skipped, size);
            ok = read_strand(weave, strand++, row, data, part, skipped);
        }
        if (!ok)
            return false;
    }
    return true;
}

/* Moves on to the next input, if there is one. Start with `end` at the first strand. */
static bool next_share(struct share *share)
{
    const struct weave *weave = share->weave;
    const size_t *end = weave->by_input + weave->strand_count;
    share->first = share->end;
    if (share->first == end)
        return false;
    share->input = weave->strands[*share->first].input;
    while (share->end < end && weave->strands[*share->end].input == share->input)
        share->end++;
    return true;
}

static bool batching_pays(const struct share *share)
{
    uint64_t reads = (uint64_t)(share->end - share->first);
    uint64_t row_size = input_row_size(share->weave, share->input);
    /* A damaged journal can shrink a staged input. Reading the strands themselves then fails. */
    return row_size <= min_u64(CELL_BATCH, reads * READ_COST) &&
           cells_fit(stretch_of(share), row_size);
}

static bool read_rows(const struct weave *weave, void *data, uint64_t row, size_t rows)
{
    struct share share = {weave, .end = weave->by_input, .data = data, row, rows};
    while (next_share(&share)) {
        struct cells whole_row = {0, input_row_size(weave, share.input), 1};
        if (!(batching_pays(&share) ? read_stretches(&share, whole_row) : read_row_by_row(&share)))
            return false;
    }
    return true;
}

bool weave_read(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    const struct weave *weave = (const struct weave *)expr;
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

/* How many bytes of a row of the input are read for a row of the weave. */
static double bytes_read_for(const struct share *share)
{
    double row_size = (double)input_row_size(share->weave, share->input), size = 0, restarts = 0;
    if (batching_pays(share) && share->weave->rows > 1)
        return row_size;
    struct cells stretch = stretch_of(share);
    if (share->weave->rows > 1 && stretch_pays(share, stretch))
        return (double)stretch.size;
    uint64_t reached = 0;
    for (const size_t *at = share->first; at < share->end; at++) {
        struct cells cells = share->weave->strands[*at].cells;
        bool has_gaps_read = cells_distance(cells) <= READ_COST;
        size += (double)(has_gaps_read ? cells_extent(cells) : cells.count * cells.size);
        restarts += cells_start(cells) < reached;
        if (cells.stride < 0)
            restarts +=
                (double)(has_gaps_read ? cells_extent(cells) / CELL_BATCH : cells.count - 1);
        reached = cells_start(cells) + cells_extent(cells);
    }
    bool is_turned = share->weave->expr.inputs[share->input]->effort.is_turned;
    return is_turned ? size + restarts * row_size : size;
}

float weave_estimate_passes(const struct weave *weave)
{
    double work = 0;
    for (struct share share = {weave, .end = weave->by_input}; next_share(&share);)
        work += bytes_read_for(&share) * weave->expr.inputs[share.input]->effort.passes;
    return weave->row_size ? (float)(work / (double)weave->row_size) : 1;
}
