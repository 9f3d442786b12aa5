/* Reading stretches of an expression that lie at equal distances, with as few reads as pay off. */
#pragma once

#include "expr/expr.h"

/* As much as is read at once to pick bytes from. It stays in the processor's cache. */
#define CELL_BATCH (256 * KIB)
/* Reading this many unwanted bytes costs about as much as starting another read. */
#define READ_COST (6 * KIB)

/* `count` cells of `size` bytes. The first is at `offset`, and each next one `stride` further. */
struct cells {
    uint64_t offset, size, count;
    int64_t stride; /* it may be negative, and says nothing for a single cell */
};

static inline uint64_t cell_offset(struct cells cells, uint64_t index)
{
    return cells.offset + index * (uint64_t)cells.stride;
}

static inline uint64_t cells_distance(struct cells cells)
{
    return cells.stride < 0 ? 0 - (uint64_t)cells.stride : (uint64_t)cells.stride;
}

/* Where the lowest cell starts. */
static inline uint64_t cells_start(struct cells cells)
{
    return min_u64(cells.offset, cell_offset(cells, cells.count - 1));
}

/* From there to the end of the highest. */
static inline uint64_t cells_extent(struct cells cells)
{
    return (cells.count - 1) * cells_distance(cells) + cells.size;
}

/* Whether there are any, and they lie in the first `limit` bytes without overlapping. */
bool cells_fit(struct cells cells, uint64_t limit);
/* Puts the cells of `from` end to end. */
void cells_copy(char *to, const char *from, struct cells cells);
/* The same, but `pitch` bytes apart. */
void cells_spread(char *to, size_t pitch, const char *from, struct cells cells);
/* Reads a range of the cells of `input`, as if they lay end to end. */
MUST_CHECK bool cells_read(const struct expr *input, struct cells cells, char *data, size_t size,
                           uint64_t offset);
