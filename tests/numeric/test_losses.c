#include "support.h"

#include <math.h>

#include "tensor/convert.h"
#include "tensor/element.h"
#include "tensor/losses.h"

static const enum dtype_id floats[] = {
    DTYPE_BF16,        DTYPE_F16, DTYPE_F8_E5M2, DTYPE_F8_E4M3, DTYPE_F8_E5M2FNUZ,
    DTYPE_F8_E4M3FNUZ, DTYPE_F32, DTYPE_F64,     DTYPE_F8_E8M0,
};
/* All but the last have a zero and a sign. */
enum { SIGNED_FLOATS = COUNT_OF(floats) - 1, PATTERNS = 1 << 16 };

/* Every pattern of a narrow dtype. For a wide one: every power of two, with its neighbours. */
static void *patterns(const struct dtype *dtype)
{
    unsigned bits = dtype->bits;
    void *data = test_alloc(PATTERNS * sizeof(double));
    for (uint64_t i = 0; i < PATTERNS; i++)
        element_store(data, bits, i, bits <= 16 ? i : (i / 4 << (bits - 14)) + i % 4 - 1);
    return data;
}

/* Judges by the values before and after the conversion, not by any limit. */
static struct losses observed_losses(const struct dtype *from, const void *data,
                                     const struct dtype *to)
{
    void *converted = test_alloc(PATTERNS * sizeof(double));
    double *before = test_alloc(PATTERNS * sizeof *before);
    double *after = test_alloc(PATTERNS * sizeof *after);
    convert_floats(from, data, to, converted, PATTERNS);
    decode_f64(from, data, PATTERNS, before);
    decode_f64(to, converted, PATTERNS, after);
    struct losses losses = {0};
    for (size_t i = 0; i < PATTERNS; i++) {
        losses.overflowed += isfinite(before[i]) && !isfinite(after[i]);
        losses.underflowed += before[i] != 0 && after[i] == 0;
        losses.infinities += isinf(before[i]) && isnan(after[i]);
        losses.nonzero += before[i] != 0;
    }
    return losses;
}

static struct losses counted_losses(struct tensor_reader tensor, enum dtype_id to)
{
    struct losses losses;
    ck_assert(losses_of_cast(&tensor, &dtypes[to], &losses));
    return losses;
}

START_TEST(the_counts_are_what_the_conversion_does)
{
    const struct dtype *from = &dtypes[floats[_i]];
    void *data = patterns(from);
    for (size_t i = 0; i < SIGNED_FLOATS; i++) {
        const struct dtype *to = &dtypes[floats[i]];
        struct losses expected = observed_losses(from, data, to);
        ck_assert_msg(losses_are_possible(from, to) == (losses_total(&expected) > 0), "%s to %s",
                      from->name, to->name);
        if (!losses_total(&expected))
            expected.nonzero = 0;
        for (int vectors = 0; vectors < 2; vectors++) {
            convert_use_vectors(vectors);
            struct losses counted = counted_losses(vector_of(from->id, data, PATTERNS), to->id);
            ck_assert_msg(memcmp(&counted, &expected, sizeof counted) == 0, "%s to %s", from->name,
                          to->name);
        }
    }
}
END_TEST

START_TEST(e8m0_counts_each_value_once)
{
    struct losses losses = counted_losses(
        VECTOR(DTYPE_F32, float, 0, -1, -0x1p-140F, 0x1p-140F, 0x1p-127F, 1, INFINITY, 2, 4),
        DTYPE_F8_E8M0);
    ck_assert_uint_eq(losses.overflowed, 3);
    ck_assert_uint_eq(losses.underflowed, 1);
    ck_assert_uint_eq(losses.infinities, 1);
}
END_TEST

START_TEST(both_halves_of_a_large_tensor_count)
{
    enum { COUNT = (1 << 20) + 3 };
    float *values = test_alloc(COUNT * sizeof *values);
    values[0] = values[COUNT - 1] = 1e-10F;
    values[1] = values[COUNT - 2] = 1e10F;
    struct losses losses = counted_losses(vector_of(DTYPE_F32, values, COUNT), DTYPE_F16);
    ck_assert_uint_eq(losses.overflowed, 2);
    ck_assert_uint_eq(losses.underflowed, 2);
    ck_assert_uint_eq(losses.nonzero, 4);
}
END_TEST

START_TEST(only_a_cast_that_can_lose_reads_the_tensor)
{
    struct tensor_reader tensor = VECTOR(DTYPE_F32, float, 1, 2);
    struct losses losses;
    break_byte(&tensor, 5);
    ck_assert(losses_of_cast(&tensor, &dtypes[DTYPE_F64], &losses));
    ck_assert(!losses_of_cast(&tensor, &dtypes[DTYPE_F16], &losses));
    ck_assert_int_eq(last_error()->code, EIO);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, the_counts_are_what_the_conversion_does, 0, COUNT_OF(floats));
    tcase_add_test(tests, e8m0_counts_each_value_once);
    tcase_add_test(tests, both_halves_of_a_large_tensor_count);
    tcase_add_test(tests, only_a_cast_that_can_lose_reads_the_tensor);
}
