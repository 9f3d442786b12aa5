#include "listing/distances.h"

#include "base/json_writer.h"

void take_worst(struct distance *worst, const struct distance *one)
{
    worst->max_abs = fmax(worst->max_abs, one->max_abs);
    worst->relative_l2 = fmax(worst->relative_l2, one->relative_l2);
    worst->cosine = fmin(worst->cosine, one->cosine);
    worst->nonfinite += one->nonfinite;
}

size_t buf_distance_headings(struct buf *table, bool with_nonfinite)
{
    buf_printf(table, "\tMAX ABS\tREL L2\tCOSINE%s", with_nonfinite ? "\tNAN/INF" : "");
    return MOST_MEASURES - !with_nonfinite;
}

void buf_distance_cells(struct buf *table, const struct distance *distance, bool with_nonfinite)
{
    const double values[] = {distance->max_abs, distance->relative_l2, distance->cosine};
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        if (isnan(values[i]))
            buf_str(table, "\t-");
        else
            buf_printf(table, i + 1 < COUNT_OF(values) ? "\t%.3g" : "\t%.6f", values[i]);
    }
    if (with_nonfinite)
        buf_printf(table, "\t%" PRIu64, distance->nonfinite);
}

void json_put_distance(struct buf *out, const struct distance *distance)
{
    json_put_real(out, "max_abs", distance->max_abs);
    json_put_real(out, "relative_l2", distance->relative_l2);
    json_put_real(out, "cosine", distance->cosine);
    json_put_count(out, "nonfinite", distance->nonfinite);
}
