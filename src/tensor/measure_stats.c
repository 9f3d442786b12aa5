/*
 * Each block is summed twice while it is in the cache, the second time around its own mean, so that
 * a large mean costs the deviation no digits. Blocks are then merged in long double, whose range
 * holds the square of any double on the usual processors.
 */
#include "tensor/blocks.h"
#include "tensor/convert.h"
#include "tensor/measure.h"

#include <math.h>

#include "base/json_writer.h"
#include "tensor/scan.h"
#include "tensor/vector.h"

/* Between these, squares of values and of their deviations neither overflow nor lose digits. */
#define SMALLEST_SAFE 0x1p-400
#define LARGEST_SAFE 0x1p400

struct moments {
    uint64_t finite, zeros, nan, inf;
    double min, max;
    long double sum, squares;
    long double mean, spread; /* spread is the sum of squared deviations from this mean */
};

struct tally {
    const struct dtype *dtype;
    struct moments moments;
};

static struct value_sums sum_values(const double *values, size_t count)
{
    struct value_sums sums = {.min = INFINITY, .max = -INFINITY};
    for (size_t i = inner_loops()->sum_values(values, count, &sums); i < count; i++) {
        double value = values[i];
        sums.min = value < sums.min ? value : sums.min;
        sums.max = value > sums.max ? value : sums.max;
        sums.sum += value;
        sums.squares += value * value;
        sums.zeros += value == 0;
    }
    return sums;
}

static struct deviation_sums sum_deviations(const double *values, size_t count, double centre)
{
    struct deviation_sums sums = {0};
    size_t i = inner_loops()->sum_deviations(values, count, centre, &sums);
    for (; i < count; i++) {
        double deviation = values[i] - centre;
        sums.sum += deviation;
        sums.squares += deviation * deviation;
    }
    return sums;
}

static void merge(struct moments *total, const struct moments *more)
{
    total->nan += more->nan;
    total->inf += more->inf;
    if (more->finite == 0)
        return;
    long double share = (long double)more->finite / (long double)(total->finite + more->finite);
    long double shift = more->mean - total->mean;
    total->spread += more->spread + shift * share * (long double)total->finite * shift;
    total->mean += shift * share;
    total->finite += more->finite;
    total->zeros += more->zeros;
    total->min = more->min < total->min ? more->min : total->min;
    total->max = more->max > total->max ? more->max : total->max;
    total->sum += more->sum;
    total->squares += more->squares;
}

/* Moves the finite values to the front and returns how many there are. */
static size_t keep_finite(double *values, size_t count, struct moments *moments)
{
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        if (isnan(values[i]))
            moments->nan++;
        else if (isinf(values[i]))
            moments->inf++;
        else
            values[kept++] = values[i];
    }
    return kept;
}

/* Rounding can push the mean of equal values off them. */
static double clamp(double value, double min, double max)
{
    return value < min ? min : value > max ? max : value;
}

/* Adds at least one finite value, with their sums. May change the values. */
static void add_finite(struct moments *total, double *values, size_t count, struct value_sums sums)
{
    struct moments block = {.finite = count, .zeros = sums.zeros, .min = sums.min, .max = sums.max};
    double peak = -sums.min > sums.max ? -sums.min : sums.max;
    long double unit = 1;
    if (peak > LARGEST_SAFE || (peak < SMALLEST_SAFE && peak > 0)) {
        int exponent = ilogb(peak);
        for (size_t i = 0; i < count; i++)
            values[i] = scalbn(values[i], -exponent);
        sums = sum_values(values, count);
        unit = scalbnl(1, exponent);
    }
    double centre = clamp(sums.sum / (double)count, sums.min, sums.max);
    struct deviation_sums deviations = sum_deviations(values, count, centre);
    double correction = deviations.sum / (double)count;
    block.sum = unit * sums.sum;
    block.squares = unit * sums.squares * unit;
    block.mean = unit * centre + unit * correction;
    block.spread = unit * (deviations.squares - deviations.sum * correction) * unit;
    merge(total, &block);
}

static void add_block(void *state, struct scan_block block)
{
    struct tally *tally = state;
    _Alignas(64) double values[SCAN_BLOCK];
    size_t count = block.count;
    scan_decode(tally->dtype, block.a, count, values);
    struct value_sums sums = sum_values(values, count);
    if (!isfinite(sums.squares)) {
        count = keep_finite(values, count, &tally->moments);
        sums = sum_values(values, count);
    }
    if (count > 0)
        add_finite(&tally->moments, values, count, sums);
}

static void merge_tallies(void *state, const void *later)
{
    merge(&((struct tally *)state)->moments, &((const struct tally *)later)->moments);
}

bool measure_check_dtype(const struct dtype *dtype)
{
    return blocks_can_decode(dtype) || convert_check_decodable(dtype);
}

bool measure_stats(const struct tensor_reader *tensor, struct stats *stats)
{
    struct tally tally = {tensor->spec->dtype, {.min = INFINITY, .max = -INFINITY}};
    if (!scan_run(&(struct scan){tensor, NULL, add_block, &tally, SCAN_PARTS, merge_tallies,
                                 sizeof tally}))
        return false;
    const struct moments *all = &tally.moments;
    *stats = (struct stats){
        spec_count(tensor->spec), all->zeros, all->nan, all->inf, NAN, NAN, NAN, NAN, NAN};
    if (all->finite == 0)
        return true;
    /* Adding zero turns -0 into 0, so that it does not matter which of them came first. */
    stats->min = all->min + 0.0;
    stats->max = all->max + 0.0;
    stats->mean = clamp((double)(all->sum / (long double)all->finite), stats->min, stats->max);
    stats->std = (double)sqrtl(fmaxl(all->spread, 0) / (long double)all->finite);
    stats->l2 = (double)sqrtl(all->squares);
    return true;
}

void json_put_stats(struct buf *out, const struct stats *stats,
                    void (*put_real)(struct buf *out, const char *key, double value))
{
    json_put_count(out, "count", stats->count);
    put_real(out, "min", stats->min);
    put_real(out, "max", stats->max);
    put_real(out, "mean", stats->mean);
    put_real(out, "std", stats->std);
    put_real(out, "l2", stats->l2);
    json_put_count(out, "zeros", stats->zeros);
    json_put_count(out, "nan", stats->nan);
    json_put_count(out, "inf", stats->inf);
}
