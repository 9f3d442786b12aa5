/* A tensor as a grid of cells, of at most MAX_SIDE pixels a side. */
#pragma once

#include "tensor/stream.h"

enum { MAX_SIDE = 1024 };

/* One direction: its elements are averaged into cells, and each cell is `zoom` pixels across. */
struct picture_axis {
    uint64_t elements;
    uint32_t cells, zoom;
    /* For a convolution, the cells across a filter. Its elements are then whole filters. */
    uint32_t filter;
};

struct heat_map {
    struct picture_axis x, y;
    uint32_t outputs_in_a_row; /* of a convolution */
};

/* How many elements the axis has room for. */
static inline uint32_t places(const struct picture_axis *axis)
{
    return axis->filter ? axis->cells / axis->filter : axis->cells;
}

/* Where a cell starts. A line of one pixel parts the filters. */
static inline uint32_t pixel_of(const struct picture_axis *axis, uint32_t cell)
{
    return cell * axis->zoom + (axis->filter ? cell / axis->filter : 0);
}

static inline uint32_t pixels(const struct picture_axis *axis)
{
    return pixel_of(axis, axis->cells - 1) + axis->zoom;
}

static inline size_t cell_count(const struct heat_map *map)
{
    return (size_t)map->x.cells * map->y.cells;
}

/* The most values, or filters, that share a place. */
static inline uint64_t heat_map_shrinkage(const struct heat_map *map)
{
    return div_round_up(map->x.elements, places(&map->x)) *
           div_round_up(map->y.elements, places(&map->y));
}

/* Its size, which follows from the shape alone. */
struct heat_map heat_map_for(const struct spec *spec);

#define NO_VALUES (-1.0)

struct cell {
    double value; /* not finite if any of its values is not */
    double reach; /* the largest distance of its values from the tensor's mean, or NO_VALUES */
};

MUST_CHECK bool heat_map_read(const struct tensor_reader *tensor, const struct heat_map *map,
                              double mean, struct cell *cells);
