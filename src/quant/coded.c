#include "quant/coded.h"

#include <endian.h>
#include <math.h>

#include "base/pool.h"
#include "base/report.h"
#include "expr/elements.h"
#include "tensor/convert.h"

/* So many values are read at once, and are still in the processor's cache when they are used. */
#define AT_ONCE (64 * KIB)
enum { MEASURED_PARTS = 64, SMALLEST_MEASURED_PART = 16 };

/* A *unit* is the fewest values whose codes and scales can be made by themselves. */
struct coded {
    struct expr expr;
    struct coded_matrix matrix;
    enum coded_part part;
    uint64_t rows, columns; /* with any padding */
    uint64_t unit;
};

/* The bits of a code, and the size of a group, where a rule leaves no choice. */
static const struct {
    unsigned bits, group;
    bool has_no_groups;
} fixed[CODE_RULES] = {
    [CODES_FP8_ROWS] = {8, .has_no_groups = true},
    [CODES_FP8_BLOCKS] = {8},
    [CODES_NVFP4] = {4, 16},
    [CODES_MXFP4] = {4, 32},
    [CODES_NF4] = {4},
    [CODES_COMFY_FP8] = {8, .has_no_groups = true},
    [CODES_COMFY_NVFP4] = {4, 16},
};

static uint64_t count_of(const struct coded *self)
{
    return self->rows * self->columns;
}

static bool has_rule(const struct coded *self, enum code_rule rule)
{
    return self->matrix.encoding.rule == rule;
}

/* A *band* is the rows whose scales are found together, or stored together. */
static uint64_t band_rows(const struct coded *self)
{
    return has_rule(self, CODES_FP8_BLOCKS) ? self->matrix.encoding.group : COMFY_TILE_ROWS;
}

static uint64_t groups_across(const struct coded *self)
{
    return self->columns / self->matrix.encoding.group;
}

/* Positions count any padding too, which reads as zeros. */
static bool read_dense(const struct coded *self, char *data, uint64_t first, size_t count)
{
    const struct coded_matrix *matrix = &self->matrix;
    size_t width = dtype_width(matrix->encoding.dtype);
    if (self->rows == matrix->rows && self->columns == matrix->columns)
        return expr_read(self->expr.inputs[0], data, count * width, first * width);
    memset(data, 0, count * width);
    for (size_t done = 0, part; done < count; done += part) {
        uint64_t row = (first + done) / self->columns, column = (first + done) % self->columns;
        part = bytes_within(self->columns, column, count - done);
        size_t stored = row < matrix->rows ? bytes_within(matrix->columns, column, part) : 0;
        if (stored && !expr_read(self->expr.inputs[0], data + done * width, stored * width,
                                 (row * matrix->columns + column) * width))
            return false;
    }
    return true;
}

/* The largest magnitude in each block of a band. Any read of its codes needs all of its rows. */
static struct cached_block *load_peaks(const void *context, uint64_t band, uint64_t size)
{
    const struct coded *self = context;
    const struct encoding *encoding = &self->matrix.encoding;
    size_t columns = (size_t)self->columns, row_size = (size_t)dtype_size(encoding->dtype, columns);
    size_t at_once = (size_t)max_u64(AT_ONCE / columns, 1), rows = (size_t)band_rows(self);
    AUTO_BLOCK struct cached_block *block = block_new(band, 1, groups_across(self) * sizeof(float));
    AUTO_FREE char *data = mem_alloc(at_once * row_size);
    if (!block || !data)
        return NULL;
    memset(block->data, 0, block->size);
    for (size_t row = 0, count; row < rows; row += count) {
        count = bytes_within(rows, row, at_once);
        if (!read_dense(self, data, (band * rows + row) * columns, count * columns))
            return NULL;
        for (size_t i = 0; i < count; i++)
            encode_raise_peaks(encoding, data + i * row_size, columns, block->data);
    }
    return block_ref(block);
}

static const struct block_kind peaks_kind = {MIB, load_peaks};

/* The bytes that so many values give. They are whole units, or reach to the end. */
static uint64_t size_of_values(const struct coded *self, uint64_t count)
{
    const struct encoding *encoding = &self->matrix.encoding;
    if (self->part == PART_CODES)
        return div_round_up(count * encoding->bits, 8);
    if (self->part == PART_ROUNDED)
        return dtype_size(encoding->dtype, count);
    return dtype_size(encoding_scale_dtype(encoding), div_round_up(count, self->unit));
}

static struct dense_run run_into(const struct coded *self, char *to)
{
    return (struct dense_run){.codes = self->part == PART_CODES ? (uint8_t *)to : NULL,
                              .scales = self->part == PART_SCALES ? to : NULL,
                              .biases = self->part == PART_BIASES ? to : NULL,
                              .rounded = self->part == PART_ROUNDED ? to : NULL};
}

/* FP8 has its peaks from further off, so a run of it stays inside one row. */
static bool encode_run(const struct coded *self, struct dense_run run, uint64_t first)
{
    const struct encoding *encoding = &self->matrix.encoding;
    AUTO_BLOCK struct cached_block *band = NULL;
    float peak = has_rule(self, CODES_COMFY_FP8) ? encoding->peak : 0;
    if (has_rule(self, CODES_FP8_ROWS))
        encode_raise_peaks(encoding, run.data, run.count, &peak);
    if (!encoding->group)
        run.peaks = &peak;
    else if (has_rule(self, CODES_FP8_BLOCKS)) {
        if (!(band = cache_take(self->expr.blocks, first / self->columns / encoding->group)))
            return false;
        run.peaks = (const float *)band->data + first % self->columns / encoding->group;
    }
    encode_scaled(encoding, run);
    return true;
}

/* From the start of a unit on. Without `to`, it only adds to `error`. */
static bool encode_values(const struct coded *self, uint64_t first, uint64_t count, char *to,
                          struct rounding_error *error)
{
    const struct dtype *dtype = self->matrix.encoding.dtype;
    bool goes_by_row = has_rule(self, CODES_FP8_ROWS) || has_rule(self, CODES_FP8_BLOCKS);
    size_t at_once = (size_t)min_u64(max_u64(AT_ONCE / self->unit, 1) * self->unit, count);
    AUTO_FREE char *data = mem_alloc((size_t)dtype_size(dtype, at_once));
    for (uint64_t done = 0; data && done < count;) {
        size_t loaded = bytes_within(count, done, at_once);
        if (!read_dense(self, data, first + done, loaded))
            return false;
        for (size_t used = 0, part; used < loaded; used += part, done += part) {
            struct dense_run run = run_into(self, to ? to + size_of_values(self, done) : NULL);
            part = loaded - used;
            if (goes_by_row)
                part = bytes_within(self->columns, (first + done) % self->columns, part);
            run.data = data + dtype_size(dtype, used);
            run.count = part;
            run.error = error;
            if (!encode_run(self, run, first + done))
                return false;
        }
    }
    return data;
}

static bool goes_by_band(const struct coded *self)
{
    return self->part == PART_SCALES &&
           (has_rule(self, CODES_FP8_BLOCKS) || has_rule(self, CODES_COMFY_NVFP4));
}

static uint64_t band_size(const struct coded *self)
{
    if (has_rule(self, CODES_FP8_BLOCKS))
        return groups_across(self) * sizeof(float);
    return div_round_up(groups_across(self), COMFY_TILE_COLUMNS) * COMFY_TILE_COLUMNS *
           COMFY_TILE_ROWS;
}

/* A tile holds rows 0, 32, 64 and 96, then rows 1, 33, 65 and 97, and so on. */
static bool make_tiles(const struct coded *self, uint64_t band, char *to)
{
    enum { QUARTER = COMFY_TILE_ROWS / 4 };
    size_t rows = bytes_within(self->rows, band * COMFY_TILE_ROWS, COMFY_TILE_ROWS);
    size_t across = (size_t)groups_across(self);
    AUTO_FREE char *plain = mem_alloc(rows * across);
    if (!plain || !encode_values(self, band * COMFY_TILE_ROWS * self->columns, rows * self->columns,
                                 plain, NULL))
        return false;
    memset(to, 0, (size_t)band_size(self));
    for (size_t row = 0; row < rows; row++) {
        char *place = to + (row % QUARTER * 4 + row / QUARTER) * COMFY_TILE_COLUMNS;
        for (size_t column = 0; column < across; column++)
            place[(column - column % COMFY_TILE_COLUMNS) * COMFY_TILE_ROWS +
                  column % COMFY_TILE_COLUMNS] = plain[row * across + column];
    }
    return true;
}

static bool make_band(const struct coded *self, uint64_t band, char *to)
{
    if (has_rule(self, CODES_COMFY_NVFP4))
        return make_tiles(self, band, to);
    return encode_run(self, (struct dense_run){.count = (size_t)self->columns, .scales = to},
                      band * band_rows(self) * self->columns);
}

/* Returns its size, which is 0 for a part that is made from the values. */
static size_t make_constant(const struct coded *self, char to[static sizeof nf4_values])
{
    uint64_t shape[] = {htole64(self->matrix.rows), htole64(self->matrix.columns)};
    float outer = encoding_outer_scale(&self->matrix.encoding);
    const void *const data[CODED_PARTS] = {
        [PART_OUTER_SCALE] = &outer, [PART_SHAPE] = shape, [PART_CODEBOOK] = nf4_values};
    const size_t sizes[CODED_PARTS] = {[PART_OUTER_SCALE] = sizeof outer,
                                       [PART_SHAPE] = sizeof shape,
                                       [PART_CODEBOOK] = sizeof nf4_values};
    if (data[self->part])
        memcpy(to, data[self->part], sizes[self->part]);
    return sizes[self->part];
}

/* A *piece* of the result is that of a unit, or of a band. */
static bool make_pieces(const struct coded *self, uint64_t first, uint64_t count, char *to)
{
    if (!goes_by_band(self)) {
        uint64_t start = first * self->unit;
        return encode_values(self, start, min_u64(count * self->unit, count_of(self) - start), to,
                             NULL);
    }
    for (uint64_t i = 0; i < count; i++)
        if (!make_band(self, first + i, to + i * band_size(self)))
            return false;
    return true;
}

static bool read_coded(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    const struct coded *self = (const struct coded *)expr;
    char constant[sizeof nf4_values];
    if (make_constant(self, constant)) {
        memcpy(data, constant + offset, size);
        return true;
    }
    size_t piece =
        (size_t)(goes_by_band(self) ? band_size(self) : size_of_values(self, self->unit));
    for (size_t done = 0, part; done < size; done += part) {
        uint64_t first = (offset + done) / piece;
        size_t skipped = (offset + done) % piece;
        part = skipped ? 0 : (size - done) / piece * piece;
        if (part) {
            if (!make_pieces(self, first, part / piece, (char *)data + done))
                return false;
            continue;
        }
        AUTO_FREE char *whole = mem_alloc(piece);
        if (!whole || !make_pieces(self, first, 1, whole))
            return false;
        part = bytes_within(piece, skipped, size - done);
        memcpy((char *)data + done, whole + skipped, part);
    }
    return true;
}

static void describe_coded(const struct expr *expr, struct buf *record)
{
    const struct coded *self = (const struct coded *)expr;
    const struct encoding *encoding = &self->matrix.encoding;
    record_number(record, self->part);
    record_number(record, encoding->rule);
    record_word(record, encoding->dtype->name);
    record_number(record, encoding->bits);
    record_number(record, encoding->group);
    record_real(record, encoding->peak);
    record_number(record, self->matrix.rows);
    record_number(record, self->matrix.columns);
}

static struct expr *restore_coded(const struct stored_expr *stored)
{
    struct record *words = stored->words;
    struct coded_matrix matrix;
    enum coded_part part = (enum coded_part)min_u64(record_next_number(words), CODED_PARTS);
    matrix.encoding.rule = (enum code_rule)min_u64(record_next_number(words), CODE_RULES);
    matrix.encoding.dtype = record_next_dtype(words);
    matrix.encoding.bits = (unsigned)record_next_number(words);
    matrix.encoding.group = (unsigned)record_next_number(words);
    matrix.encoding.peak = (float)record_next_real(words);
    matrix.rows = record_next_number(words);
    matrix.columns = record_next_number(words);
    if (words->malformed || stored->input_count != 1)
        return FAIL_NULL(EINVAL, "a malformed quantisation");
    return expr_coded(stored->inputs[0], &matrix, part);
}

const struct expr_kind coded_kind = {"coded", read_coded, .describe = describe_coded,
                                     .restore = restore_coded, .blocks = &peaks_kind};

static bool is_sound(const struct encoding *encoding)
{
    const struct dtype *dtype = encoding->dtype;
    unsigned group = encoding->group, bits = encoding->bits;
    if (encoding->rule >= CODE_RULES || !convert_is_castable(dtype) ||
        (dtype->bits != 16 && dtype->bits != 32) || !isfinite(encoding->peak) ||
        signbit(encoding->peak))
        return false;
    if (fixed[encoding->rule].bits ? bits != fixed[encoding->rule].bits : bits != 4 && bits != 8)
        return false;
    if (fixed[encoding->rule].group || fixed[encoding->rule].has_no_groups)
        return group == fixed[encoding->rule].group;
    return group >= SMALLEST_GROUP && group <= LARGEST_GROUP && !(group & (group - 1));
}

bool coded_matrix_fits(const struct coded_matrix *matrix)
{
    enum code_rule rule = matrix->encoding.rule;
    uint64_t group = matrix->encoding.group;
    if (!matrix->rows || !matrix->columns || matrix->columns > CODED_COLUMNS_LIMIT ||
        matrix->rows > UINT32_MAX)
        return false;
    if (!group || rule == CODES_NF4 || rule == CODES_COMFY_NVFP4)
        return true;
    return matrix->columns % group == 0 && (rule != CODES_FP8_BLOCKS || matrix->rows % group == 0);
}

struct expr *expr_coded(struct expr *dense, const struct coded_matrix *matrix, enum coded_part part)
{
    const struct encoding *encoding = &matrix->encoding;
    bool has_part = part < CODED_PARTS && (part != PART_BIASES || encoding->rule == CODES_AFFINE) &&
                    (part != PART_SCALES || encoding->rule != CODES_COMFY_FP8);
    if (!has_part || !is_sound(encoding) || !coded_matrix_fits(matrix) ||
        expr_size(dense) != dtype_size(encoding->dtype, matrix->rows * matrix->columns))
        return FAIL_NULL(EINVAL, "a weight does not fit its quantisation");

    struct coded fields = {.matrix = *matrix, .part = part};
    uint64_t padding = has_rule(&fields, CODES_COMFY_NVFP4) ? COMFY_PADDING : 1;
    char constant[sizeof nf4_values];
    fields.rows = div_round_up(matrix->rows, padding) * padding;
    fields.columns = div_round_up(matrix->columns, padding) * padding;
    fields.unit = has_rule(&fields, CODES_FP8_ROWS) ? matrix->columns : max_u64(encoding->group, 1);
    uint64_t size = make_constant(&fields, constant);
    if (goes_by_band(&fields))
        size = div_round_up(fields.rows, band_rows(&fields)) * band_size(&fields);
    else if (!size)
        size = size_of_values(&fields, count_of(&fields));
    struct coded *self =
        (struct coded *)expr_new((struct expr_recipe){&coded_kind, sizeof *self, size, &dense, 1});
    if (!self)
        return NULL;
    memcpy((char *)self + sizeof self->expr, (char *)&fields + sizeof fields.expr,
           sizeof fields - sizeof fields.expr);
    return &self->expr;
}

bool coded_go_together(const struct expr *a, const struct expr *b, enum coded_part part)
{
    if (a->kind != &coded_kind || b->kind != &coded_kind || ((const struct coded *)b)->part != part)
        return false;
    const struct coded_matrix *one = &((const struct coded *)a)->matrix;
    const struct coded_matrix *other = &((const struct coded *)b)->matrix;
    return one->encoding.rule == other->encoding.rule &&
           one->encoding.bits == other->encoding.bits &&
           one->encoding.group == other->encoding.group &&
           one->encoding.peak == other->encoding.peak && expr_is_same(a->inputs[0], b->inputs[0]);
}

/* The parts follow from the shape alone, so the sums do not depend on the number of threads. */
struct measuring {
    const struct coded *coded;
    uint64_t stretch, stretches, parts; /* a stretch is whole units, after which progress shows */
    struct rounding_error errors[MEASURED_PARTS];
};

static bool measure_part(void *context, uint64_t part)
{
    struct measuring *measuring = context;
    const struct coded *coded = measuring->coded;
    struct rounding_error error = {0};
    uint64_t end = measuring->stretches * (part + 1) / measuring->parts;
    for (uint64_t at = measuring->stretches * part / measuring->parts; at < end; at++) {
        uint64_t first = at * measuring->stretch;
        uint64_t count = min_u64(measuring->stretch, count_of(coded) - first);
        size_t stored = bytes_within(coded->matrix.rows * coded->matrix.columns, first, count);
        if (!encode_values(coded, first, count, NULL, &error) ||
            !progress_add(dtype_size(coded->matrix.encoding.dtype, stored)))
            return false;
    }
    measuring->errors[part] = error;
    return true;
}

bool coded_measure(struct expr *dense, const struct coded_matrix *matrix,
                   struct rounding_error *error)
{
    AUTO_EXPR struct expr *codes = expr_coded(dense, matrix, PART_CODES);
    struct measuring measuring = {(const struct coded *)codes};
    if (!codes)
        return false;
    measuring.stretch = max_u64(AT_ONCE / measuring.coded->unit, 1) * measuring.coded->unit;
    measuring.stretches = div_round_up(count_of(measuring.coded), measuring.stretch);
    measuring.parts =
        min_u64(div_round_up(measuring.stretches, SMALLEST_MEASURED_PART), MEASURED_PARTS);
    if (!parallel_for(measuring.parts, measure_part, &measuring))
        return false;
    *error = (struct rounding_error){0};
    for (uint64_t part = 0; part < measuring.parts; part++) {
        error->values += measuring.errors[part].values;
        error->errors += measuring.errors[part].errors;
    }
    return true;
}
