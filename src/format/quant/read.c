#include "format/quant/read.h"

#include "format/quant/tile.h"
#include "format/shard.h"
#include "format/stored.h"

/* The most elements in a tile that serves one read, and the most columns in any tile. */
#define TILE_ELEMENTS (512 * KIB)

/* Turning codes costs a read for each column however few rows are wanted, so such tiles are kept.
 */
static struct keep tiles = {PTHREAD_MUTEX_INITIALIZER};
static pthread_mutex_t tile_loading_lock = PTHREAD_MUTEX_INITIALIZER;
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
static struct cached_block *load_kept_tile(const void *owner, uint64_t element, uint64_t size)
{
    enum { PADDING = 64 };
    const struct group *group = owner;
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

bool group_check_intact(const struct group *group)
{
    return shard_check_intact(&group->source->shards.items[group->codes.tensor->shard]);
}

void group_forget(const struct group *group)
{
    cache_forget(&tiles, group);
}

static struct cached_block *take_tile(const struct group *group, uint64_t element, uint64_t count)
{
    if (!plane_is_scattered(&group->codes)) {
        struct rect rect = rect_for_read(group, place_of(group, element), count);
        return (struct cached_block *)tile_load(group, rect, &tile_kind);
    }
    if (!group_check_intact(group))
        return NULL;
    return cache_take(&tiles,
                      (struct wanted_block){&tile_kind, group, element, &tile_loading_lock});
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

static bool read_elements(const struct group *group, char *data, uint64_t first, size_t count)
{
    size_t width = dtype_width(group->spec.dtype);
    for (size_t done = 0; done < count;) {
        AUTO_BLOCK struct cached_block *block = take_tile(group, first + done, count - done);
        const struct tile *tile = (const struct tile *)block;
        if (!tile)
            return false;
        done += decode_from(tile, place_of(group, first + done), count - done, data + done * width);
        if (is_last_of(tile->rect, place_of(group, first + done - 1)))
            block->is_spent = true;
    }
    return true;
}

bool group_read(const struct group *group, void *data, size_t size, uint64_t offset)
{
    size_t width = dtype_width(group->spec.dtype);
    char *to = data;
    if (!group->scales.tensor)
        return stored_read(group->source, group->codes.tensor, data, size, offset);
    for (size_t part; size; to += part, size -= part, offset += part) {
        /* A range can start or end inside an element. */
        char element[sizeof(double)];
        size_t skipped = offset % width, whole = skipped ? 0 : size / width;
        if (!read_elements(group, whole ? to : element, offset / width, whole ? whole : 1))
            return false;
        part = whole ? whole * width : bytes_within(width, skipped, size);
        if (!whole)
            memcpy(to, element + skipped, part);
    }
    return true;
}
