/* hist/NAME.png: two histograms. The upper shows the shape, and the lower shows every outlier. */
#include "view/view.h"

#include "tensor/convert.h"
#include "tensor/distribution.h"
#include "view/canvas.h"

enum { MARGIN = 12, PLOT_WIDTH = 9 * HISTOGRAM_BINS, PLOT_HEIGHT = 120, LOWEST_BAR = 3 };
enum { PANEL_HEIGHT = PLOT_HEIGHT + 2 * LINE_HEIGHT + 2 * MARGIN };
enum { BAR_COLOUR = WHITE - SHADES * 3 / 4, RIGHT = MARGIN + PLOT_WIDTH };

static const struct extent picture_size = {RIGHT + MARGIN, MARGIN + 2 * PANEL_HEIGHT + LINE_HEIGHT};

static bool hist_size(const struct spec *spec, uint64_t *size)
{
    *size = canvas_file_size(picture_size);
    return convert_check_decodable(spec->dtype);
}

/* The mark of zero keeps clear of the labels at the ends. */
static void draw_axis(struct canvas *canvas, uint32_t y, double low, double high)
{
    int digits = label_digits(low, high);
    double zero = low < 0 && high > 0 ? 1 / (1 - high / low) : 0;
    canvas_label(canvas, MARGIN, y + 8, ALIGN_LEFT, "%.*g", digits, low);
    if (zero > 0.23 && zero < 0.77) {
        uint32_t x = MARGIN + (uint32_t)(zero * PLOT_WIDTH);
        canvas_fill(canvas, (struct box){x, y, 1, 5}, INK);
        canvas_label(canvas, x + 1, y + 8, ALIGN_CENTRE, "0");
    }
    canvas_label(canvas, RIGHT, y + 8, ALIGN_RIGHT, "%.*g", digits, high);
    canvas_fill(canvas, (struct box){MARGIN, y, PLOT_WIDTH, 1}, INK);
}

static void draw_panel(struct canvas *canvas, uint32_t top, const struct histogram *histogram,
                       bool is_logarithmic)
{
    uint32_t base = top + LINE_HEIGHT + PLOT_HEIGHT, bins = (uint32_t)histogram->bins;
    uint64_t peak = 0;
    for (uint32_t i = 0; i < bins; i++)
        peak = max_u64(peak, histogram->counts[i]);
    canvas_label(canvas, MARGIN, top, ALIGN_LEFT, "%s",
                 is_logarithmic ? "all values, log scale" : "middle 99.8% of values");
    canvas_label(canvas, RIGHT, top, ALIGN_RIGHT, "tallest %" PRIu64, peak);
    for (uint32_t i = 0; i < bins; i++) {
        double count = (double)histogram->counts[i];
        if (count == 0)
            continue;
        double share = is_logarithmic ? log1p(count) / log1p((double)peak) : count / (double)peak;
        uint32_t height = (uint32_t)fmax(share * PLOT_HEIGHT, is_logarithmic ? LOWEST_BAR : 1);
        uint32_t left = i * PLOT_WIDTH / bins, width = (i + 1) * PLOT_WIDTH / bins - left - 1;
        canvas_fill(canvas, (struct box){MARGIN + left, base - height, width, height}, BAR_COLOUR);
    }
    draw_axis(canvas, base, histogram->low, histogram->high);
}

static bool hist_render(const struct tensor_reader *tensor, struct buf *out)
{
    struct distribution found;
    AUTO_CANVAS struct canvas canvas = {0};
    if (!convert_check_decodable(tensor->spec->dtype) || !measure_distribution(tensor, &found) ||
        !canvas_begin(&canvas, picture_size))
        return false;
    const struct stats *stats = &found.stats;
    uint32_t last_line = MARGIN + 2 * PANEL_HEIGHT;
    if (found.whole.bins) {
        draw_panel(&canvas, MARGIN, &found.bulk, false);
        draw_panel(&canvas, MARGIN + PANEL_HEIGHT, &found.whole, true);
        canvas_label(&canvas, MARGIN, last_line, ALIGN_LEFT, "mean %.3g, std %.3g", stats->mean,
                     stats->std);
    } else {
        canvas_label(&canvas, MARGIN, MARGIN, ALIGN_LEFT, "no finite values");
    }
    if (stats->nan || stats->inf)
        canvas_label(&canvas, RIGHT, last_line, ALIGN_RIGHT, "%" PRIu64 " NaN or Inf",
                     stats->nan + stats->inf);
    return canvas_write(&canvas, out);
}

const struct view_format hist_view = {"hist", ".png", hist_size, .render = hist_render};
