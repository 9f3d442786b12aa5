#include "format/quant/transposed.h"

#include "format/shard.h"

/* A band costs a read for each of its columns, however few rows it has. */
#define BAND_SIZE (8 * MIB)

/* Takes whole rows, or a piece of one that is longer than a band. */
static bool fill_band(struct band *band, struct kept_tiles *tiles, const struct group *group,
                      uint64_t offset)
{
    size_t width = group->spec.dtype->bits / 8;
    uint64_t all_rows = group->spec.shape[0], all_columns = group->spec.shape[1];
    uint64_t columns = min_u64(all_columns, BAND_SIZE / width), rows = BAND_SIZE / width / columns;
    uint64_t row = offset / width / all_columns, column = offset / width % all_columns;
    row -= row % rows;
    column -= column % columns;
    rows = min_u64(rows, all_rows - row);
    columns = min_u64(columns, all_columns - column);

    band->group = NULL;
    if (!band->data)
        band->data = mem_alloc(BAND_SIZE);
    AUTO_FREE char *line = mem_alloc((size_t)rows * width);
    if (!band->data || !line)
        return false;
    for (size_t j = 0; j < columns; j++) {
        uint64_t first = (column + j) * all_rows + row;
        if (!group_read(group->source, tiles, group, line, (size_t)rows * width, first * width))
            return false;
        for (size_t i = 0; i < rows; i++)
            memcpy(band->data + (i * columns + j) * width, line + i * width, width);
    }
    band->group = group;
    band->start = (row * all_columns + column) * width;
    band->size = rows * columns * width;
    return true;
}

static struct band *take_band(struct kept_bands *kept, struct kept_tiles *tiles,
                              const struct group *group, uint64_t offset)
{
    struct band *oldest = kept->bands;
    for (struct band *band = kept->bands; band < kept->bands + COUNT_OF(kept->bands); band++) {
        if (band->group == group && offset >= band->start && offset - band->start < band->size)
            return band;
        oldest = band->last_use < oldest->last_use ? band : oldest;
    }
    return fill_band(oldest, tiles, group, offset) ? oldest : NULL;
}

void kept_bands_free(struct kept_bands *kept)
{
    for (size_t i = 0; i < COUNT_OF(kept->bands); i++)
        free(kept->bands[i].data);
}

bool transposed_read(struct kept_bands *kept, struct kept_tiles *tiles, const struct group *group,
                     void *data, size_t size, uint64_t offset)
{
    size_t done = 0;
    pthread_mutex_lock(&kept->lock);
    while (done < size) {
        struct band *band = take_band(kept, tiles, group, offset + done);
        if (!band)
            break;
        uint64_t inside = offset + done - band->start;
        size_t part = bytes_within(band->size, inside, size - done);
        memcpy((char *)data + done, band->data + inside, part);
        band->last_use = inside + part == band->size ? 0 : ++kept->uses;
        done += part;
    }
    pthread_mutex_unlock(&kept->lock);
    const struct shard *shard = &group->source->shards.items[group->codes.tensor->shard];
    return done == size && shard_check_intact(shard);
}
