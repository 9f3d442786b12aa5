/*
 * Most blocks are summed as plain doubles. The others, with complex values, 64-bit integers, NaN,
 * Inf or squares beyond the range of a double, go place by place in long double.
 */
#include "tensor/measure.h"

#include <math.h>

#include "base/report.h"
#include "tensor/convert.h"
#include "tensor/element.h"
#include "tensor/scan.h"
#include "tensor/vector.h"

/* A smaller sum of squares may have lost terms to underflow. */
#define SMALLEST_SAFE_SUM 0x1p-900

struct totals {
    uint64_t finite, nonfinite;
    long double aa, bb, ab, gap_squares;
    double max_gap;
};

struct comparison {
    const struct dtype *a, *b;
    bool differs;
    struct totals totals;
};

/* A value of any dtype, exactly. */
struct number {
    double real, imaginary;
    double remainder; /* what `real` lacks of a 64-bit integer */
};

static void merge(struct totals *totals, const struct totals *more)
{
    totals->finite += more->finite;
    totals->nonfinite += more->nonfinite;
    totals->aa += more->aa;
    totals->bb += more->bb;
    totals->ab += more->ab;
    totals->gap_squares += more->gap_squares;
    totals->max_gap = more->max_gap > totals->max_gap ? more->max_gap : totals->max_gap;
}

static bool fits_double(const struct dtype *dtype)
{
    return dtype->bits < 64 || dtype->id == DTYPE_F64;
}

/* `values` is `data` decoded. */
static struct number number_at(const struct dtype *dtype, const void *data, const double *values,
                               size_t index)
{
    if (dtype->kind == KIND_COMPLEX)
        return (struct number){values[2 * index], values[2 * index + 1]};
    struct number number = {values[index]};
    if (!fits_double(dtype)) {
        uint64_t bits = element_load(data, 64, index), low = bits & UINT32_MAX, high = bits - low;
        double coarse = dtype->kind == KIND_SIGNED ? (double)(int64_t)high : (double)high;
        number.remainder = (coarse - number.real) + (double)low;
    }
    return number;
}

static bool is_finite(struct number number)
{
    return isfinite(number.real) && isfinite(number.imaginary);
}

static bool same_value(double a, double b)
{
    return a == b || (isnan(a) && isnan(b));
}

static long double dot(struct number a, struct number b)
{
    return (long double)a.real * b.real + (long double)a.imaginary * b.imaginary;
}

static void add_place(struct totals *totals, struct number a, struct number b)
{
    if (!is_finite(a) || !is_finite(b)) {
        totals->nonfinite += !same_value(a.real, b.real) || !same_value(a.imaginary, b.imaginary);
        return;
    }
    long double real = ((long double)b.real - a.real) + (b.remainder - a.remainder);
    long double imaginary = b.imaginary - a.imaginary;
    long double square = real * real + imaginary * imaginary;
    double gap = (double)(imaginary == 0 ? fabsl(real) : sqrtl(square));
    merge(totals, &(struct totals){1, 0, dot(a, a), dot(b, b), dot(a, b), square, gap});
}

static struct pair_sums sum_pairs(const double *a, const double *b, size_t count)
{
    struct pair_sums sums = {0};
    for (size_t i = inner_loops()->sum_pairs(a, b, count, &sums); i < count; i++) {
        double gap = fabs(b[i] - a[i]);
        sums.aa += a[i] * a[i];
        sums.bb += b[i] * b[i];
        sums.ab += a[i] * b[i];
        sums.gap_squares += gap * gap;
        sums.max_gap = gap > sums.max_gap ? gap : sums.max_gap;
    }
    return sums;
}

/* Adds nothing and returns false if doubles do not suffice. */
static bool add_as_doubles(struct comparison *comparison, const double *a, const double *b,
                           size_t count)
{
    if (!fits_double(comparison->a) || !fits_double(comparison->b))
        return false;
    struct pair_sums sums = sum_pairs(a, b, count);
    if (!isfinite(sums.aa + sums.bb + sums.gap_squares))
        return false;
    if ((comparison->a->id == DTYPE_F64 && sums.aa < SMALLEST_SAFE_SUM) ||
        (comparison->b->id == DTYPE_F64 && sums.bb < SMALLEST_SAFE_SUM) ||
        (sums.max_gap > 0 && sums.gap_squares < SMALLEST_SAFE_SUM))
        return false;
    merge(&comparison->totals,
          &(struct totals){count, 0, sums.aa, sums.bb, sums.ab, sums.gap_squares, sums.max_gap});
    return true;
}

static void compare_values(void *state, struct scan_block block)
{
    const void *a = block.a, *b = block.b;
    size_t count = block.count;
    struct comparison *comparison = state;
    _Alignas(64) double a_values[2 * SCAN_BLOCK], decoded_b[2 * SCAN_BLOCK];
    const double *b_values = a_values;
    scan_widen(comparison->a, a, count, a_values);
    if (comparison->a->id != comparison->b->id ||
        memcmp(a, b, (size_t)dtype_size(comparison->a, count)) != 0) {
        comparison->differs = true;
        scan_widen(comparison->b, b, count, decoded_b);
        b_values = decoded_b;
    }
    if (add_as_doubles(comparison, a_values, b_values, count))
        return;
    struct totals places = {0};
    for (size_t i = 0; i < count; i++)
        add_place(&places, number_at(comparison->a, a, a_values, i),
                  number_at(comparison->b, b, b_values, i));
    merge(&comparison->totals, &places);
}

static void compare_bytes(void *state, struct scan_block block)
{
    struct comparison *comparison = state;
    comparison->differs = comparison->differs || memcmp(block.a, block.b, block.count) != 0;
}

static void merge_comparisons(void *state, const void *later_state)
{
    struct comparison *comparison = state;
    const struct comparison *later = later_state;
    comparison->differs |= later->differs;
    merge(&comparison->totals, &later->totals);
}

static bool compare_opaque(struct scan scan)
{
    struct comparison *comparison = scan.state;
    uint64_t size = scan.a->bytes.size;
    comparison->differs |= size != scan.b->bytes.size;
    if (comparison->differs)
        return progress_add(size);
    struct spec bytes = {&dtypes[DTYPE_U8], &size, 1};
    scan.a = &(struct tensor_reader){&bytes, scan.a->bytes};
    scan.b = &(struct tensor_reader){&bytes, scan.b->bytes};
    scan.visit = compare_bytes;
    return scan_run(&scan);
}

static struct distance summarise(const struct totals *totals)
{
    struct distance distance = {false, totals->nonfinite, NAN, NAN, NAN};
    if (totals->finite > 0)
        distance.max_abs = totals->max_gap;
    if (totals->aa > 0)
        distance.relative_l2 = (double)sqrtl(totals->gap_squares / totals->aa);
    if (totals->aa > 0 && totals->bb > 0) {
        double cosine = (double)(totals->ab / (sqrtl(totals->aa) * sqrtl(totals->bb)));
        distance.cosine = cosine > 1 ? 1 : cosine < -1 ? -1 : cosine;
    }
    return distance;
}

static bool measure_in_parts(const struct tensor_reader *a, const struct tensor_reader *b,
                             size_t most_parts, struct distance *distance)
{
    struct comparison comparison = {a->spec->dtype, b->spec->dtype,
                                    !spec_same_dtype(a->spec, b->spec)};
    struct scan scan = {
        a, b, compare_values, &comparison, most_parts, merge_comparisons, sizeof comparison};
    bool decodable = measure_check_dtype(comparison.a) && measure_check_dtype(comparison.b);
    if (!(decodable ? scan_run(&scan) : compare_opaque(scan)))
        return false;
    *distance =
        comparison.differs ? summarise(&comparison.totals) : (struct distance){.identical = true};
    return true;
}

bool measure_distance(const struct tensor_reader *a, const struct tensor_reader *b,
                      struct distance *distance)
{
    return measure_in_parts(a, b, SCAN_PARTS, distance);
}

bool measure_stored_distance(const struct tensor_reader *a, const struct tensor_reader *b,
                             struct distance *distance)
{
    return measure_in_parts(a, b, SCAN_STORED_PARTS, distance);
}
