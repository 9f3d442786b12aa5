/* What a report finds by reading a model's tensors. Its length has a limit that the outline gives.
 */
#include <math.h>
#include <stdio.h>

#include "base/json_writer.h"
#include "base/pool.h"
#include "base/report.h"
#include "report/internal.h"
#include "tensor/distribution.h"

/* Finding a value's place reads its tensor again. */
enum { MOST_PLACES = 10 };
/* A histogram is a text, with one of these many characters for each bar. */
enum { BAR_HEIGHTS = 26, LOWEST_BAR = 'a' };

enum { REALS = 10, REAL_SIZE = sizeof "-1.234567e-308," - 1, COUNTS = 3 };
enum { PLACE_SIZE = 64, ESCAPED_SIZE = sizeof "\\u0000" - 1, LONGEST_REFUSAL = 500 };

struct measured {
    char *text; /* NULL if the tensor cannot be decoded */
    double furthest, sigmas;
    bool has_nonfinite;
};

struct measuring {
    const struct subject *subject;
    struct measured *tensors;
};

static uint64_t text_limit(const struct spec *spec)
{
    uint64_t count_size = (uint64_t)snprintf(NULL, 0, "%" PRIu64 ",", spec_count(spec));
    return (uint64_t)REALS * REAL_SIZE + COUNTS * count_size + 2 * (uint64_t)HISTOGRAM_BINS +
           sizeof "[\"\",\"\"], ";
}

uint64_t measures_size_limit(const struct subject *subject)
{
    uint64_t size = 128 + 2 * MOST_PLACES * PLACE_SIZE + LONGEST_REFUSAL * ESCAPED_SIZE;
    VEC_EACH (tensor, &subject->tensors)
        size += text_limit(tensor->spec);
    return size;
}

/* A bar that has any value is at least 1 high. */
static void buf_bars(struct buf *out, const struct histogram *histogram, bool is_logarithmic)
{
    uint64_t peak = 1;
    for (size_t i = 0; i < histogram->bins; i++)
        peak = max_u64(peak, histogram->counts[i]);
    buf_char(out, '"');
    for (size_t i = 0; i < histogram->bins; i++) {
        double count = (double)histogram->counts[i];
        double share = is_logarithmic ? log1p(count) / log1p((double)peak) : count / (double)peak;
        buf_char(out, (char)(LOWEST_BAR + (int)ceil(share * (BAR_HEIGHTS - 1))));
    }
    buf_char(out, '"');
}

static void buf_distribution(struct buf *out, const struct distribution *found)
{
    const struct stats *stats = &found->stats;
    const double reals[REALS] = {stats->min,
                                 stats->max,
                                 stats->mean,
                                 stats->std,
                                 found->kurtosis,
                                 found->percentiles[P1],
                                 found->percentiles[P50],
                                 found->percentiles[P99],
                                 found->bulk.low,
                                 found->bulk.high};
    buf_char(out, '[');
    for (size_t i = 0; i < REALS; i++) {
        if (isfinite(reals[i]))
            buf_printf(out, "%.7g,", reals[i]);
        else
            buf_str(out, "null,");
    }
    buf_printf(out, "%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",", stats->zeros, stats->nan, stats->inf);
    buf_bars(out, &found->bulk, false);
    buf_char(out, ',');
    buf_bars(out, &found->whole, true);
    buf_char(out, ']');
}

static const struct tensor *measurable(const struct subject *subject, size_t position)
{
    const struct tensor *tensor =
        model_find(&subject->decoded, subject->tensors.items[position].name);
    return tensor && measure_check_dtype(tensor->spec.dtype) ? tensor : NULL;
}

/* Large integers are no outliers, but positions or codes. */
static bool measure_one(void *context, uint64_t position)
{
    const struct measuring *measuring = context;
    const struct tensor *tensor = measurable(measuring->subject, (size_t)position);
    if (!tensor)
        return true;
    AUTO_HELD struct expr *held = expr_hold(tensor->expr);
    AUTO_BUF struct buf text = {0};
    struct tensor_reader reader = tensor_reader(tensor);
    struct distribution found;
    if (!measure_distribution(&reader, &found))
        return FAIL_IN("tensor \"%.300s\"", tensor->name);
    buf_distribution(&text, &found);
    if (!buf_ok(&text))
        return false;
    bool has_weights =
        tensor->spec.dtype->kind == KIND_FLOAT || dtype_has_blocks(tensor->spec.dtype);
    double furthest = stats_furthest(&found.stats);
    measuring->tensors[position] = (struct measured){
        mem_strdup(text.data), furthest, has_weights ? stats_sigmas(&found.stats, furthest) : 0,
        found.stats.nan || found.stats.inf};
    return measuring->tensors[position].text;
}

static bool measure_all(struct measuring *measuring)
{
    const struct subject *subject = measuring->subject;
    uint64_t bytes = 0;
    VEC_EACH (tensor, &subject->decoded.tensors)
        bytes += tensor->size * distribution_passes(&tensor->spec);
    progress_begin("measuring", bytes);
    bool ok = parallel_for(subject->tensors.count, measure_one, measuring);
    progress_end();
    return ok;
}

static bool put_place(struct buf *out, const struct subject *subject, size_t position, double value)
{
    const struct tensor *tensor = measurable(subject, position);
    AUTO_HELD struct expr *held = expr_hold(tensor->expr);
    struct tensor_reader reader = tensor_reader(tensor);
    uint64_t place[] = {position, 0};
    if (!measure_find(&reader, value, &place[1]))
        return false;
    if (place[1] != UINT64_MAX)
        json_put_counts(out, NULL, place, COUNT_OF(place));
    return true;
}

static bool put_nonfinite(struct buf *out, const struct measuring *measuring)
{
    json_begin_list(out, "nonfinite");
    for (size_t i = 0, found = 0; i < measuring->subject->tensors.count && found < MOST_PLACES;
         i++) {
        if (!measuring->tensors[i].has_nonfinite)
            continue;
        found++;
        if (!put_place(out, measuring->subject, i, NAN))
            return false;
    }
    json_end_list(out);
    return true;
}

/* The worst comes first. */
static bool put_outliers(struct buf *out, const struct measuring *measuring)
{
    struct measured *tensors = measuring->tensors;
    json_begin_list(out, "outliers");
    for (size_t found = 0; found < MOST_PLACES; found++) {
        size_t worst = 0;
        for (size_t i = 1; i < measuring->subject->tensors.count; i++)
            worst = tensors[i].sigmas > tensors[worst].sigmas ? i : worst;
        if (tensors[worst].sigmas < OUTLIER_SIGMAS)
            break;
        tensors[worst].sigmas = 0;
        if (!put_place(out, measuring->subject, worst, tensors[worst].furthest))
            return false;
    }
    json_end_list(out);
    return true;
}

static bool put_measures(struct buf *out, const struct measuring *measuring)
{
    const struct subject *subject = measuring->subject;
    char refusal[LONGEST_REFUSAL];
    snprintf(refusal, sizeof refusal, "%s", subject->refusal ? subject->refusal : "");
    json_begin_object(out, NULL);
    json_put_text(out, "refusal", refusal);
    json_begin_list(out, "tensors");
    for (size_t i = 0; i < subject->tensors.count; i++) {
        json_put_key(out, NULL);
        buf_str(out, measuring->tensors[i].text ? measuring->tensors[i].text : "null");
    }
    json_end_list(out);
    if (!put_nonfinite(out, measuring) || !put_outliers(out, measuring))
        return false;
    json_end_object(out);
    return buf_ok(out);
}

bool measures_write(const struct subject *subject, struct buf *out)
{
    size_t count = subject->tensors.count;
    AUTO_FREE struct measured *tensors = mem_zeroed(count + 1, sizeof *tensors);
    struct measuring measuring = {subject, tensors};
    bool ok = tensors && measure_all(&measuring) && put_measures(out, &measuring);
    for (size_t i = 0; tensors && i < count; i++)
        free(tensors[i].text);
    return ok;
}
