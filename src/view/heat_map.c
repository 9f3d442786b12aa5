#include "view/heat_map.h"

#include <math.h>

#include "base/mem.h"
#include "tensor/scan.h"

enum {
    ENLARGED_SIDE = 512, /* what a small tensor grows toward */
    MAX_ZOOM = 64,
    MIN_SIDE = 32,
};

/* How many cells set the colour scale, and the share of them at each end that it ignores. */
enum { SCALE_SAMPLES = 16384, OUTLIER_ONE_IN = 100 };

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

/* The leading dimensions make the rows: as many of them as bring the picture nearest a square. */
struct heat_map heat_map_for(const struct spec *spec)
{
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
    double *cells;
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
        double sum = 0;
        for (size_t end = i + (size_t)run; i < end; i++)
            sum += values[i] * averager->weight;
        averager->cells[(size_t)averager->y.cell * map->x.cells + averager->x.cell] += sum;
        if (advance(&averager->x, &map->x, run))
            advance(&averager->y, &map->y, 1);
    }
}

/* Fills zeroed cells with the means of their elements, all times one positive factor. */
static bool average(const struct tensor_reader *tensor, const struct heat_map *map, double *cells)
{
    const struct picture_axis *x = &map->x, *y = &map->y;
    double fullest =
        (double)(div_round_up(x->elements, x->cells) * div_round_up(y->elements, y->cells));
    struct averager averager = {
        .dtype = tensor->spec->dtype,
        .map = map,
        .cells = cells,
        .weight = fullest > 1 ? scalbn(1, -ilogb(fullest) - 2) : 1,
        .x.left = cell_length(x, 0),
        .y.left = cell_length(y, 0),
    };
    if (!scan_run(&(struct scan){.a = tensor, .visit = add_to_cells, .state = &averager}))
        return false;
    for (uint32_t row = 0; fullest > 1 && row < y->cells; row++)
        for (uint32_t column = 0; column < x->cells; column++)
            cells[(size_t)row * x->cells + column] /=
                (double)(cell_length(y, row) * cell_length(x, column));
    return true;
}

/* Magnitudes from `low` to `high` run from the shade `palest` to the deepest. */
struct scale {
    double low, high;
    int palest;
};

static bool has_shade(double cell)
{
    return cell != 0 && isfinite(cell);
}

static int compare_doubles(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static bool choose_scale(const double *cells, size_t count, struct scale *scale)
{
    size_t shaded = 0, negative = 0;
    for (size_t i = 0; i < count; i++) {
        shaded += has_shade(cells[i]);
        negative += has_shade(cells[i]) && cells[i] < 0;
    }
    *scale = (struct scale){.palest = 1};
    if (shaded == 0)
        return true;
    AUTO_FREE double *samples = mem_alloc(SCALE_SAMPLES * sizeof *samples);
    if (!samples)
        return false;
    /* Odd, so that it does not keep to a few columns of the usual widths. */
    size_t stride = (size_t)div_round_up(shaded, SCALE_SAMPLES) | 1, taken = 0;
    for (size_t i = 0, seen = 0; i < count; i++)
        if (has_shade(cells[i]) && seen++ % stride == 0)
            samples[taken++] = fabs(cells[i]);
    qsort(samples, taken, sizeof *samples, compare_doubles);
    size_t outliers = taken / OUTLIER_ONE_IN;
    scale->high = samples[taken - 1 - outliers];
    /* Values of one sign, such as a norm's weights near 1, may differ only far from zero. */
    if (negative == 0 || negative == shaded) {
        scale->low = samples[outliers];
        scale->palest = SHADES / 8;
    }
    return true;
}

static uint8_t colour_of(double cell, const struct scale *scale)
{
    if (!has_shade(cell))
        return cell == 0 ? WHITE : NONFINITE;
    double magnitude = fabs(cell);
    int shade = magnitude >= scale->high ? SHADES : scale->palest;
    if (magnitude > scale->low && magnitude < scale->high)
        shade += (int)((magnitude - scale->low) / (scale->high - scale->low) * (SHADES - shade));
    return (uint8_t)(cell < 0 ? WHITE - shade : WHITE + shade);
}

bool heat_map_paint(const struct tensor_reader *tensor, const struct heat_map *map,
                    uint8_t *colours)
{
    size_t count = cell_count(map);
    if (spec_count(tensor->spec) == 0) {
        memset(colours, NOTHING, count);
        return true;
    }
    struct scale scale;
    AUTO_FREE double *cells = mem_zeroed(count, sizeof *cells);
    if (!cells || !average(tensor, map, cells) || !choose_scale(cells, count, &scale))
        return false;
    for (size_t i = 0; i < count; i++)
        colours[i] = colour_of(cells[i], &scale);
    return true;
}
