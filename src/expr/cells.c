#include "expr/cells.h"

#include "expr/burst.h"

bool cells_fit(struct cells cells, uint64_t limit)
{
    uint64_t reach;
    if (!cells.count || !cells.size || cells.offset > limit || cells.size > limit - cells.offset)
        return false;
    if (cells.count > 1 && cells_distance(cells) < cells.size)
        return false;
    if (!mul_u64(cells.count - 1, cells_distance(cells), &reach))
        return false;
    return reach <= (cells.stride < 0 ? cells.offset : limit - cells.offset - cells.size);
}

static inline __attribute__((always_inline)) void
copy_each(char *to, size_t pitch, const char *from, struct cells cells, size_t size)
{
    for (uint64_t i = 0; i < cells.count; i++)
        memcpy(to + i * pitch, from + cell_offset(cells, i), size);
}

void cells_spread(char *to, size_t pitch, const char *from, struct cells cells)
{
    /* With a constant size, a copy is one instruction. */
    if (cells.size == 1)
        copy_each(to, pitch, from, cells, 1);
    else if (cells.size == 2)
        copy_each(to, pitch, from, cells, 2);
    else if (cells.size == 4)
        copy_each(to, pitch, from, cells, 4);
    else if (cells.size == 8)
        copy_each(to, pitch, from, cells, 8);
    else
        copy_each(to, pitch, from, cells, (size_t)cells.size);
}

void cells_copy(char *to, const char *from, struct cells cells)
{
    cells_spread(to, (size_t)cells.size, from, cells);
}

/* Reads all from the first cell to the last, and keeps the cells. */
static bool read_with_gaps(const struct burst *input, struct cells cells, char *data)
{
    uint64_t start = cells_start(cells);
    size_t size = (size_t)cells_extent(cells);
    AUTO_FREE char *all = mem_alloc(size);
    if (!all || !burst_read(input, all, size, start))
        return false;
    cells.offset -= start;
    cells_copy(data, all, cells);
    return true;
}

static bool read_apart(const struct burst *input, struct cells cells, char *data, size_t size,
                       uint64_t offset)
{
    uint64_t distance = cells_distance(cells);
    uint64_t batch = distance <= READ_COST ? CELL_BATCH / distance : 0;
    for (size_t part; size; data += part, size -= part, offset += part) {
        uint64_t start = cell_offset(cells, offset / cells.size), skipped = offset % cells.size;
        uint64_t count = skipped ? 0 : min_u64(size / cells.size, batch);
        part = count > 1 ? (size_t)(count * cells.size) : bytes_within(cells.size, skipped, size);
        if (count > 1 ? !read_with_gaps(
                            input, (struct cells){start, cells.size, count, cells.stride}, data)
                      : !burst_read(input, data, part, start + skipped))
            return false;
    }
    return true;
}

bool cells_read(const struct expr *input, struct cells cells, char *data, size_t size,
                uint64_t offset)
{
    if (!size || cells.count == 1 || cells.stride == (int64_t)cells.size)
        return expr_read(input, data, size, cells.offset + (size ? offset : 0));
    uint64_t first = offset / cells.size, end = div_round_up(offset + size, cells.size);
    struct cells touched = {cell_offset(cells, first), cells.size, end - first, cells.stride};
    struct burst burst;
    if (!burst_begin(&burst, input, cells_start(touched), cells_extent(touched)))
        return false;
    return burst_end(&burst, read_apart(&burst, cells, data, size, offset));
}
