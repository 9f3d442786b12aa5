#include "format/quant/transposed.h"

#include "base/cache.h"

/* Some rows of a dense tensor. They cost a read for each column, however few they are. */
struct band {
    struct cached_block block;
    uint64_t start; /* in bytes of that tensor */
    char data[];
};

static struct keep bands = {PTHREAD_MUTEX_INITIALIZER};
static pthread_mutex_t band_loading_lock = PTHREAD_MUTEX_INITIALIZER;
static const struct block_kind band_kind;

static bool band_holds(const struct cached_block *block, uint64_t offset)
{
    uint64_t start = ((const struct band *)block)->start;
    return offset >= start && offset - start < block->size;
}

static bool fill_band(struct band *band, const struct group *group, struct rect rect)
{
    size_t width = dtype_width(group->spec.dtype);
    AUTO_FREE char *line = mem_alloc(rect.rows * width);
    if (!line)
        return false;
    for (size_t j = 0; j < rect.columns; j++) {
        uint64_t first = (rect.column + j) * group->spec.shape[0] + rect.row;
        if (!group_read(group, line, rect.rows * width, first * width))
            return false;
        for (size_t i = 0; i < rect.rows; i++)
            memcpy(band->data + (i * rect.columns + j) * width, line + i * width, width);
    }
    return true;
}

/* Takes whole rows, or a piece of one that is longer than a band. */
static struct cached_block *load_band(const void *owner, uint64_t offset, uint64_t size)
{
    const struct group *group = owner;
    size_t width = dtype_width(group->spec.dtype);
    uint64_t all_rows = group->spec.shape[0], all_columns = group->spec.shape[1];
    uint64_t columns = min_u64(all_columns, size / width), rows = size / width / columns;
    struct rect rect = {0, offset / width / all_columns, offset / width % all_columns};
    rect.row -= rect.row % rows;
    rect.column -= rect.column % columns;
    rect.rows = (size_t)min_u64(rows, all_rows - rect.row);
    rect.columns = (size_t)min_u64(columns, all_columns - rect.column);

    size_t length = rect.rows * rect.columns * width;
    struct band *band = mem_alloc(sizeof *band + length);
    if (!band)
        return NULL;
    band->block = (struct cached_block){&band_kind, length, 1};
    band->start = (rect.row * all_columns + rect.column) * width;
    if (fill_band(band, group, rect))
        return &band->block;
    free(band);
    return NULL;
}

static const struct block_kind band_kind = {8 * MIB, band_holds, load_band};

void transposed_forget(const struct group *group)
{
    cache_forget(&bands, group);
}

bool transposed_read(const struct group *group, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0, part; done < size; done += part) {
        struct wanted_block wanted = {&band_kind, group, offset + done, &band_loading_lock};
        AUTO_BLOCK struct cached_block *block = cache_take(&bands, wanted);
        const struct band *band = (const struct band *)block;
        if (!band)
            return false;
        uint64_t inside = offset + done - band->start;
        part = bytes_within(block->size, inside, size - done);
        memcpy((char *)data + done, band->data + inside, part);
        if (inside + part == block->size)
            block->is_spent = true;
    }
    return group_check_intact(group);
}
