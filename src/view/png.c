/* png/NAME.png: a heat map, with marks on what would be lost in it, and a legend below. */
#include "view/view.h"

#include <math.h>

#include "tensor/convert.h"
#include "tensor/distribution.h"
#include "view/canvas.h"
#include "view/heat_map.h"

/* How many cells set the colour scale, and the share of them at each end that it ignores. */
enum { SCALE_SAMPLES = 16384, OUTLIER_ONE_IN = 100 };
enum { MOST_MARKS = 64, OUTLIER_MARK = 13, NONFINITE_MARK = 7 };
/* The legend is two panels, side by side if the map is wide enough. */
enum { PANEL_WIDTH = 384, PANEL_HEIGHT = 3 * LINE_HEIGHT, MARGIN = 8 };

/* Magnitudes from `low` to `high` run from the shade `palest` to the deepest. */
struct scale {
    double low, high;
    int palest;
    int sign; /* 0 if the cells have both */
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

static bool choose_scale(const struct cell *cells, size_t count, struct scale *scale)
{
    size_t shaded = 0, negative = 0;
    for (size_t i = 0; i < count; i++) {
        shaded += has_shade(cells[i].value);
        negative += has_shade(cells[i].value) && cells[i].value < 0;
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
        if (has_shade(cells[i].value) && seen++ % stride == 0)
            samples[taken++] = fabs(cells[i].value);
    qsort(samples, taken, sizeof *samples, compare_doubles);
    size_t outliers = taken / OUTLIER_ONE_IN;
    scale->high = samples[taken - 1 - outliers];
    /* Values of one sign, such as a norm's weights near 1, may differ only far from zero. */
    if (negative == 0 || negative == shaded) {
        scale->low = samples[outliers];
        scale->palest = SHADES / 8;
        scale->sign = negative ? -1 : 1;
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

/* The cell's pixels, widened to at least `side` and kept inside the map. */
static struct box box_around(const struct heat_map *map, size_t cell, uint32_t side)
{
    uint32_t start[2], length[2];
    for (size_t i = 0; i < 2; i++) {
        const struct picture_axis *axis = i ? &map->y : &map->x;
        uint32_t at = pixel_of(axis, (uint32_t)(i ? cell / map->x.cells : cell % map->x.cells));
        length[i] = (uint32_t)min_u64(max_u64(side, axis->zoom), pixels(axis));
        start[i] = (uint32_t)min_u64(at - min_u64(at, (length[i] - axis->zoom) / 2),
                                     pixels(axis) - length[i]);
    }
    return (struct box){start[0], start[1], length[0], length[1]};
}

static void paint_cells(struct canvas *canvas, const struct heat_map *map, const struct cell *cells,
                        const struct scale *scale)
{
    canvas_fill(canvas, (struct box){0, 0, pixels(&map->x), pixels(&map->y)}, NOTHING);
    for (uint32_t y = 0; y < map->y.cells; y++) {
        for (uint32_t x = 0; x < map->x.cells; x++, cells++) {
            struct box box = {pixel_of(&map->x, x), pixel_of(&map->y, y), map->x.zoom, map->y.zoom};
            if (cells->reach != NO_VALUES)
                canvas_fill(canvas, box, colour_of(cells->value, scale));
        }
    }
}

static bool starts_within(struct box inner, struct box outer)
{
    return inner.x - outer.x < outer.width && inner.y - outer.y < outer.height;
}

/* Frames the cells that have the furthest outliers, and says whether there are any. */
static bool mark_outliers(struct canvas *canvas, const struct heat_map *map,
                          const struct cell *cells, double std)
{
    size_t furthest[MOST_MARKS + 1], count = 0;
    for (size_t i = 0; std > 0 && i < cell_count(map); i++) {
        if (cells[i].reach < OUTLIER_SIGMAS * std || !isfinite(cells[i].value))
            continue;
        size_t at = count;
        for (; at > 0 && cells[furthest[at - 1]].reach < cells[i].reach; at--)
            furthest[at] = furthest[at - 1];
        furthest[at] = i;
        count += count < MOST_MARKS;
    }
    struct box frames[MOST_MARKS];
    for (size_t i = 0, drawn = 0; i < count; i++) {
        bool is_framed = false;
        for (size_t earlier = 0; earlier < drawn; earlier++)
            is_framed |= starts_within(box_around(map, furthest[i], 0), frames[earlier]);
        if (is_framed)
            continue;
        frames[drawn] = box_around(map, furthest[i], OUTLIER_MARK);
        canvas_frame(canvas, frames[drawn++], 2, INK);
    }
    return count;
}

static void mark_nonfinite(struct canvas *canvas, const struct heat_map *map,
                           const struct cell *cells)
{
    for (size_t i = 0; i < cell_count(map); i++)
        if (!isfinite(cells[i].value))
            canvas_fill(canvas, box_around(map, i, NONFINITE_MARK), NONFINITE);
}

static void draw_scale(struct canvas *canvas, uint32_t top, const struct heat_map *map,
                       const struct scale *scale)
{
    struct box bar = {MARGIN, top, PANEL_WIDTH - 2 * MARGIN, TEXT_HEIGHT};
    double left = scale->sign > 0 ? scale->low : 0 - scale->high;
    double right = scale->sign < 0 ? -scale->low : scale->high;
    for (uint32_t x = 0; x < bar.width; x++) {
        double share = x / (bar.width - 1.0);
        canvas_fill(canvas, (struct box){bar.x + x, top, 1, bar.height},
                    colour_of(left * (1 - share) + right * share, scale));
    }
    canvas_frame(canvas, bar, 1, NOTHING);
    int digits = label_digits(left, right);
    canvas_label(canvas, bar.x, top + LINE_HEIGHT, ALIGN_LEFT, "%.*g", digits, left);
    if (!scale->sign)
        canvas_label(canvas, PANEL_WIDTH / 2, top + LINE_HEIGHT, ALIGN_CENTRE, "0");
    canvas_label(canvas, bar.x + bar.width, top + LINE_HEIGHT, ALIGN_RIGHT, "%.*g", digits, right);

    uint64_t shrinkage = heat_map_shrinkage(map);
    top += 2 * LINE_HEIGHT;
    if (shrinkage > 1)
        canvas_label(canvas, MARGIN, top, ALIGN_LEFT, "%s of up to %" PRIu64 " %s",
                     map->x.filter ? "strongest" : "means", shrinkage,
                     map->x.filter ? "filters" : "values");
    else if (map->x.filter)
        canvas_label(canvas, MARGIN, top, ALIGN_LEFT, "filters, %" PRIu32 " output%s a row",
                     map->outputs_in_a_row, plural(map->outputs_in_a_row));
}

static void draw_key(struct canvas *canvas, uint32_t x, uint32_t y, const struct stats *stats,
                     bool has_outliers)
{
    if (isfinite(stats->min)) {
        int digits = label_digits(stats->min, stats->max);
        canvas_label(canvas, x, y, ALIGN_LEFT, "min %.*g, max %.*g", digits, stats->min, digits,
                     stats->max);
        y += LINE_HEIGHT;
    }
    if (has_outliers) {
        canvas_frame(canvas, (struct box){x, y, TEXT_HEIGHT, TEXT_HEIGHT}, 2, INK);
        canvas_label(canvas, x + 2 * CHARACTER_WIDTH, y, ALIGN_LEFT, "outliers, up to %.0f std",
                     stats_sigmas(stats, stats_furthest(stats)));
        y += LINE_HEIGHT;
    }
    if (stats->nan || stats->inf) {
        canvas_fill(canvas, (struct box){x, y, TEXT_HEIGHT, TEXT_HEIGHT}, NONFINITE);
        canvas_label(canvas, x + 2 * CHARACTER_WIDTH, y, ALIGN_LEFT,
                     "%" PRIu64 " NaN, %" PRIu64 " Inf", stats->nan, stats->inf);
    }
}

static bool has_room_for_two_panels(const struct heat_map *map)
{
    return pixels(&map->x) >= 2 * PANEL_WIDTH;
}

static struct extent picture_size(const struct heat_map *map)
{
    return (struct extent){(uint32_t)max_u64(pixels(&map->x), PANEL_WIDTH),
                           pixels(&map->y) + MARGIN +
                               (has_room_for_two_panels(map) ? PANEL_HEIGHT : 2 * PANEL_HEIGHT)};
}

static bool png_size(const struct spec *spec, uint64_t *size)
{
    if (!convert_check_decodable(spec->dtype))
        return false;
    struct heat_map map = heat_map_for(spec);
    *size = canvas_file_size(picture_size(&map));
    return true;
}

static bool png_render(const struct tensor_reader *tensor, struct buf *out)
{
    if (!convert_check_decodable(tensor->spec->dtype))
        return false;
    struct heat_map map = heat_map_for(tensor->spec);
    struct stats stats;
    struct scale scale;
    AUTO_CANVAS struct canvas canvas = {0};
    AUTO_FREE struct cell *cells = mem_alloc(cell_count(&map) * sizeof *cells);
    if (!cells || !measure_stats(tensor, &stats) ||
        !heat_map_read(tensor, &map, stats.mean, cells) ||
        !choose_scale(cells, cell_count(&map), &scale) ||
        !canvas_begin(&canvas, picture_size(&map)))
        return false;
    paint_cells(&canvas, &map, cells, &scale);
    bool has_outliers = mark_outliers(&canvas, &map, cells, stats.std);
    mark_nonfinite(&canvas, &map, cells);
    uint32_t top = pixels(&map.y) + MARGIN;
    draw_scale(&canvas, top, &map, &scale);
    if (has_room_for_two_panels(&map))
        draw_key(&canvas, PANEL_WIDTH + 2 * MARGIN, top, &stats, has_outliers);
    else
        draw_key(&canvas, MARGIN, top + PANEL_HEIGHT, &stats, has_outliers);
    return canvas_write(&canvas, out);
}

const struct view_format png_view = {"png", ".png", png_size, .render = png_render};
