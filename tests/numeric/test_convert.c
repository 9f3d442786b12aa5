#include "support.h"

#include <float.h>
#include <math.h>

#include "tensor/convert.h"
#include "tensor/element.h"

#define F64 (&dtypes[DTYPE_F64])

static const enum dtype_id floats[] = {
    DTYPE_BF16,        DTYPE_F16, DTYPE_F8_E5M2, DTYPE_F8_E4M3, DTYPE_F8_E5M2FNUZ,
    DTYPE_F8_E4M3FNUZ, DTYPE_F4,  DTYPE_F8_E8M0, DTYPE_F32,     DTYPE_F64,
};
/* The first of them have at most 16 bits, a sign and subnormals. */
enum { NARROW_SIGNED_FLOATS = 7 };

static double decode_one(const struct dtype *dtype, uint64_t code)
{
    uint8_t data[8];
    double value;
    element_store(data, dtype->bits, 0, code);
    decode_f64(dtype, data, 1, &value);
    return value;
}

static uint64_t encode_one(const struct dtype *dtype, double value, uint64_t *overflowed)
{
    uint8_t data[8];
    *overflowed = convert_floats(F64, &value, dtype, data, 1);
    return element_load(data, dtype->bits, 0);
}

/* Check's own assertions each write to a pipe, which is slow by the million. */
static void expect_code(const struct dtype *dtype, double value, uint64_t code, uint64_t overflowed)
{
    uint64_t counted, actual = encode_one(dtype, value, &counted);
    if (actual != code || counted != overflowed)
        ck_abort_msg("%a as %s gave %#" PRIx64 " and %" PRIu64 " overflows", value, dtype->name,
                     actual, counted);
}

/* Every pattern of a narrow dtype. For a wide one: every exponent, with ties at every place. */
static void *patterns(const struct dtype *dtype, size_t *count)
{
    unsigned bits = dtype->bits, mantissa_bits = bits == 32 ? 23 : 52;
    *count = (size_t)1 << (bits <= 16 ? bits : 18);
    void *data = test_alloc(*count * bits / 8);
    for (size_t i = 0; i < *count; i++) {
        uint64_t code = i;
        if (bits > 16) {
            uint64_t half = (uint64_t)1 << random_bits() % (mantissa_bits + 1);
            uint64_t tie = (random_bits() & ~(2 * half - 1)) | half;
            uint64_t mantissa = (tie + random_bits() % 3 - 1) % ((uint64_t)1 << mantissa_bits);
            code = (uint64_t)i << mantissa_bits | mantissa;
        }
        element_store(data, bits, i, code);
    }
    return data;
}

START_TEST(known_codes_have_known_values)
{
    static const struct {
        enum dtype_id id;
        uint64_t code;
        double value;
    } cases[] = {
        {DTYPE_BF16, 0xBFC0, -1.5},
        {DTYPE_BF16, 0x0001, 0x1p-133},
        {DTYPE_F16, 0x7BFF, 65504},
        {DTYPE_F16, 0x0001, 0x1p-24},
        {DTYPE_F16, 0xFC00, -INFINITY},
        {DTYPE_F8_E5M2, 0x7B, 57344},
        {DTYPE_F8_E5M2, 0x7C, INFINITY},
        {DTYPE_F8_E5M2, 0x7E, NAN},
        {DTYPE_F8_E4M3, 0x7E, 448},
        {DTYPE_F8_E4M3, 0x01, 0x1p-9},
        {DTYPE_F8_E4M3, 0x7F, NAN},
        {DTYPE_F8_E5M2FNUZ, 0x7F, 57344},
        {DTYPE_F8_E5M2FNUZ, 0x80, NAN},
        {DTYPE_F8_E4M3FNUZ, 0xFF, -240},
        {DTYPE_F8_E4M3FNUZ, 0x80, NAN},
        {DTYPE_F8_E8M0, 0x00, 0x1p-127},
        {DTYPE_F8_E8M0, 0xFE, 0x1p127},
        {DTYPE_F8_E8M0, 0xFF, NAN},
        {DTYPE_F4, 0x1, 0.5},
        {DTYPE_F4, 0xF, -6},
        {DTYPE_I8, 0x80, -128},
        {DTYPE_U8, 0x80, 128},
        {DTYPE_I16, 0xFFFF, -1},
        {DTYPE_U16, 0xFFFF, 65535},
        {DTYPE_I32, 0x80000000, -0x1p31},
        {DTYPE_U32, 0x80000000, 0x1p31},
        {DTYPE_I64, UINT64_MAX, -1},
        {DTYPE_U64, UINT64_MAX, 0x1p64},
        {DTYPE_BOOL, 0x02, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const struct dtype *dtype = &dtypes[cases[i].id];
        double value = decode_one(dtype, cases[i].code);
        ck_assert_msg(isnan(cases[i].value) ? isnan(value) : value == cases[i].value,
                      "case %zu gave %a", i, value);
        if (dtype->kind == KIND_FLOAT)
            expect_code(dtype, cases[i].value, cases[i].code, 0);
    }
}
END_TEST

START_TEST(f4_starts_in_the_low_half)
{
    float values[2];
    uint8_t packed;
    decode_f32(&dtypes[DTYPE_F4], "\xF2", 2, values);
    ck_assert(values[0] == 1 && values[1] == -6);
    convert_floats(&dtypes[DTYPE_F32], values, &dtypes[DTYPE_F4], &packed, 2);
    ck_assert_uint_eq(packed, 0xF2);
}
END_TEST

/* The neighbours of a tie are lost in a float, so this also shows that F64 is rounded once. */
START_TEST(every_tie_goes_to_even_and_its_neighbours_do_not)
{
    const struct dtype *dtype = &dtypes[floats[_i]];
    uint64_t sign = (uint64_t)1 << (dtype->bits - 1), code = 0;
    for (; code + 1 < sign && isfinite(decode_one(dtype, code + 1)); code++) {
        double above = decode_one(dtype, code + 1), tie = (decode_one(dtype, code) + above) / 2;
        expect_code(dtype, nextafter(tie, 0), code, 0);
        expect_code(dtype, tie, code + code % 2, 0);
        expect_code(dtype, nextafter(tie, INFINITY), code + 1, 0);
        expect_code(dtype, -above, sign | (code + 1), 0);
    }
    ck_assert_uint_gt(code, sign / 2);
}
END_TEST

START_TEST(values_out_of_range_are_counted)
{
    static const struct {
        enum dtype_id id;
        double value;
        uint64_t code, overflowed;
    } cases[] = {
        {DTYPE_F32, DBL_MAX, 0x7F800000, 1},
        {DTYPE_BF16, FLT_MAX, 0x7F80, 1},
        {DTYPE_F16, 65519.99, 0x7BFF, 0},
        {DTYPE_F16, -65520, 0xFC00, 1},
        {DTYPE_F16, -DBL_MIN, 0x8000, 0},
        {DTYPE_F8_E5M2, 61440, 0x7C, 1},
        {DTYPE_F8_E4M3, 464, 0x7E, 0},
        {DTYPE_F8_E4M3, -464.01, 0xFF, 1},
        {DTYPE_F8_E4M3, INFINITY, 0x7F, 0},
        {DTYPE_F8_E4M3FNUZ, 248, 0x80, 1},
        {DTYPE_F8_E4M3FNUZ, -1e-9, 0x00, 0},
        {DTYPE_F8_E8M0, 0, 0xFF, 1},
        {DTYPE_F8_E8M0, -1, 0xFF, 1},
        {DTYPE_F8_E8M0, 1e-300, 0x00, 0},
        {DTYPE_F8_E8M0, 3, 0x81, 0},
        {DTYPE_F8_E8M0, 0x1.8p127, 0xFF, 1},
        {DTYPE_F4, 6.9, 0x7, 0},
        {DTYPE_F4, -7, 0xF, 1},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        expect_code(&dtypes[cases[i].id], cases[i].value, cases[i].code, cases[i].overflowed);
}
END_TEST

START_TEST(f64_to_f32_agrees_with_the_processor)
{
    size_t count;
    const double *values = patterns(F64, &count);
    for (size_t i = 0; i < count; i++) {
        float rounded = (float)values[i];
        uint32_t code;
        memcpy(&code, &rounded, sizeof code);
        if (!isnan(rounded))
            expect_code(&dtypes[DTYPE_F32], values[i], code, isinf(rounded) && !isinf(values[i]));
    }
}
END_TEST

START_TEST(both_paths_decode_to_the_same_bits)
{
    const struct dtype *dtype = &dtypes[floats[_i]];
    size_t count, size = sizeof(double) + sizeof(float);
    const void *data = patterns(dtype, &count);
    double *results[2];
    for (int vectors = 0; vectors < 2; vectors++) {
        convert_use_vectors(vectors);
        results[vectors] = test_alloc(count * size);
        decode_f64(dtype, data, count, results[vectors]);
        if (dtype->bits <= 32)
            decode_f32(dtype, data, count, (void *)(results[vectors] + count));
    }
    ck_assert_int_eq(memcmp((void *)results[0], (void *)results[1], count * size), 0);
}
END_TEST

START_TEST(both_paths_convert_to_the_same_bits)
{
    const struct dtype *from = &dtypes[floats[_i]];
    size_t count;
    const void *data = patterns(from, &count);
    void *portable = test_alloc(count * 8), *fast = test_alloc(count * 8);
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        const struct dtype *to = &dtypes[floats[i]];
        convert_use_vectors(false);
        uint64_t overflowed = convert_floats(from, data, to, portable, count);
        convert_use_vectors(true);
        ck_assert_uint_eq(convert_floats(from, data, to, fast, count), overflowed);
        ck_assert_msg(memcmp(portable, fast, count * 8) == 0, "%s to %s", from->name, to->name);
        ck_assert_msg(convert_can_overflow(from, to) == (overflowed > 0), "%s to %s", from->name,
                      to->name);
    }
}
END_TEST

/* Two elements are too few for a vector. */
START_TEST(vectors_agree_with_single_values)
{
    const struct dtype *from = &dtypes[floats[_i]];
    size_t count;
    const uint8_t *data = patterns(from, &count);
    count -= count % 2;
    uint8_t *singly = test_alloc(count * 8), *at_once = test_alloc(count * 8);
    for (size_t i = 0; i < COUNT_OF(floats); i++) {
        const struct dtype *to = &dtypes[floats[i]];
        uint64_t overflowed = 0;
        for (size_t at = 0; at < count; at += 2)
            overflowed += convert_floats(from, data + dtype_size(from, at), to,
                                         singly + dtype_size(to, at), 2);
        ck_assert_uint_eq(convert_floats(from, data, to, at_once, count), overflowed);
        ck_assert_msg(memcmp(singly, at_once, dtype_size(to, count)) == 0, "%s to %s", from->name,
                      to->name);
    }
}
END_TEST

/* Compares whole buffers, so that a write outside the range shows too. */
static bool converts_alike(const struct dtype *from, const struct dtype *to, size_t count,
                           size_t shift)
{
    enum { ROOM = 512 };
    uint8_t data[ROOM], portable[ROOM] = {0}, fast[ROOM] = {0};
    for (size_t i = 0; i < ROOM; i++)
        data[i] = (uint8_t)random_bits();
    size_t size = (size_t)div_round_up(count * to->bits, 8);
    convert_use_vectors(false);
    uint64_t overflowed = convert_floats(from, data + shift, to, portable + shift, count);
    memset(portable + shift + size, 0, ROOM - shift - size);
    convert_use_vectors(true);
    return convert_floats(from, data + shift, to, fast + shift, count) == overflowed &&
           memcmp(portable, fast, ROOM) == 0;
}

START_TEST(any_length_and_alignment_will_do)
{
    const struct dtype *from = &dtypes[floats[_i]];
    for (size_t i = 0; i < COUNT_OF(floats); i++)
        for (size_t count = 0; count <= 33; count++)
            for (size_t shift = 0; shift < 32; shift++)
                if (!converts_alike(from, &dtypes[floats[i]], count, shift))
                    ck_abort_msg("%zu %s at %zu to %s", count, from->name, shift,
                                 dtypes[floats[i]].name);
}
END_TEST

START_TEST(f6_and_unknown_dtypes_stay_raw)
{
    ck_assert(convert_check_decodable(&dtypes[DTYPE_F4]));
    ck_assert(!convert_check_decodable(&dtypes[DTYPE_F6_E2M3]));
    ck_assert_int_eq(last_error()->code, ENOTSUP);
    ck_assert(!convert_check_decodable(&(struct dtype){DTYPE_UNKNOWN, KIND_OPAQUE, 0, "F3"}));
    ck_assert(starts_with(last_error()->message, "F3 "));
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, known_codes_have_known_values);
    tcase_add_test(tests, f4_starts_in_the_low_half);
    tcase_add_loop_test(tests, every_tie_goes_to_even_and_its_neighbours_do_not, 0,
                        NARROW_SIGNED_FLOATS);
    tcase_add_test(tests, values_out_of_range_are_counted);
    tcase_add_test(tests, f64_to_f32_agrees_with_the_processor);
    tcase_add_loop_test(tests, both_paths_decode_to_the_same_bits, 0, COUNT_OF(floats));
    tcase_add_loop_test(tests, both_paths_convert_to_the_same_bits, 0, COUNT_OF(floats));
    tcase_add_loop_test(tests, vectors_agree_with_single_values, 0, COUNT_OF(floats));
    tcase_add_loop_test(tests, any_length_and_alignment_will_do, 0, COUNT_OF(floats));
    tcase_add_test(tests, f6_and_unknown_dtypes_stay_raw);
}
