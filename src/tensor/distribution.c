/*
 * A tensor is first reduced to its *levels*: its values in order, each with a count. A small one is
 * sorted. Of a narrow dtype, each pattern of bits is counted. Any other is read twice, and its
 * values are counted as the nearest BF16, while its histogram and kurtosis are added up exactly.
 */
#include "tensor/distribution.h"

#include <math.h>

#include "base/pool.h"
#include "tensor/convert.h"
#include "tensor/element.h"
#include "tensor/scan.h"

const unsigned percentile_places[PERCENTILES] = {1, 10, 50, 250, 500, 750, 950, 990, 999};

enum { PATTERNS = 1 << 16, MOST_SORTED = 16384, MOST_SORTED_NARROW = 512 };
/* Each part has a table, which takes as long to set up as a fraction of these take to count. */
enum { FEWEST_IN_A_PART = 1 << 20, MOST_PARTS = 16 };
enum { FRACTION_BITS = 53 };
/* Brings a value below 2 to the top of BF16's range, which leaves the most room for small ones. */
#define KEY_FACTOR 0x1p125

struct level {
    double value;
    uint64_t count;
};
typedef VEC(struct level) level_list;

/* Values times `unit` are below 2 in magnitude, so nothing overflows. The rest is in those terms.
 */
struct frame {
    double unit, min, range, mean, per_std;
    double centre; /* values of one sign, such as a norm's weights, may differ only far from zero */
};

/* Adding to it rounds nothing, so the order does not matter. */
struct fixed_sum {
    uint64_t whole, fraction;
};

struct tally {
    const struct dtype *dtype;
    struct frame frame;
    double finite;
    struct fixed_sum fourth_moment;
    uint64_t bins[HISTOGRAM_BINS];
    uint64_t patterns[PATTERNS];
};

static uint64_t count_finite(const struct stats *stats)
{
    return stats->count - stats->nan - stats->inf;
}

static bool is_narrow(const struct dtype *dtype)
{
    return dtype->bits == 8 || dtype->bits == 16;
}

static struct frame frame_of(const struct stats *stats)
{
    double peak = fmax(-stats->min, stats->max);
    double unit = peak > 0x1p-1000 ? scalbn(1, -ilogb(peak)) : 0x1p1000;
    double min = stats->min * unit, max = stats->max * unit;
    return (struct frame){.unit = unit,
                          .min = min,
                          .range = max - min,
                          .mean = stats->mean * unit,
                          .per_std = stats->std > 0 ? 1 / (stats->std * unit) : 0,
                          .centre = fmin(fmax(min, 0), max)};
}

/* As in NumPy, the last bin has the greatest value too, and the middle one has an only value. */
static size_t bin_of(const struct frame *frame, double scaled)
{
    if (frame->range == 0)
        return HISTOGRAM_BINS / 2;
    int bin = (int)((scaled - frame->min) / frame->range * HISTOGRAM_BINS);
    /* The difference can round a value up to the next edge. */
    bin -= scaled < frame->min + bin * (frame->range / HISTOGRAM_BINS);
    return (size_t)(bin < 0 ? 0 : bin < HISTOGRAM_BINS ? bin : HISTOGRAM_BINS - 1);
}

static double fourth_power(const struct frame *frame, double scaled)
{
    double sigmas = (scaled - frame->mean) * frame->per_std, square = sigmas * sigmas;
    return square * square;
}

static void fixed_add(struct fixed_sum *sum, struct fixed_sum more)
{
    sum->fraction += more.fraction;
    sum->whole += more.whole + (sum->fraction >> FRACTION_BITS);
    sum->fraction &= ((uint64_t)1 << FRACTION_BITS) - 1;
}

static void count_patterns(void *state, struct scan_block block)
{
    struct tally *tally = state;
    const uint8_t *bytes = block.a;
    if (tally->dtype->bits == 8) {
        for (size_t i = 0; i < block.count; i++)
            tally->patterns[bytes[i]]++;
        return;
    }
    for (size_t i = 0; i < block.count; i++) {
        uint16_t pattern;
        memcpy(&pattern, bytes + 2 * i, sizeof pattern);
        tally->patterns[pattern]++;
    }
}

static void count_rounded(void *state, struct scan_block block)
{
    struct tally *tally = state;
    const struct frame frame = tally->frame;
    double values[SCAN_BLOCK], fourths = 0;
    scan_decode(tally->dtype, block.a, block.count, values);
    for (size_t i = 0; i < block.count; i++) {
        double scaled = values[i] * frame.unit;
        /* This passes over NaN and Inf, and over what a writer has put in since the first pass. */
        if (!(fabs(scaled) < 2))
            continue;
        float key = (float)((scaled - frame.centre) * KEY_FACTOR);
        uint32_t bits;
        memcpy(&bits, &key, sizeof bits);
        tally->patterns[(bits + 0x8000) >> 16]++;
        tally->bins[bin_of(&frame, scaled)]++;
        fourths += fourth_power(&frame, scaled);
    }
    double whole, fraction = modf(fmin(fourths / tally->finite, tally->finite), &whole);
    fixed_add(&tally->fourth_moment,
              (struct fixed_sum){(uint64_t)whole, (uint64_t)scalbn(fraction, FRACTION_BITS)});
}

static void merge_tallies(void *state, const void *later)
{
    struct tally *tally = state;
    const struct tally *more = later;
    fixed_add(&tally->fourth_moment, more->fourth_moment);
    for (size_t i = 0; i < HISTOGRAM_BINS; i++)
        tally->bins[i] += more->bins[i];
    for (size_t i = 0; i < PATTERNS; i++)
        tally->patterns[i] += more->patterns[i];
}

static bool run_tally(const struct tensor_reader *tensor, struct tally *tally,
                      void (*visit)(void *, struct scan_block))
{
    uint64_t parts =
        min_u64(spec_count(tensor->spec) / FEWEST_IN_A_PART, min_u64(pool_threads(), MOST_PARTS));
    tally->dtype = tensor->spec->dtype;
    return scan_run(
        &(struct scan){tensor, NULL, visit, tally, (size_t)parts, merge_tallies, sizeof *tally});
}

/* The pattern of bits that has this place among the dtype's values. */
static uint16_t pattern_at(const struct dtype *dtype, uint32_t place)
{
    uint32_t sign = 1U << (dtype->bits - 1);
    if (dtype->kind == KIND_SIGNED)
        return (uint16_t)(place ^ sign);
    if (dtype->kind != KIND_FLOAT || dtype->id == DTYPE_F8_E8M0)
        return (uint16_t)place;
    return (uint16_t)(place < sign ? 2 * sign - 1 - place : place - sign);
}

/* The patterns that are no finite value are counted in `stats` instead. */
static bool list_patterns(level_list *levels, const struct tally *tally, const struct dtype *dtype,
                          struct stats *stats)
{
    /* Most of the table is empty. Places that follow each other have patterns that do too. */
    enum { RUN = 64 };
    static const uint64_t none[RUN];
    for (uint32_t place = 0; place < 1U << dtype->bits; place += RUN) {
        size_t first = (size_t)pattern_at(dtype, place) / RUN * RUN;
        uint8_t bytes[2 * RUN];
        double values[RUN];
        if (memcmp(tally->patterns + first, none, sizeof none) == 0)
            continue;
        for (size_t i = 0; i < RUN; i++)
            element_store(bytes, dtype->bits, i, first + i);
        decode_f64(dtype, bytes, RUN, values);
        for (uint32_t i = 0; i < RUN; i++) {
            size_t pattern = pattern_at(dtype, place + i);
            struct level level = {values[pattern - first], tally->patterns[pattern]};
            if (!isfinite(level.value))
                *(isnan(level.value) ? &stats->nan : &stats->inf) += level.count;
            else if (level.count && !VEC_PUSH(levels, level))
                return false;
        }
    }
    return true;
}

/* What measure_stats() would find, without reading the tensor again. */
static void sum_levels(struct stats *stats, const level_list *levels)
{
    long double finite = count_finite(stats), sum = 0, squares = 0, spread = 0;
    if (!levels->count)
        return;
    VEC_EACH (level, levels) {
        sum += (long double)level->value * level->count;
        squares += (long double)level->value * level->value * level->count;
        stats->zeros += level->value == 0 ? level->count : 0;
    }
    long double mean = sum / finite;
    VEC_EACH (level, levels)
        spread += (level->value - mean) * (level->value - mean) * level->count;
    stats->min = levels->items[0].value + 0.0;
    stats->max = levels->items[levels->count - 1].value + 0.0;
    stats->mean = (double)mean;
    stats->std = (double)sqrtl(spread / finite);
    stats->l2 = (double)sqrtl(squares);
}

static bool level_narrow(const struct tensor_reader *tensor, struct stats *stats,
                         level_list *levels)
{
    AUTO_FREE struct tally *tally = mem_zeroed(1, sizeof *tally);
    *stats = (struct stats){spec_count(tensor->spec), 0, 0, 0, NAN, NAN, NAN, NAN, NAN};
    if (!tally || !run_tally(tensor, tally, count_patterns) ||
        !list_patterns(levels, tally, tally->dtype, stats))
        return false;
    sum_levels(stats, levels);
    return true;
}

static bool level_wide(const struct tensor_reader *tensor, struct distribution *found,
                       level_list *levels)
{
    AUTO_FREE struct tally *tally = mem_zeroed(1, sizeof *tally);
    if (!tally || !measure_stats(tensor, &found->stats))
        return false;
    if (!count_finite(&found->stats))
        return true;
    const struct frame frame = tally->frame = frame_of(&found->stats);
    tally->finite = (double)count_finite(&found->stats);
    if (!run_tally(tensor, tally, count_rounded) ||
        !list_patterns(levels, tally, &dtypes[DTYPE_BF16], &(struct stats){0}))
        return false;
    VEC_EACH (level, levels) {
        double value = (level->value / KEY_FACTOR + frame.centre) / frame.unit;
        level->value = fmin(fmax(value, found->stats.min), found->stats.max);
    }
    memcpy(found->whole.counts, tally->bins, sizeof tally->bins);
    found->kurtosis = (double)tally->fourth_moment.whole +
                      scalbn((double)tally->fourth_moment.fraction, -FRACTION_BITS);
    return true;
}

struct collector {
    const struct dtype *dtype;
    level_list *levels; /* with room for all */
};

static void collect(void *state, struct scan_block block)
{
    const struct collector *collector = state;
    double values[SCAN_BLOCK];
    scan_decode(collector->dtype, block.a, block.count, values);
    for (size_t i = 0; i < block.count; i++)
        if (isfinite(values[i]))
            collector->levels->items[collector->levels->count++] = (struct level){values[i], 1};
}

static int compare_levels(const void *left, const void *right)
{
    const struct level *a = left, *b = right;
    return (a->value > b->value) - (a->value < b->value);
}

static bool level_small(const struct tensor_reader *tensor, struct stats *stats, level_list *levels)
{
    struct collector collector = {tensor->spec->dtype, levels};
    if (!VEC_RESERVE(levels, (size_t)spec_count(tensor->spec) + 1) ||
        !measure_stats(tensor, stats) ||
        !scan_run(&(struct scan){.a = tensor, .visit = collect, .state = &collector}))
        return false;
    VEC_SORT(levels, compare_levels);
    return true;
}

/* For levels that are the values themselves. */
static void add_up_exact(struct distribution *found, const level_list *levels)
{
    struct frame frame = frame_of(&found->stats);
    VEC_EACH (level, levels) {
        double scaled = level->value * frame.unit;
        found->whole.counts[bin_of(&frame, scaled)] += level->count;
        found->kurtosis += fourth_power(&frame, scaled) * (double)level->count;
    }
    found->kurtosis /= (double)count_finite(&found->stats);
}

static void find_percentiles(struct distribution *found, const level_list *levels)
{
    uint64_t last = count_finite(&found->stats) - 1, before = 0;
    const struct level *level = levels->items, *end = level + levels->count;
    for (size_t i = 0; i < PERCENTILES; i++) {
        uint64_t rest = last % 1000 * percentile_places[i];
        uint64_t rank = last / 1000 * percentile_places[i] + rest / 1000;
        for (; level + 1 < end && before + level->count <= rank; level++)
            before += level->count;
        bool steps = level + 1 < end && before + level->count == rank + 1;
        long double gap = steps ? (long double)level[1].value - level->value : 0;
        found->percentiles[i] = (double)(level->value + gap * (rest % 1000) / 1000) + 0.0;
    }
}

/* Bins whose edges are multiples of a power of two each hold as many of a dtype's values. */
static void bin_bulk(struct distribution *found, const level_list *levels)
{
    struct frame frame = frame_of(&found->stats);
    double low = found->percentiles[P0_1] * frame.unit - frame.centre;
    double high = found->percentiles[P99_9] * frame.unit - frame.centre;
    double least_width = (high - low) / (HISTOGRAM_BINS - 2);
    double width = least_width > 0 ? scalbn(2, ilogb(least_width)) : 0x1p-60;
    double first = floor(low / width);
    struct histogram *bulk = &found->bulk;
    bulk->bins = (size_t)(floor(high / width) - first) + 1;
    assert(bulk->bins <= HISTOGRAM_BINS);
    VEC_EACH (level, levels) {
        double bin = floor((level->value * frame.unit - frame.centre) / width) - first;
        if (bin >= 0 && bin < (double)bulk->bins)
            bulk->counts[(size_t)bin] += level->count;
    }
    bulk->low = bulk->high = found->percentiles[P50];
    if (least_width > 0) {
        bulk->low = (first * width + frame.centre) / frame.unit;
        bulk->high = ((first + (double)bulk->bins) * width + frame.centre) / frame.unit;
    }
}

static bool is_small(const struct spec *spec)
{
    return spec_count(spec) <= (is_narrow(spec->dtype) ? MOST_SORTED_NARROW : MOST_SORTED);
}

unsigned distribution_passes(const struct spec *spec)
{
    return is_narrow(spec->dtype) && !is_small(spec) ? 1 : 2;
}

bool measure_distribution(const struct tensor_reader *tensor, struct distribution *found)
{
    AUTO_VEC level_list levels = {0};
    bool is_rounded = !is_small(tensor->spec) && !is_narrow(tensor->spec->dtype);
    *found = (struct distribution){0};
    if (!(is_rounded               ? level_wide(tensor, found, &levels)
          : is_small(tensor->spec) ? level_small(tensor, &found->stats, &levels)
                                   : level_narrow(tensor, &found->stats, &levels)))
        return false;
    if (!levels.count || !count_finite(&found->stats)) {
        found->kurtosis = NAN;
        for (size_t i = 0; i < PERCENTILES; i++)
            found->percentiles[i] = NAN;
        return true;
    }
    if (!is_rounded)
        add_up_exact(found, &levels);
    /* A subnormal deviation has too few digits to divide by. */
    found->kurtosis = isnormal(found->stats.std) ? found->kurtosis - 3 : NAN;
    found->whole.low = found->stats.min;
    found->whole.high = found->stats.max;
    found->whole.bins = HISTOGRAM_BINS;
    find_percentiles(found, &levels);
    bin_bulk(found, &levels);
    return true;
}

double stats_furthest(const struct stats *stats)
{
    return stats->max - stats->mean < stats->mean - stats->min ? stats->min : stats->max;
}

double stats_sigmas(const struct stats *stats, double value)
{
    return stats->std > 0 ? fabs(value / stats->std - stats->mean / stats->std) : 0;
}

struct search {
    const struct dtype *dtype;
    double value;
    uint64_t index;
};

static void search_block(void *state, struct scan_block block)
{
    struct search *search = state;
    double values[SCAN_BLOCK], wanted = search->value;
    if (search->index != UINT64_MAX)
        return;
    scan_decode(search->dtype, block.a, block.count, values);
    for (size_t i = 0; i < block.count; i++) {
        if (isnan(wanted) ? !isfinite(values[i]) : values[i] == wanted) {
            search->index = block.first + i;
            return;
        }
    }
}

static void merge_searches(void *state, const void *later)
{
    struct search *search = state;
    search->index = min_u64(search->index, ((const struct search *)later)->index);
}

bool measure_find(const struct tensor_reader *tensor, double value, uint64_t *index)
{
    struct search search = {tensor->spec->dtype, value, UINT64_MAX};
    bool ok = scan_run(&(struct scan){tensor, NULL, search_block, &search, SCAN_PARTS,
                                      merge_searches, sizeof search});
    *index = search.index;
    return ok;
}
