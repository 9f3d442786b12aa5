#include "format/quant/kept_tiles.h"

#define ROOM (64 * MIB)
#define LARGEST_TILE (8 * MIB)

static bool holds(const struct tile *tile, const struct group *group, struct rect place)
{
    struct rect rect = tile->rect;
    if (tile->group != group || rect.matrix != place.matrix)
        return false;
    return place.row >= rect.row && place.row - rect.row < rect.rows &&
           place.column >= rect.column && place.column - rect.column < rect.columns;
}

static struct kept_tile *find(struct kept_tiles *kept, const struct group *group, struct rect place)
{
    for (struct kept_tile *each = kept->list; each < kept->list + KEPT_AT_MOST; each++)
        if (each->tile && holds(each->tile, group, place))
            return each;
    return NULL;
}

static void drop(struct kept_tiles *kept, struct kept_tile *dropped)
{
    kept->size -= dropped->size;
    tile_unref(dropped->tile);
    *dropped = (struct kept_tile){dropped->group, dropped->last_use};
}

/* The latest tile stays, since the other thread of a scan may still be behind. */
static void drop_spent(struct kept_tiles *kept)
{
    for (struct kept_tile *each = kept->list; each < kept->list + KEPT_AT_MOST; each++)
        if (each->tile && each->tile->is_spent && each->last_use != kept->uses)
            drop(kept, each);
}

static struct kept_tile *oldest(struct kept_tiles *kept, bool must_have_tile)
{
    struct kept_tile *found = NULL;
    for (struct kept_tile *each = kept->list; each < kept->list + KEPT_AT_MOST; each++)
        if ((each->tile || !must_have_tile) && (!found || each->last_use < found->last_use))
            found = each;
    return found;
}

static struct kept_tile *make_room(struct kept_tiles *kept, uint64_t size)
{
    while (kept->size && kept->size + size > ROOM)
        drop(kept, oldest(kept, true));
    struct kept_tile *entry = oldest(kept, false);
    drop(kept, entry);
    return entry;
}

/* Matrices that are read in turn, as those of a join are, must all fit, or none would last. */
static uint64_t fair_tile_size(const struct kept_tiles *kept, const struct group *group)
{
    uint64_t last_turn = 0, tiles_since = 0;
    for (size_t i = 0; i < KEPT_AT_MOST; i++)
        if (kept->list[i].group == group)
            last_turn = max_u64(last_turn, kept->list[i].last_use);
    for (size_t i = 0; last_turn && i < KEPT_AT_MOST; i++)
        tiles_since += kept->list[i].last_use > last_turn;
    uint64_t size = LARGEST_TILE;
    while (size * (tiles_since + 1) > ROOM / 2)
        size /= 2;
    return size;
}

static uint64_t row_size(const struct group *group, uint64_t columns)
{
    enum { PADDING = 64 };
    uint64_t block_size = 2 * sizeof(float) * group_blocks_across(group);
    return columns * group->codes.bits / 8 + block_size / group->block_rows + PADDING;
}

/* Tiles lie on a grid, so that they serve a reader who goes backwards too. */
static struct rect rect_around(const struct group *group, struct rect at, uint64_t size)
{
    uint64_t columns = min_u64(group->columns, TILE_ELEMENTS);
    uint64_t rows = max_u64(size / row_size(group, columns) / FIELDS_ALIGNED, 1) * FIELDS_ALIGNED;
    at.row -= at.row % rows;
    at.column -= at.column % columns;
    at.rows = (size_t)min_u64(rows, group->rows - at.row);
    at.columns = (size_t)min_u64(columns, group->columns - at.column);
    return at;
}

static struct kept_tile *load(struct kept_tiles *kept, const struct source *source,
                              const struct group *group, struct rect place)
{
    drop_spent(kept);
    struct rect rect = rect_around(group, place, fair_tile_size(kept, group));
    uint64_t size = rect.rows * row_size(group, rect.columns);
    struct kept_tile *entry = make_room(kept, size);
    struct tile *tile = tile_load(source, group, rect);
    if (!tile)
        return NULL;
    kept->size += size;
    *entry = (struct kept_tile){.group = group, .tile = tile, .size = size};
    return entry;
}

struct tile *kept_tiles_take(struct kept_tiles *kept, const struct source *source,
                             const struct group *group, struct rect place)
{
    pthread_mutex_lock(&kept->lock);
    struct kept_tile *found = find(kept, group, place);
    if (!found)
        found = load(kept, source, group, place);
    struct tile *tile = NULL;
    if (found) {
        found->last_use = ++kept->uses;
        tile = tile_ref(found->tile);
    }
    pthread_mutex_unlock(&kept->lock);
    return tile;
}

void kept_tiles_free(struct kept_tiles *kept)
{
    for (size_t i = 0; i < KEPT_AT_MOST; i++)
        tile_unref(kept->list[i].tile);
}
