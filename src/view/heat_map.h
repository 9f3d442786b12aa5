/* A tensor as a grid of coloured cells. */
#pragma once

#include "tensor/stream.h"

enum { MAX_SIDE = 1024 };

/* The palette: SHADES of blue, white, SHADES of red, and two colours that are no number. */
enum { SHADES = 126, WHITE = SHADES, NONFINITE = 2 * SHADES + 1, NOTHING, COLOURS };

/* One direction: its elements are averaged into cells, and each cell is `zoom` pixels across. */
struct picture_axis {
    uint64_t elements;
    uint32_t cells, zoom;
};

struct heat_map {
    struct picture_axis x, y;
};

static inline uint32_t pixels(const struct picture_axis *axis)
{
    return axis->cells * axis->zoom;
}

static inline size_t cell_count(const struct heat_map *map)
{
    return (size_t)map->x.cells * map->y.cells;
}

/* Its size, which follows from the shape alone. */
struct heat_map heat_map_for(const struct spec *spec);
/* Fills in one palette entry for each cell. */
MUST_CHECK bool heat_map_paint(const struct tensor_reader *tensor, const struct heat_map *map,
                               uint8_t *colours);
