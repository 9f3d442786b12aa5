#include "support.h"

#include <math.h>

#include "tensor/convert.h"
#include "tensor/measure.h"

/* Enough for two threads, and no multiple of a block. */
enum { LARGE = 600002 };

static const struct sample {
    enum dtype_id a, b;
    size_t count;
    double mean, spread;
    bool nonfinite;
} samples[] = {
    {DTYPE_BF16, DTYPE_BF16, LARGE, 0.01, 0.1},       {DTYPE_F32, DTYPE_F16, LARGE, -1, 3, true},
    {DTYPE_F4, DTYPE_F8_E4M3, LARGE, 1, 4},           {DTYPE_F16, DTYPE_F32, 7, 1, 1},
    {DTYPE_F32, DTYPE_F32, 1025, 1e30, 1e31, true},   {DTYPE_F64, DTYPE_F64, LARGE, 1e9, 1},
    {DTYPE_F64, DTYPE_F64, 5000, 1e307, 1e307, true}, {DTYPE_F64, DTYPE_F64, 5000, 1e-300, 1e-299},
};

static double *draw(const struct sample *sample)
{
    static const double specials[] = {NAN, INFINITY, -INFINITY};
    double *values = test_alloc(sample->count * sizeof *values);
    for (size_t i = 0; i < sample->count; i++)
        values[i] = sample->nonfinite && random_bits() % 500 == 0
                        ? specials[random_bits() % COUNT_OF(specials)]
                        : sample->mean + sample->spread * random_signed();
    return values;
}

static struct stats stats_of(struct tensor_reader tensor)
{
    struct stats stats;
    ck_assert(measure_stats(&tensor, &stats));
    return stats;
}

static struct distance distance_of(struct tensor_reader a, struct tensor_reader b)
{
    struct distance distance;
    ck_assert(measure_distance(&a, &b, &distance));
    return distance;
}

static struct stats plain_stats(const double *values, size_t count, double near_mean)
{
    struct stats stats = {.count = count, .min = INFINITY, .max = -INFINITY};
    long double sum = 0, squares = 0, spread = 0;
    for (size_t i = 0; i < count; i++) {
        stats.nan += isnan(values[i]) != 0;
        stats.inf += isinf(values[i]) != 0;
        stats.zeros += values[i] == 0;
        if (!isfinite(values[i]))
            continue;
        stats.min = fmin(stats.min, values[i]);
        stats.max = fmax(stats.max, values[i]);
        sum += (long double)values[i] - near_mean;
        squares += (long double)values[i] * values[i];
    }
    long double finite = count - stats.nan - stats.inf, mean = near_mean + sum / finite;
    for (size_t i = 0; i < count; i++)
        if (isfinite(values[i]))
            spread += (values[i] - mean) * (values[i] - mean);
    stats.mean = (double)mean;
    stats.std = (double)sqrtl(spread / finite);
    stats.l2 = (double)sqrtl(squares);
    return stats;
}

START_TEST(stats_match_plain_sums)
{
    const struct sample *sample = &samples[_i / 2];
    convert_use_vectors(_i % 2);
    double *values = draw(sample);
    struct stats actual = stats_of(rounded_vector(sample->a, values, sample->count));
    struct stats expected = plain_stats(values, sample->count, sample->mean);
    ck_assert_uint_eq(actual.count, expected.count);
    ck_assert_uint_eq(actual.zeros, expected.zeros);
    ck_assert_uint_eq(actual.nan, expected.nan);
    ck_assert_uint_eq(actual.inf, expected.inf);
    ck_assert(actual.min == expected.min && actual.max == expected.max);
    ASSERT_CLOSE(actual.mean, expected.mean, 1e-13);
    ASSERT_CLOSE(actual.std, expected.std, 1e-11);
    ASSERT_CLOSE(actual.l2, expected.l2, 1e-13);
}
END_TEST

START_TEST(distance_matches_plain_sums)
{
    const struct sample *sample = &samples[_i / 2];
    convert_use_vectors(_i % 2);
    double *a = draw(sample), *b = draw(sample);
    memcpy(b, a, sample->count / 3 * sizeof *a);
    struct distance actual = distance_of(rounded_vector(sample->a, a, sample->count),
                                         rounded_vector(sample->b, b, sample->count));
    long double aa = 0, bb = 0, ab = 0, gaps = 0;
    double max_abs = 0;
    uint64_t nonfinite = 0;
    for (size_t i = 0; i < sample->count; i++) {
        long double x = a[i], y = b[i];
        if (!isfinite(a[i]) || !isfinite(b[i])) {
            nonfinite += x != y && !(isnan(x) && isnan(y));
            continue;
        }
        aa += x * x;
        bb += y * y;
        ab += x * y;
        gaps += (y - x) * (y - x);
        max_abs = fmax(max_abs, fabs(b[i] - a[i]));
    }
    ck_assert(!actual.identical);
    ck_assert_uint_eq(actual.nonfinite, nonfinite);
    ASSERT_CLOSE(actual.max_abs, max_abs, 1e-15);
    ASSERT_CLOSE(actual.relative_l2, sqrtl(gaps / aa), 1e-13);
    ASSERT_CLOSE(actual.cosine, ab / sqrtl(aa * bb), 1e-13);
}
END_TEST

START_TEST(equal_values_have_their_own_mean_and_no_deviation)
{
    double *values = test_alloc(LARGE * sizeof *values);
    for (size_t i = 0; i < LARGE; i++)
        values[i] = 0.1;
    struct stats stats = stats_of(vector_of(DTYPE_F64, values, LARGE));
    ck_assert(stats.mean == 0.1 && stats.std == 0);
    stats = stats_of(tensor_of(DTYPE_I16, &(int16_t){-3}, NULL, 0));
    ck_assert(stats.count == 1 && stats.mean == -3 && stats.std == 0 && stats.l2 == 3);
}
END_TEST

START_TEST(stats_without_finite_values_are_undefined)
{
    struct stats empty = stats_of(vector_of(DTYPE_F32, NULL, 0));
    struct stats odd = stats_of(VECTOR(DTYPE_F32, float, NAN, NAN, -INFINITY));
    ck_assert(empty.count == 0 && isnan(empty.min) && isnan(empty.mean) && isnan(empty.l2));
    ck_assert(odd.count == 3 && odd.nan == 2 && odd.inf == 1 && odd.zeros == 0);
    ck_assert(isnan(odd.min) && isnan(odd.max) && isnan(odd.mean) && isnan(odd.std));
}
END_TEST

START_TEST(booleans_count_as_0_or_1_and_complex_values_by_magnitude)
{
    struct stats stats = stats_of(VECTOR(DTYPE_BOOL, uint8_t, 0, 1, 0, 7));
    ck_assert(stats.zeros == 2 && stats.max == 1 && stats.mean == 0.5 && stats.std == 0.5);
    stats = stats_of(vector_of(DTYPE_C64, (float[]){3, -4, 0, 0, 1, NAN}, 3));
    ck_assert(stats.count == 3 && stats.zeros == 1 && stats.nan == 1);
    ck_assert(stats.max == 5 && stats.mean == 2.5 && stats.l2 == 5);
}
END_TEST

START_TEST(identical_means_the_same_dtype_and_bytes)
{
    struct tensor_reader a = VECTOR(DTYPE_F32, float, 0, NAN, 2);
    struct distance same = distance_of(a, a);
    ck_assert(same.identical && same.max_abs == 0 && same.cosine == 0);
    struct distance signs = distance_of(a, VECTOR(DTYPE_F32, float, -0.0F, NAN, 2));
    ck_assert(!signs.identical && signs.max_abs == 0 && signs.cosine == 1 && !signs.nonfinite);
    ck_assert(!distance_of(VECTOR(DTYPE_U8, char, 1), VECTOR(DTYPE_I8, char, 1)).identical);
    ck_assert(distance_of(vector_of(DTYPE_F32, NULL, 0), vector_of(DTYPE_F32, NULL, 0)).identical);
}
END_TEST

START_TEST(the_last_byte_counts_also_without_decoding)
{
    enum { SIZE = 3 << 20 };
    enum dtype_id id = _i ? DTYPE_F6_E3M2 : DTYPE_U8;
    uint8_t *data = test_alloc(SIZE);
    struct tensor_reader a = vector_of(id, test_alloc(SIZE), SIZE * 8 / dtypes[id].bits);
    struct tensor_reader b = vector_of(id, data, spec_count(a.spec));
    ck_assert(distance_of(a, b).identical);
    data[SIZE - 1] = 9;
    struct distance distance = distance_of(a, b);
    ck_assert(!distance.identical && isnan(distance.relative_l2) && isnan(distance.cosine));
    ck_assert(_i ? isnan(distance.max_abs) : distance.max_abs == 9);
}
END_TEST

START_TEST(wide_integers_differ_exactly)
{
    struct tensor_reader high = VECTOR(DTYPE_I64, int64_t, INT64_MAX);
    struct tensor_reader low = VECTOR(DTYPE_I64, int64_t, INT64_MIN);
    ck_assert(distance_of(high, VECTOR(DTYPE_I64, int64_t, INT64_MAX - 1)).max_abs == 1);
    ck_assert(distance_of(low, VECTOR(DTYPE_I64, int64_t, INT64_MIN + 3)).max_abs == 3);
    ck_assert(distance_of(high, VECTOR(DTYPE_U64, uint64_t, (1ULL << 63) + 1)).max_abs == 2);
    ck_assert(distance_of(high, VECTOR(DTYPE_F64, double, 0x1p63)).max_abs == 1);
    ck_assert(distance_of(low, high).max_abs == 0x1p64);
}
END_TEST

START_TEST(complex_values_differ_in_the_plane)
{
    struct tensor_reader a = vector_of(DTYPE_C64, (float[]){3, 4, NAN, NAN}, 2);
    struct distance turned = distance_of(a, vector_of(DTYPE_C64, (float[]){-3, -4, 1, 1}, 2));
    ck_assert(turned.max_abs == 10 && turned.relative_l2 == 2 && turned.cosine == -1);
    ck_assert_uint_eq(turned.nonfinite, 1);
    ck_assert(distance_of(a, VECTOR(DTYPE_F32, float, 3, 0)).max_abs == 4);
}
END_TEST

START_TEST(a_failed_read_reaches_the_caller_from_either_thread)
{
    struct tensor_reader tensor = vector_of(DTYPE_F32, test_alloc(LARGE * sizeof(float)), LARGE);
    break_byte(&tensor, _i ? 2400000 : 5);
    ck_assert(!measure_stats(&tensor, &(struct stats){0}));
    ck_assert_int_eq(last_error()->code, EIO);
    ck_assert_str_eq(last_error()->message, _i ? "bad byte 2400000" : "bad byte 5");
    ck_assert(!measure_distance(&tensor, &tensor, &(struct distance){0}));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, stats_match_plain_sums, 0, 2 * COUNT_OF(samples));
    tcase_add_loop_test(tests, distance_matches_plain_sums, 0, 2 * COUNT_OF(samples));
    tcase_add_test(tests, equal_values_have_their_own_mean_and_no_deviation);
    tcase_add_test(tests, stats_without_finite_values_are_undefined);
    tcase_add_test(tests, booleans_count_as_0_or_1_and_complex_values_by_magnitude);
    tcase_add_test(tests, identical_means_the_same_dtype_and_bytes);
    tcase_add_loop_test(tests, the_last_byte_counts_also_without_decoding, 0, 2);
    tcase_add_test(tests, wide_integers_differ_exactly);
    tcase_add_test(tests, complex_values_differ_in_the_plane);
    tcase_add_loop_test(tests, a_failed_read_reaches_the_caller_from_either_thread, 0, 2);
}
