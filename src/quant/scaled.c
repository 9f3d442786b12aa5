#include "quant/scaled.h"

#include "expr/elements.h"
#include "quant/group_words.h"
#include "quant/tile.h"

/* The most elements in a tile that serves one read, and the most columns in any tile. */
#define TILE_ELEMENTS (512 * KIB)

struct scaled {
    struct expr expr;
    struct group group;
    struct block_owner tiles;
    struct tensor tensors[]; /* those of the group, which outlasts the model that they came from */
};

static const struct block_kind tile_kind;

/* The place of an element, as a rectangle without a size. */
static struct rect place_of(const struct group *group, uint64_t element)
{
    uint64_t row = element / group->columns;
    return (struct rect){row / group->rows, row % group->rows, element % group->columns};
}

/* Whole rows if it can, and else a piece of one. */
static struct rect rect_for_read(const struct group *group, struct rect at, uint64_t count)
{
    count = min_u64(count, TILE_ELEMENTS);
    if (at.column == 0 && count >= group->columns) {
        at.rows = (size_t)min_u64(count / group->columns, group->rows - at.row);
        at.columns = (size_t)group->columns;
        return at;
    }
    size_t skipped = at.column % FIELDS_ALIGNED;
    at.rows = 1;
    at.columns = skipped + (size_t)min_u64(count, group->columns - at.column);
    at.column -= skipped;
    return at;
}

static bool tile_holds(const struct cached_block *block, uint64_t element)
{
    const struct tile *tile = (const struct tile *)block;
    struct rect rect = tile->rect, at = place_of(tile->group, element);
    bool has_row = at.matrix == rect.matrix && at.row >= rect.row && at.row - rect.row < rect.rows;
    return has_row && at.column >= rect.column && at.column - rect.column < rect.columns;
}

/* Tiles that are kept lie on a grid, so that they serve a reader who goes backwards too. */
static struct cached_block *load_kept_tile(const void *context, uint64_t element, uint64_t size)
{
    enum { PADDING = 64 };
    const struct group *group = context;
    uint64_t columns = min_u64(group->columns, TILE_ELEMENTS);
    uint64_t block_size = 2 * sizeof(float) * group_blocks_across(group);
    uint64_t row_size = columns * group->codes.bits / 8 + block_size / group->block_rows + PADDING;
    uint64_t rows = max_u64(size / row_size / FIELDS_ALIGNED, 1) * FIELDS_ALIGNED;
    struct rect at = place_of(group, element);
    at.row -= at.row % rows;
    at.column -= at.column % columns;
    at.rows = (size_t)min_u64(rows, group->rows - at.row);
    at.columns = (size_t)min_u64(columns, group->columns - at.column);
    struct tile *tile = tile_load(group, at, &tile_kind);
    if (tile)
        tile->block.size = at.rows * row_size;
    return (struct cached_block *)tile;
}

static const struct block_kind tile_kind = {8 * MIB, tile_holds, load_kept_tile, tile_destroy};

/* Turning codes costs a read for each column however few rows are wanted, so such tiles are kept.
 */
static struct cached_block *take_tile(const struct expr *expr, uint64_t element, uint64_t count)
{
    const struct group *group = expr_as_scaled(expr);
    if (plane_is_scattered(&group->codes))
        return cache_take(expr->blocks, element);
    struct rect rect = rect_for_read(group, place_of(group, element), count);
    return (struct cached_block *)tile_load(group, rect, &tile_kind);
}

/* Returns how many elements from `at` on the tile had, at most `count`. */
static size_t decode_from(const struct tile *tile, struct rect at, size_t count, char *data)
{
    struct rect rect = tile->rect;
    size_t done = 0, width = dtype_width(tile->group->spec.dtype);
    uint64_t end_row = rect.columns == tile->group->columns ? rect.row + rect.rows : at.row + 1;
    for (; done < count && at.row < end_row; at.row++, at.column = 0) {
        size_t part = (size_t)min_u64(count - done, rect.column + rect.columns - at.column);
        tile_decode(tile, at.row, at.column, part, data + done * width);
        done += part;
    }
    return done;
}

static bool is_last_of(struct rect rect, struct rect at)
{
    return at.row == rect.row + rect.rows - 1 && at.column == rect.column + rect.columns - 1;
}

static bool read_elements(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    const struct group *group = expr_as_scaled(expr);
    size_t width = dtype_width(group->spec.dtype);
    for (size_t done = 0; done < count;) {
        AUTO_BLOCK struct cached_block *block = take_tile(expr, first + done, count - done);
        const struct tile *tile = (const struct tile *)block;
        if (!tile)
            return false;
        done += decode_from(tile, place_of(group, first + done), count - done, data + done * width);
        if (is_last_of(tile->rect, place_of(group, first + done - 1)))
            block->is_spent = true;
    }
    return true;
}

static bool read_scaled(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    size_t width = dtype_width(expr_as_scaled(expr)->spec.dtype);
    return read_by_elements(expr, read_elements, width, data, size, offset);
}

static void describe_scaled(const struct expr *expr, struct buf *record)
{
    group_describe(expr_as_scaled(expr), record);
}

static struct expr *restore_scaled(const struct stored_expr *stored)
{
    struct group group;
    struct tensor tensors[GROUP_TENSORS];
    return group_restore(&group, tensors, stored) ? expr_scaled(&group) : NULL;
}

const struct expr_kind scaled_kind = {"scaled", read_scaled, NULL, describe_scaled, restore_scaled};

struct expr *expr_scaled(const struct group *group)
{
    struct group copy = *group;
    struct expr *inputs[GROUP_TENSORS];
    size_t count = 0;
    uint64_t size;
    if (!group_check_readable(group, &size))
        return NULL;
    for (size_t i = 0; i < GROUP_TENSORS; i++)
        if (*group_tensor(&copy, i))
            inputs[count++] = (*group_tensor(&copy, i))->expr;
    struct scaled *self = (struct scaled *)expr_new((struct expr_recipe){
        &scaled_kind, sizeof *self + count * sizeof *self->tensors, size, inputs, count});
    if (!self)
        return NULL;
    /* Names and shapes lie in the model, and reading needs neither. */
    self->group = copy;
    self->group.name = NULL;
    self->group.spec = (struct spec){group->spec.dtype};
    for (size_t i = 0, next = 0; i < GROUP_TENSORS; i++) {
        const struct tensor **tensor = group_tensor(&self->group, i), *old = *tensor;
        if (!old)
            continue;
        self->tensors[next] =
            (struct tensor){"", {old->spec.dtype}, old->expr, old->start, old->size};
        *tensor = &self->tensors[next++];
    }
    self->tiles = BLOCK_OWNER(&tile_kind, &self->group);
    self->expr.blocks = &self->tiles;
    return &self->expr;
}

const struct group *expr_as_scaled(const struct expr *expr)
{
    return expr->kind == &scaled_kind ? &((const struct scaled *)expr)->group : NULL;
}
