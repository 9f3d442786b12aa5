/* stats/NAME.json: one line, padded so that its size is known before the tensor is read. */
#include "view/view.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/json_writer.h"
#include "tensor/convert.h"
#include "tensor/distribution.h"

/* Room for four counts of 20 digits, fifteen numbers of 24 characters, and the keys. */
enum { FIXED_SIZE = 672 };

static size_t file_size(const struct spec *spec)
{
    int bin_size = snprintf(NULL, 0, "%" PRIu64 ", ", spec_count(spec));
    return FIXED_SIZE + HISTOGRAM_BINS * (size_t)bin_size;
}

static bool stats_size(const struct spec *spec, uint64_t *size)
{
    *size = file_size(spec);
    return convert_check_decodable(spec->dtype);
}

/* With enough digits to read back exactly. JSON has no spelling for NaN or Inf. */
static void add_number(struct buf *out, const char *key, double value)
{
    char text[32] = "null";
    for (int digits = DBL_DIG; isfinite(value) && digits <= DBL_DECIMAL_DIG; digits++) {
        snprintf(text, sizeof text, "%.*g", digits, value);
        if (strtod(text, NULL) == value)
            break;
    }
    /* Without a point, a parser may take the digits for an integer that no double equals. */
    bool bare = isfinite(value) && !strpbrk(text, ".e");
    json_put_key(out, key);
    buf_printf(out, "%s%s", text, bare ? ".0" : "");
}

static void add_percentiles(struct buf *out, const struct distribution *found)
{
    json_begin_object(out, "percentiles");
    for (size_t i = 0; i < PERCENTILES; i++) {
        char key[16];
        snprintf(key, sizeof key, "%g", percentile_places[i] / 10.0);
        add_number(out, key, found->percentiles[i]);
    }
    json_end_object(out);
}

static bool stats_render(const struct tensor_reader *tensor, struct buf *out)
{
    struct distribution found;
    if (!convert_check_decodable(tensor->spec->dtype) || !measure_distribution(tensor, &found))
        return false;
    size_t start = out->length;
    json_begin_object(out, NULL);
    json_put_stats(out, &found.stats, add_number);
    add_number(out, "kurtosis", found.kurtosis);
    add_percentiles(out, &found);
    json_put_counts(out, "histogram", found.whole.counts, HISTOGRAM_BINS);
    json_end_object(out);
    buf_fill(out, ' ', file_size(tensor->spec) - 1 - (out->length - start));
    buf_char(out, '\n');
    return buf_ok(out);
}

const struct view_format stats_view = {"stats", ".json", stats_size, .render = stats_render};
