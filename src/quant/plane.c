#include "quant/plane.h"

#include <endian.h>

#include "expr/cells.h"
#include "tensor/convert.h"
#include "tensor/transpose.h"

enum { WORD = 4, TILE_ROWS = 128, TILE_COLUMNS = 4, TILE_SIZE = TILE_ROWS * TILE_COLUMNS };
/* Stored rows that are turned at once: they fill a cache line of each row that they become. */
enum { WORDS_AT_ONCE = 16, NIBBLES_AT_ONCE = 128 };
/* A thread turns so many of those, so that it seldom writes to the cache lines of another. */
enum { TURNS_IN_A_PART = 4 };
/* Rows that lie a power of two apart would push each other out of the cache. */
enum { STAGGER = 64 };

/* The same bytes of neighbouring streams. */
struct cut {
    uint64_t matrix, stream, start;
    size_t streams, size;
};

struct turning {
    const struct plane *plane;
    struct cut cut;
    uint8_t *data;
    size_t stride;
};

bool plane_fit(struct plane *plane, uint64_t matrices, uint64_t rows, uint64_t columns)
{
    unsigned unit = plane->tensor->spec.dtype->bits;
    uint64_t bits, size;
    assert(unit >= 8 && (!plane->woven || unit == 8 * WORD));
    if (plane->tiled) {
        rows = div_round_up(rows, TILE_ROWS) * TILE_ROWS;
        columns = div_round_up(columns, TILE_COLUMNS) * TILE_COLUMNS;
    }
    plane->streams = plane->by_column ? columns : rows;
    if (!mul_u64(plane->by_column ? rows : columns, plane->bits, &bits))
        return false;
    plane->stream_size = div_round_up(bits, unit) * (unit / 8);
    if (!mul_u64(plane->streams, plane->stream_size, &size) || !mul_u64(size, matrices, &size))
        return false;
    return size == plane->tensor->size;
}

static bool has_known_form(const struct plane *plane)
{
    unsigned unit = plane->tensor->spec.dtype->bits, bits = plane->bits;
    bool is_float = plane->dtype->kind == KIND_FLOAT;
    if (unit < 8 || unit > 8 * WORD || !bits || (is_float ? bits != plane->dtype->bits : bits > 8))
        return false;
    if (plane->order > EVENS_FIRST || (plane->order != LOW_FIRST && bits != 4))
        return false;
    if ((plane->woven || plane->order == EVENS_FIRST) && unit != 8 * WORD)
        return false;
    return !plane->tiled ||
           (unit == 8 && bits == 8 && !plane->by_column && plane->streams % TILE_ROWS == 0 &&
            plane->stream_size % TILE_COLUMNS == 0);
}

bool plane_covers(const struct plane *plane, uint64_t matrices, uint64_t rows, uint64_t columns)
{
    uint64_t bits, size;
    if (!has_known_form(plane) || plane->streams < (plane->by_column ? columns : rows))
        return false;
    if (!mul_u64(plane->by_column ? rows : columns, plane->bits, &bits) ||
        plane->stream_size < div_round_up(bits, 8) ||
        plane->stream_size % dtype_width(plane->tensor->spec.dtype))
        return false;
    return mul_u64(plane->streams, plane->stream_size, &size) && mul_u64(size, matrices, &size) &&
           size <= plane->tensor->size;
}

bool plane_is_scattered(const struct plane *plane)
{
    return plane->by_column != plane->woven;
}

/* The cells count from the start of the tensor. */
static bool read_cells(const struct tensor *tensor, struct cells cells, uint8_t *data)
{
    assert(cells_start(cells) + cells_extent(cells) <= tensor->size);
    cells.offset += tensor->start;
    return cells_read(tensor->expr, cells, (char *)data, (size_t)(cells.count * cells.size), 0);
}

static uint64_t matrix_offset(const struct plane *plane, uint64_t matrix)
{
    return matrix * plane->streams * plane->stream_size;
}

static bool turn_words(void *context, uint64_t part)
{
    const struct turning *turning = context;
    const struct plane *plane = turning->plane;
    struct cut cut = turning->cut;
    size_t first = part * TURNS_IN_A_PART * WORDS_AT_ONCE, width = cut.streams * WORD;
    size_t end = (size_t)min_u64(cut.size / WORD, first + (size_t)TURNS_IN_A_PART * WORDS_AT_ONCE);
    uint64_t stride = plane->streams * WORD;
    uint64_t offset = matrix_offset(plane, cut.matrix) + cut.start / WORD * stride;
    AUTO_FREE uint8_t *stored = mem_alloc(WORDS_AT_ONCE * width);
    if (!stored)
        return false;
    for (size_t done = first; done < end; done += WORDS_AT_ONCE) {
        size_t count = (size_t)min_u64(end - done, WORDS_AT_ONCE);
        struct cells cells = {offset + done * stride + cut.stream * WORD, width, count,
                              (int64_t)stride};
        if (!read_cells(plane->tensor, cells, stored))
            return false;
        struct matrix_view view = {(const char *)stored, width, count, cut.streams};
        transpose_elements((char *)turning->data + done * WORD, turning->stride, view, WORD);
    }
    return true;
}

static bool read_woven(const struct plane *plane, struct cut cut, uint8_t *data, size_t stride)
{
    uint64_t parts = div_round_up(cut.size / WORD, (uint64_t)TURNS_IN_A_PART * WORDS_AT_ONCE);
    return load_in_parts(parts, turn_words, &(struct turning){plane, cut, data, stride});
}

static bool read_tiled(const struct plane *plane, struct cut cut, uint8_t *data)
{
    uint64_t first_band = cut.stream / TILE_ROWS, first_tile = cut.start / TILE_COLUMNS;
    struct cells cells = {
        .stride = (int64_t)(plane->stream_size * TILE_ROWS),
        .count = (size_t)(div_round_up(cut.stream + cut.streams, TILE_ROWS) - first_band),
        .size = (size_t)(div_round_up(cut.start + cut.size, TILE_COLUMNS) - first_tile) * TILE_SIZE,
    };
    cells.offset = matrix_offset(plane, cut.matrix) + first_band * plane->stream_size * TILE_ROWS +
                   first_tile * TILE_SIZE;
    AUTO_FREE uint8_t *stored = mem_alloc(cells.count * cells.size);
    if (!stored || !read_cells(plane->tensor, cells, stored))
        return false;
    for (size_t i = 0; i < cut.streams; i++) {
        size_t row = cut.stream % TILE_ROWS + i;
        const uint8_t *from =
            stored + row / TILE_ROWS * cells.size + row % 32 * 16 + row % TILE_ROWS / 32 * 4;
        for (size_t j = 0, column = cut.start % TILE_COLUMNS; j < cut.size; j++, column++)
            data[i * cut.size + j] =
                from[column / TILE_COLUMNS * TILE_SIZE + column % TILE_COLUMNS];
    }
    return true;
}

static bool read_cut(const struct plane *plane, struct cut cut, uint8_t *data)
{
    uint64_t offset = matrix_offset(plane, cut.matrix) + cut.stream * plane->stream_size;
    struct cells cells = {offset + cut.start, cut.size, cut.streams, (int64_t)plane->stream_size};
    return plane->woven   ? read_woven(plane, cut, data, cut.size)
           : plane->tiled ? read_tiled(plane, cut, data)
                          : read_cells(plane->tensor, cells, data);
}

/* The bytes that hold a rectangle, in whole elements of the tensor. */
static struct cut cut_for(const struct plane *plane, struct rect rect)
{
    if (plane->by_column)
        rect = (struct rect){rect.matrix, rect.column, rect.row, rect.columns, rect.rows};
    unsigned unit = plane->tensor->spec.dtype->bits;
    assert(rect.column * plane->bits % unit == 0);
    return (struct cut){rect.matrix, rect.row, rect.column * plane->bits / 8, rect.rows,
                        (size_t)div_round_up(rect.columns * plane->bits, unit) * (unit / 8)};
}

/* Takes two columns, and gives the bytes that they fill in the even rows and in the odd ones. */
static void pair_nibbles(const uint8_t *restrict left, const uint8_t *restrict right, size_t size,
                         uint8_t *restrict even, uint8_t *restrict odd)
{
    for (size_t i = 0; i < size; i++) {
        even[i] = (uint8_t)((left[i] & 0x0F) | right[i] << 4);
        odd[i] = (uint8_t)(left[i] >> 4 | (right[i] & 0xF0));
    }
}

/* Turns NIBBLES_AT_ONCE columns of `size` bytes each into the same piece of every row. */
static void turn_nibbles(const uint8_t *columns, size_t size, uint8_t *pairs, uint8_t *rows,
                         size_t stride)
{
    size_t pitch = size + STAGGER, count = NIBBLES_AT_ONCE / 2;
    uint8_t *even = pairs, *odd = pairs + count * pitch;
    for (size_t i = 0; i < count; i++) {
        const uint8_t *left = columns + 2 * i * size;
        pair_nibbles(left, left + size, size, even + i * pitch, odd + i * pitch);
    }
    struct matrix_view view = {(const char *)even, pitch, count, size};
    transpose_elements((char *)rows, 2 * stride, view, 1);
    view.data = (const char *)odd;
    transpose_elements((char *)rows + stride, 2 * stride, view, 1);
}

static bool turn_columns(void *context, uint64_t part)
{
    const struct turning *turning = context;
    struct cut cut = turning->cut;
    size_t first = part * TURNS_IN_A_PART * NIBBLES_AT_ONCE;
    size_t end = (size_t)min_u64(cut.streams, first + (size_t)TURNS_IN_A_PART * NIBBLES_AT_ONCE);
    AUTO_FREE uint8_t *columns = mem_zeroed(NIBBLES_AT_ONCE, cut.size);
    AUTO_FREE uint8_t *pairs = mem_alloc(NIBBLES_AT_ONCE * (cut.size + STAGGER));
    if (!columns || !pairs)
        return false;
    for (size_t done = first; done < end; done += NIBBLES_AT_ONCE) {
        struct cut some = cut;
        some.stream += done;
        some.streams = (size_t)min_u64(end - done, NIBBLES_AT_ONCE);
        if (!read_cut(turning->plane, some, columns))
            return false;
        turn_nibbles(columns, cut.size, pairs, turning->data + done / 2, turning->stride);
    }
    return true;
}

static bool read_turned(const struct plane *plane, struct cut cut, struct packed_rows *rows)
{
    assert(plane->bits == 4 && plane->order != HIGH_FIRST && cut.size % WORD == 0);
    size_t row_size = (size_t)div_round_up(cut.streams, NIBBLES_AT_ONCE) * (NIBBLES_AT_ONCE / 2);
    *rows = (struct packed_rows){.stride = row_size + STAGGER, .order = LOW_FIRST};
    rows->even_rows_first = plane->order == EVENS_FIRST;
    rows->data = mem_alloc(2 * cut.size * rows->stride);
    uint64_t parts = div_round_up(cut.streams, (uint64_t)TURNS_IN_A_PART * NIBBLES_AT_ONCE);
    return rows->data && load_in_parts(parts, turn_columns,
                                       &(struct turning){plane, cut, rows->data, rows->stride});
}

const uint8_t *packed_row(const struct packed_rows *rows, size_t row)
{
    size_t place = rows->even_rows_first ? row / 8 * 8 + row % 2 * 4 + row % 8 / 2 : row;
    return rows->data + place * rows->stride;
}

bool plane_read_packed(const struct plane *plane, struct rect rect, struct packed_rows *rows)
{
    struct cut cut = cut_for(plane, rect);
    if (plane->by_column)
        return read_turned(plane, cut, rows);
    size_t stride = cut.size + (plane->woven ? STAGGER : 0);
    *rows = (struct packed_rows){mem_alloc(cut.streams * stride), stride, plane->order};
    return rows->data && (plane->woven ? read_woven(plane, cut, rows->data, stride)
                                       : read_cut(plane, cut, rows->data));
}

/* A field that overflows carries into the next, unless that starts a word. */
static void add_ones(uint8_t *fields, size_t count, unsigned bits)
{
    unsigned carry = 0;
    for (size_t i = 0; i < count; i++) {
        unsigned sum = fields[i] + 1U + (i * bits % ((size_t)8 * WORD) ? carry : 0);
        fields[i] = (uint8_t)(sum & ((1U << bits) - 1));
        carry = 8 * WORD % bits ? 0 : sum >> bits;
    }
}

/* `fields` is room for `count` bytes. */
static void decode_stream(const struct plane *plane, const uint8_t *stream, size_t count,
                          uint8_t *fields, float *values)
{
    if (plane->dtype->kind == KIND_FLOAT) {
        decode_f32(plane->dtype, stream, count, values);
        return;
    }
    unpack_fields(stream, plane->bits, plane->order, count, fields);
    if (plane->less_one)
        add_ones(fields, count, plane->bits);
    for (size_t i = 0; i < count; i++)
        values[i] = plane->dtype->kind == KIND_SIGNED ? (float)(int8_t)fields[i] : (float)fields[i];
}

static bool read_values(const struct plane *plane, struct rect rect, float *values)
{
    /* Packed fields are read from the start of a word. */
    struct rect wider = rect;
    uint64_t *first = plane->by_column ? &wider.row : &wider.column;
    size_t *count = plane->by_column ? &wider.rows : &wider.columns;
    size_t skipped = plane->bits == plane->tensor->spec.dtype->bits ? 0 : *first % FIELDS_ALIGNED;
    *first -= skipped;
    *count += skipped;

    struct cut cut = cut_for(plane, wider);
    AUTO_FREE uint8_t *stored = mem_alloc(cut.streams * cut.size);
    AUTO_FREE uint8_t *fields = mem_alloc(*count);
    AUTO_FREE float *line = mem_alloc(*count * sizeof *line);
    if (!stored || !fields || !line || !read_cut(plane, cut, stored))
        return false;
    for (size_t stream = 0; stream < cut.streams; stream++) {
        decode_stream(plane, stored + stream * cut.size, *count, fields, line);
        if (!plane->by_column)
            memcpy(values + stream * rect.columns, line + skipped, rect.columns * sizeof *line);
        for (size_t row = 0; plane->by_column && row < rect.rows; row++)
            values[row * rect.columns + stream] = line[skipped + row];
    }
    return true;
}

float *plane_read_values(const struct plane *plane, struct rect rect)
{
    float *values = mem_alloc(rect.rows * rect.columns * sizeof *values);
    if (values && read_values(plane, rect, values))
        return values;
    free(values);
    return NULL;
}

float *read_floats(const struct tensor *tensor, uint64_t first, size_t count)
{
    const struct dtype *dtype = tensor->spec.dtype;
    struct plane line = {tensor, dtype, dtype->bits, .streams = 1, .stream_size = tensor->size};
    return plane_read_values(&line, (struct rect){0, 0, first, 1, count});
}

uint32_t *read_indices(const struct tensor *tensor, uint64_t first, size_t count)
{
    uint32_t *indices = mem_alloc(count * sizeof *indices);
    if (!indices || !tensor_read(tensor, indices, count * WORD, first * WORD)) {
        free(indices);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        indices[i] = le32toh(indices[i]);
    return indices;
}
