#include "format/quant/read.h"

#include "format/shard.h"

struct reading {
    const struct source *source;
    struct kept_tiles *kept;
    const struct group *group;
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

/* A tile from memory must not hide that its file has changed, as no other read does. */
static bool check_intact(const struct reading *reading)
{
    const struct tensor *codes = reading->group->codes.tensor;
    return shard_check_intact(&reading->source->shards.items[codes->shard]);
}

static struct tile *take_tile(const struct reading *reading, struct rect at, uint64_t count)
{
    const struct group *group = reading->group;
    if (!plane_is_scattered(&group->codes))
        return tile_load(reading->source, group, rect_for_read(group, at, count));
    if (!check_intact(reading))
        return NULL;
    return kept_tiles_take(reading->kept, reading->source, group, at);
}

/* Returns how many elements from `at` on the tile had, at most `count`. */
static size_t decode_from(const struct tile *tile, struct rect at, size_t count, char *data)
{
    struct rect rect = tile->rect;
    size_t done = 0, width = tile->group->spec.dtype->bits / 8;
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

static bool read_elements(const struct reading *reading, char *data, uint64_t first, size_t count)
{
    size_t width = reading->group->spec.dtype->bits / 8;
    for (size_t done = 0; done < count;) {
        struct rect at = place_of(reading->group, first + done);
        AUTO_TILE struct tile *tile = take_tile(reading, at, count - done);
        if (!tile)
            return false;
        done += decode_from(tile, at, count - done, data + done * width);
        if (is_last_of(tile->rect, place_of(reading->group, first + done - 1)))
            tile->is_spent = true;
    }
    return true;
}

bool group_read(const struct source *source, struct kept_tiles *kept, const struct group *group,
                void *data, size_t size, uint64_t offset)
{
    struct reading reading = {source, kept, group};
    size_t width = group->spec.dtype->bits / 8;
    char *to = data;
    for (size_t part; size; to += part, size -= part, offset += part) {
        /* A range can start or end inside an element. */
        char element[sizeof(double)];
        size_t skipped = offset % width, whole = skipped ? 0 : size / width;
        if (!read_elements(&reading, whole ? to : element, offset / width, whole ? whole : 1))
            return false;
        part = whole ? whole * width : bytes_within(width, skipped, size);
        if (!whole)
            memcpy(to, element + skipped, part);
    }
    return true;
}
