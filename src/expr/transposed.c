/* A row of the result is a column of the input. Here it is called a line. */
#include "expr/transposed.h"

#include "expr/cells.h"
#include "tensor/transpose.h"

#define BAND_SIZE (16 * MIB)
/* A matrix up to this size is turned anew for each read. */
#define SMALL_MATRIX (16 * KIB)

struct transposed {
    struct expr expr;
    struct matrix_size matrix;
    uint64_t line_size;
};

/* Where the input has the elements of `count` lines from `first` on, which are of one matrix. */
static struct cells cells_of_lines(const struct transposed *self, uint64_t first, uint64_t count)
{
    struct matrix_size matrix = self->matrix;
    uint64_t column = first % matrix.columns;
    return (struct cells){(first - column) * self->line_size + column * matrix.width,
                          count * matrix.width, matrix.rows,
                          (int64_t)(matrix.columns * matrix.width)};
}

/*
 * A line costs a read for each row of the input, so a band of its neighbours is read with it, and
 * kept as the input has it. Lines are counted through all matrices. Bands lie on a grid, so that
 * they serve a reader who goes backwards too.
 */
static struct cached_block *load_band(const void *context, uint64_t line, uint64_t size)
{
    const struct transposed *self = context;
    uint64_t usual_count = max_u64(size / self->line_size, 1);
    uint64_t first = line - line % self->matrix.columns % usual_count;
    uint64_t count = min_u64(usual_count, self->matrix.columns - first % self->matrix.columns);
    size_t length = (size_t)(count * self->line_size);
    struct cells cells = cells_of_lines(self, first, count);
    AUTO_BLOCK struct cached_block *band = block_new(first, count, length);
    if (!band || !cells_read(self->expr.inputs[0], cells, band->data, length, 0))
        return NULL;
    return block_ref(band);
}

static const struct block_kind band_kind = {BAND_SIZE, load_band};

/* Gives the start of a range that begins in the band, and returns how much that was. */
static size_t serve(const struct transposed *self, const struct cached_block *band, char *data,
                    size_t size, uint64_t offset)
{
    size_t width = (size_t)self->matrix.width, pitch = (size_t)band->count * width;
    size_t line = (size_t)(offset / self->line_size - band->first);
    size_t skipped = (size_t)(offset % self->line_size);
    const char *from = (const char *)band->data + skipped / width * pitch + line * width;
    if (skipped % width || size < width) {
        size_t part = bytes_within(width, skipped % width, size);
        memcpy(data, from + skipped % width, part);
        return part;
    }
    size_t lines = skipped ? 0 : bytes_within(band->count, line, (size_t)(size / self->line_size));
    struct matrix_view view = {from, pitch, bytes_within(self->line_size, skipped, size) / width,
                               lines ? lines : 1};
    transpose_elements(data, view.rows * width, view, width);
    return view.rows * view.columns * width;
}

static bool read_by_bands(const struct transposed *self, char *data, size_t size, uint64_t offset)
{
    while (size) {
        AUTO_BLOCK struct cached_block *band =
            cache_take(self->expr.blocks, offset / self->line_size);
        if (!band)
            return false;
        uint64_t end = (band->first + band->count) * self->line_size;
        for (size_t part; size && offset < end; data += part, size -= part, offset += part)
            part = serve(self, band, data, size, offset);
        if (offset == end)
            band->is_spent = true;
    }
    return true;
}

/* For lines that are too long for a band to hold many. */
static bool read_line_by_line(const struct transposed *self, char *data, size_t size,
                              uint64_t offset)
{
    for (size_t part; size; data += part, size -= part, offset += part) {
        uint64_t skipped = offset % self->line_size;
        part = bytes_within(self->line_size, skipped, size);
        if (!cells_read(self->expr.inputs[0], cells_of_lines(self, offset / self->line_size, 1),
                        data, part, skipped))
            return false;
    }
    return true;
}

/* For small matrices, of which one read brings many. */
static bool read_whole_matrices(const struct transposed *self, char *data, size_t size,
                                uint64_t offset)
{
    struct matrix_size matrix = self->matrix;
    size_t each = (size_t)(self->line_size * matrix.columns);
    size_t batch = (size_t)min_u64(CELL_BATCH / each, size / each + 2) * each;
    AUTO_FREE char *plain = mem_alloc(2 * batch);
    if (!plain)
        return false;
    char *turned = plain + batch;
    for (size_t part; size; data += part, size -= part, offset += part) {
        size_t skipped = (size_t)(offset % each);
        size_t length = (size_t)min_u64(batch, div_round_up(skipped + size, each) * each);
        if (!expr_read(self->expr.inputs[0], plain, length, offset - skipped))
            return false;
        for (size_t at = 0; at < length; at += each) {
            struct matrix_view view = {plain + at, (size_t)(matrix.columns * matrix.width),
                                       (size_t)matrix.rows, (size_t)matrix.columns};
            size_t width = (size_t)matrix.width;
            transpose_elements(turned + at, view.rows * width, view, width);
        }
        part = bytes_within(length, skipped, size);
        memcpy(data, turned + skipped, part);
    }
    return true;
}

static bool read_transposed(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    const struct transposed *self = (const struct transposed *)expr;
    if (self->line_size * self->matrix.columns <= SMALL_MATRIX)
        return read_whole_matrices(self, data, size, offset);
    if (self->line_size > BAND_SIZE / 2)
        return read_line_by_line(self, data, size, offset);
    return read_by_bands(self, data, size, offset);
}

static void describe_transposed(const struct expr *expr, struct buf *record)
{
    struct matrix_size matrix = ((const struct transposed *)expr)->matrix;
    record_number(record, matrix.rows);
    record_number(record, matrix.columns);
    record_number(record, matrix.width);
}

/* Each band goes through all of the input. That is quick only for one that is plain. */
static void raise_effort(struct effort *effort, uint64_t matrix_size)
{
    if (effort_is_raised(*effort))
        effort->passes *= (float)max_u64(div_round_up(matrix_size, BAND_SIZE), 2);
    effort->is_turned = true;
}

static struct expr *new_transposed(struct expr *input, struct matrix_size matrix)
{
    uint64_t line_size, each;
    expr_seal(input);
    if (matrix.width > sizeof(uint64_t) || matrix.width & (matrix.width - 1) ||
        !mul_u64(matrix.rows, matrix.width, &line_size) ||
        !mul_u64(line_size, matrix.columns, &each) || !each || expr_size(input) % each)
        return FAIL_NULL(EINVAL, "the bytes are no matrices of that size");
    struct transposed *self = (struct transposed *)expr_new((struct expr_recipe){
        &transposed_kind, sizeof(struct transposed), expr_size(input), &input, 1});
    if (!self)
        return NULL;
    self->matrix = matrix;
    self->line_size = line_size;
    raise_effort(&self->expr.effort, each);
    return &self->expr;
}

static struct expr *restore_transposed(const struct stored_expr *stored)
{
    struct matrix_size matrix;
    matrix.rows = record_next_number(stored->words);
    matrix.columns = record_next_number(stored->words);
    matrix.width = record_next_number(stored->words);
    if (stored->input_count != 1)
        return FAIL_NULL(EINVAL, "a malformed transposition");
    return new_transposed(stored->inputs[0], matrix);
}

const struct expr_kind transposed_kind = {"transposed", read_transposed,
                                          .describe = describe_transposed,
                                          .restore = restore_transposed, .blocks = &band_kind};

struct expr *expr_untransposed(const struct expr *expr, struct matrix_size matrix)
{
    if (expr->kind != &transposed_kind)
        return NULL;
    struct matrix_size before = ((const struct transposed *)expr)->matrix;
    bool turns_back = before.rows == matrix.columns && before.columns == matrix.rows &&
                      before.width == matrix.width;
    return turns_back ? expr->inputs[0] : NULL;
}

struct expr *expr_transposed(struct expr *input, struct matrix_size matrix)
{
    struct expr *plain = expr_untransposed(input, matrix);
    return plain ? expr_ref(plain) : new_transposed(input, matrix);
}
