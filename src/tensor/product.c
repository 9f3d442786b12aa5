#include "tensor/product.h"

#include "tensor/lanes.h"
#include "tensor/panel.h"

/*
 * The right factor is packed as panels of PANEL columns, each in one piece. A tile's sums for one
 * panel stay in registers, and those for a strip in the first cache.
 */
enum { STRIP = 512, CACHE_LINE = 64 };

size_t product_packed_count(const struct product *product)
{
    return div_round_up(product->columns, PANEL) * PANEL * product->rank;
}

void product_pack_row(const struct product *product, size_t row, const float *values, float *packed)
{
    for (size_t column = 0; column < product->columns; column += PANEL)
        memcpy(packed + column * product->rank + row * PANEL, values + column,
               min_u64(product->columns - column, PANEL) * sizeof *values);
}

/* The same columns of up to PANEL_ROWS rows. They lie in one strip. */
struct tile {
    const struct product *product;
    const struct product_run *run;
    panel_kernel *kernel;
    size_t row, rows, column, end;
};

static void multiply(const struct tile *tile, float *sums)
{
    size_t rank = tile->product->rank;
    /* A short tile repeats its last row, and leaves those sums unused. */
    const float *left[PANEL_ROWS];
    for (size_t i = 0; i < PANEL_ROWS; i++)
        left[i] = tile->run->left + (tile->row + min_u64(i, tile->rows - 1)) * rank;
    for (size_t column = tile->column / PANEL * PANEL; column < tile->end; column += PANEL)
        tile->kernel(left, tile->run->packed + column * rank, rank, sums + column % STRIP, STRIP);
}

static float gain_at(const struct tile *tile, size_t row, size_t index)
{
    return tile->run->gains[tile->product->axis == GAINS_BY_ROW ? row : tile->column + index];
}

static void add_to_doubles(const struct tile *tile, size_t row, const float *sums, char *data)
{
    const struct product *product = tile->product;
    double values[STRIP];
    size_t count = tile->end - tile->column;
    decode_f64(product->dtype, data, count, values);
    for (size_t i = 0; i < count; i++) {
        double sum = values[i] + (double)product->scale * sums[i];
        values[i] = product->axis ? product->keep * values[i] + gain_at(tile, row, i) * sum : sum;
        values[i] = isnan(values[i]) ? NAN : values[i];
    }
    memcpy(data, values, count * sizeof *values);
}

LANES_LOOP void add_to_floats(const struct tile *tile, size_t row, const float *sums, char *data)
{
    const struct product *product = tile->product;
    _Alignas(CACHE_LINE) float values[STRIP];
    float scale = product->scale, keep = product->keep;
    size_t count = tile->end - tile->column, i = 0;
    floats_load(product->dtype, data, count, values);
    if (product->axis == GAINS_NONE) {
#pragma GCC unroll 4
        for (; i + LANES <= count; i += LANES)
            LANES_AT(values + i) += scale * LANES_AT(sums + i);
    } else {
        lanes gain = (lanes){0} + gain_at(tile, row, 0);
        for (; i + LANES <= count; i += LANES) {
            if (product->axis == GAINS_BY_COLUMN)
                gain = LANES_AT(tile->run->gains + tile->column + i);
            lanes sum = LANES_AT(values + i) + scale * LANES_AT(sums + i);
            LANES_AT(values + i) = keep * LANES_AT(values + i) + gain * sum;
        }
    }
    for (; i < count; i++) {
        float sum = values[i] + scale * sums[i];
        values[i] = product->axis ? keep * values[i] + gain_at(tile, row, i) * sum : sum;
    }
    unify_nans(values, count);
    floats_store(product->dtype, values, count, data);
}

LANES_LOOP void add_tile(const struct tile *tile)
{
    const struct product *product = tile->product;
    _Alignas(CACHE_LINE) float sums[PANEL_ROWS * STRIP];
    multiply(tile, sums);
    for (size_t i = 0; i < tile->rows; i++) {
        size_t row = tile->row + i;
        size_t skipped = row * product->columns + tile->column - tile->run->first_column;
        char *data = tile->run->data + skipped * dtype_width(product->dtype);
        const float *row_sums = sums + i * STRIP + tile->column % STRIP;
        if (product->dtype->id == DTYPE_F64)
            add_to_doubles(tile, row, row_sums, data);
        else
            add_to_floats(tile, row, row_sums, data);
    }
}

LANES_WIDE void add_tile_widely(const struct tile *tile)
{
    add_tile(tile);
}

void product_add(const struct product *product, struct product_run run)
{
    bool is_wide = vectors_are_wide();
    struct tile tile = {product, &run, panel_choose_kernel()};
    size_t row = 0;
    for (size_t left = run.count, first = run.first_column; left; first = 0) {
        size_t width = (size_t)min_u64(left, product->columns - first);
        size_t end_row = row + (width == product->columns ? left / width : 1);
        /* A strip of the right factor serves all rows while it is in the cache. */
        for (tile.column = first; tile.column < first + width; tile.column = tile.end) {
            tile.end = (size_t)min_u64(first + width, (tile.column / STRIP + 1) * STRIP);
            for (tile.row = row; tile.row < end_row; tile.row += tile.rows) {
                tile.rows = bytes_within(end_row, tile.row, PANEL_ROWS);
                (is_wide ? add_tile_widely : add_tile)(&tile);
            }
        }
        left -= (end_row - row) * width;
        row = end_row;
    }
}
