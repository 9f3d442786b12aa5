/* The vector path of quantised weights gives the bits of the portable one, whatever the values. */
#include <math.h>

#include "support.h"
#include "tensor/convert.h"
#include "tensor/scaled.h"

enum { COUNT = 1000 };

static const enum dtype_id code_dtypes[] = {DTYPE_U8,      DTYPE_I8, DTYPE_F8_E4M3,
                                            DTYPE_F8_E5M2, DTYPE_F4, DTYPE_UNKNOWN};
static const enum dtype_id dense_dtypes[] = {DTYPE_BF16, DTYPE_F16, DTYPE_F32, DTYPE_F64};

static float any_float(void)
{
    static const float special[] = {0.0F, -0.0F, INFINITY, -INFINITY, -NAN, 1e-40F, 3e38F, 257.0F};
    uint32_t bits = (uint32_t)random_bits();
    float value;
    memcpy(&value, &bits, sizeof value);
    switch (random_bits() % 4) {
    case 0:
        return special[random_bits() % COUNT_OF(special)];
    case 1:
        return value;
    default:
        return (float)random_signed();
    }
}

static float *any_floats(void)
{
    float *values = test_alloc(COUNT * sizeof *values);
    for (size_t i = 0; i < COUNT; i++)
        values[i] = any_float();
    return values;
}

static void assert_paths_agree(const struct scaled_run *run, const struct dtype *to)
{
    uint8_t found[2][COUNT * sizeof(double)] = {{0}};
    for (size_t path = 0; path < 2; path++) {
        convert_use_vectors(path);
        decode_scaled(run, to, found[path]);
    }
    ck_assert_msg(memcmp(found[0], found[1], sizeof *found) == 0, "the paths differ for %s",
                  to->name);
    /* One element is too few for a vector. */
    for (size_t i = 0; i < run->count; i++) {
        struct scaled_run one = *run;
        one.codes += i;
        one.count = 1;
        one.first += i;
        one.slots = run->slots ? run->slots + i : NULL;
        one.divisors = run->divisors ? run->divisors + i : NULL;
        decode_scaled(&one, to, found[1] + i * dtype_width(to));
    }
    ck_assert_msg(memcmp(found[0], found[1], sizeof *found) == 0, "single values differ for %s",
                  to->name);
}

START_TEST(both_paths_give_the_same_bits)
{
    struct codebook codebook = {0};
    uint8_t codes[COUNT];
    uint32_t slots[COUNT];
    if (code_dtypes[_i] == DTYPE_UNKNOWN)
        memcpy(codebook.values, any_floats(), 16 * sizeof(float));
    else
        codebook_of_dtype(&codebook, &dtypes[code_dtypes[_i]]);
    for (unsigned round = 0; round < 64; round++) {
        for (size_t i = 0; i < COUNT; i++) {
            codes[i] =
                (uint8_t)(random_bits() % (1U << (codebook.dtype ? codebook.dtype->bits : 4)));
            slots[i] = (uint32_t)(random_bits() % COUNT);
        }
        struct scaled_run run = {
            .codebook = &codebook,
            .codes = codes,
            .count = COUNT - random_bits() % 40,
            .zeros = round & 1 ? any_floats() : test_alloc(COUNT * sizeof(float)),
            .scales = any_floats(),
            .biases = round & 2 ? any_floats() : NULL,
            .factor = round & 4 ? 1.0F / 127 : 1,
            .slots = round & 8 ? slots : NULL,
            .first = random_bits() % 8 * 8,
            .block = 8 + random_bits() % 6 * 8,
        };
        for (size_t i = 0; i < COUNT_OF(dense_dtypes); i++)
            assert_paths_agree(&run, &dtypes[dense_dtypes[i]]);
    }
}
END_TEST

START_TEST(fields_come_out_in_order)
{
    static const uint8_t words[][4] = {[LOW_FIRST] = {0x10, 0x32, 0x54, 0xF6},
                                       [HIGH_FIRST] = {0x01, 0x23, 0x45, 0x6F},
                                       [EVENS_FIRST] = {0x20, 0x64, 0x31, 0xF5}};
    uint8_t stream[40], fields[75];
    for (size_t i = 0; i < sizeof stream; i++)
        stream[i] = words[_i / 2][i % 4];
    convert_use_vectors(_i % 2);
    unpack_fields(stream, 4, (enum field_order)(_i / 2), sizeof fields, fields);
    for (size_t i = 0; i < sizeof fields; i++)
        ck_assert_uint_eq(fields[i], i % 8 == 7 ? 15 : i % 8);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, both_paths_give_the_same_bits, 0, COUNT_OF(code_dtypes));
    tcase_add_loop_test(tests, fields_come_out_in_order, 0, 6);
}
