#include "quant/scaled.h"

#include "expr/elements.h"
#include "quant/group_words.h"
#include "quant/tile.h"

/* The most elements in a tile that serves one read, and the most columns in any tile. */
#define TILE_ELEMENTS (512 * KIB)

struct scaled {
    struct expr expr;
    struct group group;
    struct tensor tensors[]; /* those of the group, which outlasts the model that they came from */
};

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

/* The cache counts rows through each strip of TILE_ELEMENTS columns, and through all matrices. */
static uint64_t row_in_cache(const struct group *group, struct rect at)
{
    uint64_t strips = div_round_up(group->columns, TILE_ELEMENTS);
    return (at.matrix * strips + at.column / TILE_ELEMENTS) * group->rows + at.row;
}

/* Tiles that are kept lie on a grid, so that they serve a reader who goes backwards too. */
static struct cached_block *load_kept_tile(const void *expr, uint64_t row, uint64_t size)
{
    enum { PADDING = 64 };
    const struct group *group = expr_as_scaled(expr);
    uint64_t columns = min_u64(group->columns, TILE_ELEMENTS);
    uint64_t block_size = 2 * sizeof(float) * group_blocks_across(group);
    uint64_t row_size = columns * group->codes.bits / 8 + block_size / group->block_rows + PADDING;
    uint64_t rows = max_u64(size / row_size / FIELDS_ALIGNED, 1) * FIELDS_ALIGNED;
    uint64_t strip = row / group->rows, strips = div_round_up(group->columns, TILE_ELEMENTS);
    struct rect at = {strip / strips, row % group->rows / rows * rows, strip % strips * columns};
    at.rows = bytes_within(group->rows, at.row, rows);
    at.columns = bytes_within(group->columns, at.column, columns);
    AUTO_BLOCK struct cached_block *block =
        block_new(row_in_cache(group, at), at.rows, sizeof(struct tile));
    if (!block)
        return NULL;
    block->size = at.rows * row_size;
    block->destroy = tile_free;
    return tile_load(block->data, group, at) ? block_ref(block) : NULL;
}

static const struct block_kind tile_kind = {8 * MIB, load_kept_tile};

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

/* Returns how many of the elements one tile had, or 0 on failure. */
static size_t read_from_tile(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    const struct group *group = expr_as_scaled(expr);
    struct rect at = place_of(group, first);
    if (!plane_is_scattered(&group->codes)) {
        CLEANUP(tile_free) struct tile tile;
        bool is_loaded = tile_load(&tile, group, rect_for_read(group, at, count));
        return is_loaded ? decode_from(&tile, at, count, data) : 0;
    }
    /* Turning codes costs a read for each column however few rows are wanted, so this is kept. */
    AUTO_BLOCK struct cached_block *block = cache_take(expr->blocks, row_in_cache(group, at));
    if (!block)
        return 0;
    const struct tile *kept = block->data;
    size_t done = decode_from(kept, at, count, data);
    if (is_last_of(kept->rect, place_of(group, first + done - 1)))
        block->is_spent = true;
    return done;
}

static bool read_elements(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    for (size_t done = 0, part; done < count; done += part)
        if (!(part = read_from_tile(expr, data + done * expr->width, first + done, count - done)))
            return false;
    return true;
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

const struct expr_kind scaled_kind = {
    "scaled",
    read_by_elements,
    .describe = describe_scaled,
    .restore = restore_scaled,
    .read_elements = read_elements,
    .blocks = &tile_kind,
};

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
    struct scaled *self = (struct scaled *)expr_new(
        (struct expr_recipe){&scaled_kind, sizeof *self + count * sizeof *self->tensors, size,
                             inputs, count, dtype_width(group->spec.dtype)});
    if (!self)
        return NULL;
    /* Names and shapes lie in the model, and reading needs neither. */
    self->group = copy;
    self->group.name = self->group.config_group = NULL;
    self->group.spec = (struct spec){group->spec.dtype};
    for (size_t i = 0, next = 0; i < GROUP_TENSORS; i++) {
        const struct tensor **tensor = group_tensor(&self->group, i), *old = *tensor;
        if (!old)
            continue;
        self->tensors[next] =
            (struct tensor){"", {old->spec.dtype}, old->expr, old->start, old->size};
        *tensor = &self->tensors[next++];
    }
    return &self->expr;
}

const struct group *expr_as_scaled(const struct expr *expr)
{
    return expr->kind == &scaled_kind ? &((const struct scaled *)expr)->group : NULL;
}
