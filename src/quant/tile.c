#include "quant/tile.h"

#include <math.h>

/* Codes are unpacked so many at a time, to stay in the fastest cache. */
enum { CHUNK = 4096 };
/* The vector path needs slots for blocks that are no multiple of this. */
enum { EVEN_BLOCK = 16 };

static struct rect blocks_under(const struct group *group, struct rect rect)
{
    struct rect blocks = {rect.matrix, rect.row / group->block_rows};
    blocks.rows = (size_t)(div_round_up(rect.row + rect.rows, group->block_rows) - blocks.row);
    uint64_t end = group->indices ? group->columns : rect.column + rect.columns;
    blocks.column = group->indices ? 0 : rect.column / group->block_columns;
    blocks.columns = (size_t)(div_round_up(end, group->block_columns) - blocks.column);
    return blocks;
}

static bool load_codebook(struct tile *tile)
{
    enum { CODES = 16 };
    if (!tile->group->codebook) {
        codebook_of_dtype(&tile->codebook, tile->group->codes.dtype);
        return true;
    }
    AUTO_FREE float *values = read_floats(tile->group->codebook, 0, CODES);
    if (values)
        memcpy(tile->codebook.values, values, CODES * sizeof *values);
    return values;
}

static bool load_slots(struct tile *tile)
{
    const struct group *group = tile->group;
    struct rect rect = tile->rect;
    if (group->indices) {
        tile->slots = read_indices(group->indices, rect.column, rect.columns);
        /* They were in range when the model was opened, but memory must not depend on a file. */
        for (size_t i = 0; tile->slots && i < rect.columns; i++)
            if (tile->slots[i] >= tile->blocks.columns)
                return FAIL(EIO,
                            "the groups of a weight's columns were changed by another program");
        return tile->slots;
    }
    if (group->block_columns % EVEN_BLOCK == 0)
        return true;
    tile->slots = mem_alloc(rect.columns * sizeof *tile->slots);
    for (size_t i = 0; tile->slots && i < rect.columns; i++)
        tile->slots[i] = (uint32_t)((rect.column + i) / group->block_columns - tile->blocks.column);
    return tile->slots;
}

static void rescale(const struct outer_scales *outer, float by, const float *codebook,
                    float *scales, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        float inner = codebook ? codebook[(uint8_t)scales[i]] : scales[i];
        float scale = outer->divides ? inner / by : inner * by;
        scales[i] = codebook ? scale + outer->offset : scale;
    }
}

static bool apply_outer_scales(struct tile *tile)
{
    const struct outer_scales *outer = &tile->group->outer;
    struct rect blocks = tile->blocks;
    uint64_t first = blocks.column / outer->block, end = blocks.column + blocks.columns;
    uint64_t matrix = tensor_count(outer->tensor) > 1 ? blocks.matrix : 0;
    AUTO_FREE float *by = read_floats(outer->tensor, matrix + first,
                                      (size_t)(div_round_up(end, outer->block) - first));
    AUTO_FREE float *codebook = outer->codebook ? read_floats(outer->codebook, 0, 256) : NULL;
    if (!by || (outer->codebook && !codebook))
        return false;
    float *scales = tile->scales;
    for (size_t row = 0; row < blocks.rows; row++) {
        for (uint64_t at = blocks.column, count; at < end; at += count, scales += count) {
            count = min_u64(end - at, outer->block - at % outer->block);
            rescale(outer, by[at / outer->block - first], codebook, scales, (size_t)count);
        }
    }
    return true;
}

static bool load_zeros(struct tile *tile)
{
    const struct group *group = tile->group;
    size_t count = tile->blocks.rows * tile->blocks.columns;
    tile->zeros = group->zeros.tensor ? plane_read_values(&group->zeros, tile->blocks)
                                      : mem_zeroed(count, sizeof *tile->zeros);
    for (size_t i = 0; tile->zeros && group->zero != 0 && i < count; i++)
        tile->zeros[i] += group->zero;
    return tile->zeros;
}

static bool load_scales(struct tile *tile)
{
    const struct group *group = tile->group;
    tile->scales = plane_read_values(&group->scales, tile->blocks);
    if (!tile->scales || (group->outer.tensor && !apply_outer_scales(tile)))
        return false;
    if (group->divisors) {
        tile->divisors = read_floats(group->divisors, tile->rect.column, tile->rect.columns);
        if (!tile->divisors)
            return false;
    }
    if (!group->biases.tensor)
        return true;
    tile->biases = plane_read_values(&group->biases, tile->blocks);
    return tile->biases;
}

bool tile_load(struct tile *tile, const struct group *group, struct rect rect)
{
    *tile = (struct tile){group, rect, blocks_under(group, rect)};
    if (!plane_read_packed(&group->codes, rect, &tile->codes))
        return false;
    return load_codebook(tile) && load_slots(tile) && load_zeros(tile) && load_scales(tile);
}

void tile_free(void *data)
{
    struct tile *tile = data;
    free(tile->codes.data);
    free(tile->scales);
    free(tile->zeros);
    free(tile->biases);
    free(tile->divisors);
    free(tile->slots);
}

/* Of the finite ones, or with `inverts` of their inverses. */
static double largest(const float *values, size_t count, bool inverts)
{
    double most = 0;
    for (size_t i = 0; values && i < count; i++) {
        double size = fabs(inverts ? 1.0 / values[i] : values[i]);
        most = isfinite(size) && size > most ? size : most;
    }
    return most;
}

bool tile_bound(const struct group *group, struct rect rect, double *bound)
{
    CLEANUP(tile_free) struct tile tile = {group, rect, blocks_under(group, rect)};
    size_t count = tile.blocks.rows * tile.blocks.columns;
    if (!load_codebook(&tile) || !load_scales(&tile))
        return false;
    /* A zero lies in the range of the codes. */
    double code = 2 * largest(tile.codebook.values, (size_t)1 << group->codes.bits, false);
    *bound = code * largest(tile.scales, count, group->divides) * group->factor;
    if (tile.divisors)
        *bound *= largest(tile.divisors, rect.columns, !group->divisors_multiply);
    *bound += largest(tile.biases, count, false);
    return true;
}

void tile_decode(const struct tile *tile, uint64_t row, uint64_t column, size_t count, void *data)
{
    const struct group *group = tile->group;
    const uint8_t *stream = packed_row(&tile->codes, (size_t)(row - tile->rect.row));
    size_t block = (size_t)(row / group->block_rows - tile->blocks.row) * tile->blocks.columns;
    size_t at = (size_t)(column - tile->rect.column), end = at + count;
    unsigned bits = group->codes.bits;
    uint8_t unpacked[CHUNK], *to = data;
    struct scaled_run run = {
        .codebook = &tile->codebook,
        .zeros = tile->zeros + block,
        .scales = tile->scales + block,
        .biases = tile->biases ? tile->biases + block : NULL,
        .factor = group->factor,
        .divides = group->divides,
        .divisors_multiply = group->divisors_multiply,
        .block = group->block_columns,
    };
    for (; at < end; at += run.count, to += run.count * dtype_width(group->spec.dtype)) {
        size_t skipped = at % FIELDS_ALIGNED;
        run.count = (size_t)min_u64(end - at, skipped ? FIELDS_ALIGNED - skipped : CHUNK);
        if (bits < 8)
            unpack_fields(stream + (at - skipped) * bits / 8, bits, tile->codes.order,
                          skipped + run.count, unpacked);
        run.codes = bits < 8 ? unpacked + skipped : stream + at;
        run.slots = tile->slots ? tile->slots + at : NULL;
        run.divisors = tile->divisors ? tile->divisors + at : NULL;
        run.first = tile->rect.column + at - tile->blocks.column * group->block_columns;
        decode_scaled(&run, group->spec.dtype, to);
    }
}
