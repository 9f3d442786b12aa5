#include "view/heat_map.h"

#include <math.h>

#include "base/mem.h"
#include "tensor/scan.h"

enum {
    ENLARGED_SIDE = 512, /* what a small tensor grows toward */
    MAX_ZOOM = 64,
    MIN_SIDE = 32,
    LARGEST_FILTER = 32,   /* values across */
    LEAST_FILTER_SIDE = 9, /* pixels across */
};

/* The first element of a cell, or the end for the cell after the last. */
static uint64_t cell_start(const struct picture_axis *axis, uint32_t cell)
{
    return axis->elements / axis->cells * cell + axis->elements % axis->cells * cell / axis->cells;
}

static uint64_t cell_length(const struct picture_axis *axis, uint32_t cell)
{
    return cell_start(axis, cell + 1) - cell_start(axis, cell);
}

static struct picture_axis make_axis(uint64_t elements, uint64_t zoom)
{
    uint64_t cells = min_u64(elements, MAX_SIDE);
    return (struct picture_axis){elements, (uint32_t)cells,
                                 (uint32_t)max_u64(zoom, div_round_up(MIN_SIDE, cells))};
}

/* The weight of a convolution is [outputs, inputs, height, width], or has a depth too. */
static bool has_filters(const struct spec *spec)
{
    if ((spec->rank != 4 && spec->rank != 5) || spec_count(spec) == 0)
        return false;
    uint64_t side = max_u64(spec->shape[spec->rank - 2], spec->shape[spec->rank - 1]);
    return side > 1 && side <= LARGEST_FILTER;
}

static struct picture_axis make_filter_axis(uint64_t filters, uint64_t side, uint64_t zoom)
{
    uint64_t shown = min_u64(filters, (MAX_SIDE + 1) / (side * zoom + 1));
    return (struct picture_axis){filters, (uint32_t)(shown * side), (uint32_t)zoom, (uint32_t)side};
}

/* A row has the filters of one output, or of as many as bring the picture nearest a square. */
static struct heat_map filter_map(const struct spec *spec)
{
    uint64_t height = spec->shape[spec->rank - 2], width = spec->shape[spec->rank - 1];
    uint64_t outputs = spec->shape[0], inputs = spec_count(spec) / outputs / height / width;
    uint64_t in_a_row = max_u64((uint64_t)sqrt((double)outputs / (double)inputs), 1);
    uint64_t columns = in_a_row * inputs, rows = div_round_up(outputs, in_a_row);
    uint64_t fitting = ENLARGED_SIDE / max_u64(columns * width, rows * height);
    uint64_t zoom = max_u64(min_u64(fitting, MAX_ZOOM),
                            div_round_up(LEAST_FILTER_SIDE, max_u64(width, height)));
    return (struct heat_map){make_filter_axis(columns, width, zoom),
                             make_filter_axis(rows, height, zoom), (uint32_t)in_a_row};
}

/* The leading dimensions make the rows: as many of them as bring the picture nearest a square. */
struct heat_map heat_map_for(const struct spec *spec)
{
    if (has_filters(spec))
        return filter_map(spec);
    uint64_t count = spec_count(spec), rows = 1, leading = 1;
    uint64_t longest = max_u64(count, 1);
    for (size_t i = 0; count > 0 && i + 1 < spec->rank; i++) {
        leading *= spec->shape[i];
        uint64_t side = max_u64(leading, count / leading);
        if (side < longest || i == 0) {
            rows = leading;
            longest = side;
        }
    }
    uint64_t zoom = min_u64(max_u64(ENLARGED_SIDE / longest, 1), MAX_ZOOM);
    return (struct heat_map){make_axis(max_u64(count / rows, 1), zoom), make_axis(rows, zoom)};
}

/* Where the next element falls along an axis. */
struct position {
    uint32_t cell;
    uint64_t left; /* elements until the next cell */
};

/* Returns whether that was the end of the axis, where it starts over. */
static bool advance(struct position *position, const struct picture_axis *axis, uint64_t elements)
{
    position->left -= elements;
    if (position->left > 0)
        return false;
    if (++position->cell == axis->cells)
        position->cell = 0;
    position->left = axis->elements == axis->cells ? 1 : cell_length(axis, position->cell);
    return position->cell == 0;
}

struct averager {
    const struct dtype *dtype;
    const struct heat_map *map;
    struct cell *cells;
    double mean;
    double weight; /* small enough that only a NaN or an Inf leaves a sum that is not finite */
    struct position x, y;
};

static void add_to_cells(void *state, struct scan_block block)
{
    struct averager *averager = state;
    const struct heat_map *map = averager->map;
    double values[SCAN_BLOCK];
    scan_decode(averager->dtype, block.a, block.count, values);
    for (size_t i = 0; i < block.count;) {
        uint64_t run = min_u64(averager->x.left, block.count - i);
        struct cell *cell =
            averager->cells + (size_t)averager->y.cell * map->x.cells + averager->x.cell;
        double sum = 0, reach = cell->reach;
        for (size_t end = i + (size_t)run; i < end; i++) {
            double distance = fabs(values[i] - averager->mean);
            sum += values[i] * averager->weight;
            reach = distance > reach ? distance : reach;
        }
        *cell = (struct cell){cell->value + sum, reach};
        if (advance(&averager->x, &map->x, run))
            advance(&averager->y, &map->y, 1);
    }
}

static bool average(const struct tensor_reader *tensor, const struct heat_map *map, double mean,
                    struct cell *cells)
{
    const struct picture_axis *x = &map->x, *y = &map->y;
    double fullest = (double)heat_map_shrinkage(map);
    struct averager averager = {
        .dtype = tensor->spec->dtype,
        .map = map,
        .cells = cells,
        .mean = mean,
        .weight = fullest > 1 ? scalbn(1, -ilogb(fullest) - 2) : 1,
        .x.left = cell_length(x, 0),
        .y.left = cell_length(y, 0),
    };
    if (!scan_run(&(struct scan){.a = tensor, .visit = add_to_cells, .state = &averager}))
        return false;
    for (uint32_t row = 0; fullest > 1 && row < y->cells; row++)
        for (uint32_t column = 0; column < x->cells; column++)
            cells[(size_t)row * x->cells + column].value /=
                (double)(cell_length(y, row) * cell_length(x, column)) * averager.weight;
    return true;
}

/* A mean of filters would look like none, so the one that reaches furthest stands for them. */
struct filter_picker {
    const struct dtype *dtype;
    const struct heat_map *map;
    struct cell *cells;
    double mean;
    double *best; /* for each place, the reach of its filter */

    uint64_t number; /* of the filter that is being read */
    size_t filled;
    double reach;
    struct cell filter[LARGEST_FILTER * LARGEST_FILTER];
};

static size_t place_of(const struct picture_axis *axis, uint64_t filter)
{
    return (size_t)((long double)filter * places(axis) / axis->elements);
}

static void offer_filter(struct filter_picker *picker)
{
    const struct picture_axis *x = &picker->map->x, *y = &picker->map->y;
    size_t column = place_of(x, picker->number % x->elements);
    size_t row = place_of(y, picker->number / x->elements);
    double *best = &picker->best[row * places(x) + column];
    if (picker->reach < *best)
        return;
    *best = picker->reach;
    for (size_t i = 0; i < y->filter; i++)
        memcpy(picker->cells + (row * y->filter + i) * x->cells + column * x->filter,
               picker->filter + i * x->filter, x->filter * sizeof(struct cell));
}

static void add_to_filters(void *state, struct scan_block block)
{
    struct filter_picker *picker = state;
    double values[SCAN_BLOCK];
    scan_decode(picker->dtype, block.a, block.count, values);
    for (size_t i = 0; i < block.count; i++) {
        double reach = isfinite(values[i]) ? fabs(values[i] - picker->mean) : INFINITY;
        picker->filter[picker->filled++] = (struct cell){values[i], reach};
        picker->reach = reach > picker->reach ? reach : picker->reach;
        if (picker->filled == (size_t)picker->map->x.filter * picker->map->y.filter) {
            offer_filter(picker);
            picker->number++;
            picker->filled = 0;
            picker->reach = 0;
        }
    }
}

bool heat_map_read(const struct tensor_reader *tensor, const struct heat_map *map, double mean,
                   struct cell *cells)
{
    bool is_averaged = !map->x.filter && spec_count(tensor->spec) > 0;
    for (size_t i = 0; i < cell_count(map); i++)
        cells[i] = (struct cell){0, is_averaged ? 0 : NO_VALUES};
    if (!map->x.filter)
        return !is_averaged || average(tensor, map, mean, cells);
    AUTO_FREE double *best = mem_zeroed((size_t)places(&map->x) * places(&map->y), sizeof *best);
    struct filter_picker picker = {tensor->spec->dtype, map, cells, mean, best};
    return best && scan_run(&(struct scan){.a = tensor, .visit = add_to_filters, .state = &picker});
}
