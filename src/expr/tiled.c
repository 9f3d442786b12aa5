#include "expr/tiled.h"

#include "expr/elements.h"

enum { CHUNK_ELEMENTS = 1 << 16 };

struct tiled_expr {
    struct expr expr;
    struct tiling tiling;
};

static struct tiling tiling_of(const struct expr *expr)
{
    return ((const struct tiled_expr *)expr)->tiling;
}

static void multiply_row(struct tiling tiling, const float *blocks, const float *tile, float *row)
{
    for (size_t column = 0, count; column < tiling.columns; column += count) {
        const float *block = blocks + column / tiling.block_columns;
        const float *from = tile + column % tiling.tile_columns;
        count = tiling.tile_columns - column % tiling.tile_columns;
        if (tiling.block_columns == 1) {
            for (size_t i = 0; i < count; i++)
                row[column + i] = block[i] * from[i];
            continue;
        }
        float factor = *block;
        count = min_u64(count, tiling.block_columns - column % tiling.block_columns);
        for (size_t i = 0; i < count; i++)
            row[column + i] = factor * from[i];
    }
}

static bool read_rows(const struct expr *input, float *values, uint64_t first, size_t count,
                      size_t columns)
{
    return expr_read(input, values, count * columns * sizeof *values,
                     first * columns * sizeof *values);
}

/* Whole rows are computed, as many at a time as lie in one row of tiles. */
static bool read_elements(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    struct tiling tiling = tiling_of(expr);
    size_t columns = tiling.columns, across = columns / tiling.block_columns;
    uint64_t tile_rows = expr_size(expr->inputs[1]) / sizeof(float) / tiling.tile_columns;
    uint64_t row = first / columns, end = div_round_up(first + count, columns);
    size_t most = min_u64(end - row, div_round_up(CHUNK_ELEMENTS, columns));
    AUTO_FREE float *values =
        mem_alloc((most * (across + tiling.tile_columns) + columns) * sizeof *values);
    if (!values)
        return false;
    float *blocks = values + columns, *tile = blocks + most * across;
    while (row < end) {
        size_t rows = min_u64(min_u64(end - row, most), tile_rows - row % tile_rows);
        uint64_t top = row / tiling.block_rows, bottom = (row + rows - 1) / tiling.block_rows;
        if (!read_rows(expr->inputs[0], blocks, top, bottom - top + 1, across) ||
            !read_rows(expr->inputs[1], tile, row % tile_rows, rows, tiling.tile_columns))
            return false;
        for (size_t i = 0; i < rows; i++, row++) {
            uint64_t from = max_u64(first, row * columns);
            uint64_t to = min_u64(first + count, (row + 1) * columns);
            multiply_row(tiling, blocks + (row / tiling.block_rows - top) * across,
                         tile + i * tiling.tile_columns, values);
            memcpy(data + (from - first) * sizeof *values, values + from % columns,
                   (to - from) * sizeof *values);
        }
    }
    return true;
}

static void describe_tiled(const struct expr *expr, struct buf *record)
{
    record_number(record, tiling_of(expr).columns);
    record_number(record, tiling_of(expr).block_rows);
    record_number(record, tiling_of(expr).block_columns);
    record_number(record, tiling_of(expr).tile_columns);
}

static struct expr *restore_tiled(const struct stored_expr *stored)
{
    struct tiling tiling;
    tiling.columns = record_next_number(stored->words);
    tiling.block_rows = record_next_number(stored->words);
    tiling.block_columns = record_next_number(stored->words);
    tiling.tile_columns = record_next_number(stored->words);
    if (stored->input_count != 2)
        return FAIL_NULL(EINVAL, "a malformed tiled product");
    return expr_tiled(tiling, stored->inputs[0], stored->inputs[1]);
}

const struct expr_kind tiled_kind = {"tiled", read_by_elements, .describe = describe_tiled,
                                     .restore = restore_tiled, .read_elements = read_elements};

/* The quotient, or 0 unless it is whole. */
static uint64_t divide(uint64_t total, uint64_t part)
{
    return part && total % part == 0 ? total / part : 0;
}

struct expr *expr_tiled(struct tiling tiling, struct expr *blocks, struct expr *tile)
{
    uint64_t across = divide(tiling.columns, tiling.block_columns), rows, size;
    uint64_t down = divide(divide(expr_size(blocks), sizeof(float)), across);
    uint64_t tile_rows = divide(divide(expr_size(tile), sizeof(float)), tiling.tile_columns);
    if (!mul_u64(down, tiling.block_rows, &rows) || !divide(rows, tile_rows) ||
        !divide(tiling.columns, tiling.tile_columns) || !mul_u64(rows, tiling.columns, &size) ||
        !mul_u64(size, sizeof(float), &size) || tiling.columns > UINT32_MAX)
        return FAIL_NULL(EINVAL, "the factors of a tiled product do not fit");
    struct expr *expr =
        expr_new((struct expr_recipe){&tiled_kind, sizeof(struct tiled_expr), size,
                                      (struct expr *[]){blocks, tile}, 2, sizeof(float)});
    if (expr)
        ((struct tiled_expr *)expr)->tiling = tiling;
    return expr;
}
