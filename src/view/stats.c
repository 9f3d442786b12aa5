/* stats/NAME.json: one line, padded so that its size is known before the tensor is read. */
#include "view/view.h"

#include <float.h>
#include <math.h>
#include <stdio.h>

#include "base/json_writer.h"
#include "tensor/convert.h"
#include "tensor/measure.h"

/* Room for four counts of 20 digits, five numbers of 24 characters, and the keys. */
enum { STATS_SIZE = 288 };

static bool stats_size(const struct spec *spec, uint64_t *size)
{
    *size = STATS_SIZE;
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

static bool stats_render(const struct tensor_reader *tensor, struct buf *out)
{
    struct stats stats;
    if (!convert_check_decodable(tensor->spec->dtype) || !measure_stats(tensor, &stats))
        return false;
    size_t start = out->length;
    json_begin_object(out, NULL);
    json_put_stats(out, &stats, add_number);
    json_end_object(out);
    buf_fill(out, ' ', STATS_SIZE - 1 - (out->length - start));
    buf_char(out, '\n');
    return buf_ok(out);
}

const struct view_format stats_view = {"stats", ".json", stats_size, .render = stats_render};
