/* ggml's block types. tests/llama/test_blocks.py holds their bytes against libggml's. */
#include <math.h>

#include "support.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"

enum { COUNT = 61 * LARGEST_BLOCK };

static const struct {
    enum dtype_id id;
    int bits;
} types[] = {{DTYPE_Q4_0, 4}, {DTYPE_Q4_1, 4}, {DTYPE_Q5_0, 5}, {DTYPE_Q5_1, 5},
             {DTYPE_Q8_0, 8}, {DTYPE_Q4_K, 4}, {DTYPE_Q5_K, 5}, {DTYPE_Q6_K, 6}};

/* Each large block has its own size, down to 2^`least`. Some groups are flat, and some are empty.
 */
static float *make_values(int least)
{
    float *values = test_alloc(COUNT * sizeof *values);
    for (size_t i = 0; i < COUNT; i++) {
        int exponent = 8 + (least - 8) * (int)(i / LARGEST_BLOCK) / (COUNT / LARGEST_BLOCK - 1);
        size_t group = i / 32 % 11;
        values[i] = ldexpf(group == 3 ? 0 : group == 7 ? -0.5F : (float)random_signed(), exponent);
    }
    return values;
}

static uint8_t *encode(const struct dtype *dtype, const float *values, size_t count)
{
    uint8_t *bytes = test_alloc(dtype_size(dtype, count));
    ck_assert_msg(blocks_encode(dtype, values, count, bytes), "%s", last_error()->message);
    return bytes;
}

START_TEST(values_come_back_within_the_steps_of_their_codes)
{
    const struct dtype *dtype = &dtypes[types[_i].id];
    float *values = make_values(-6), *decoded = test_alloc(COUNT * sizeof *decoded);
    blocks_decode(dtype, encode(dtype, values, COUNT), COUNT, decoded);
    for (size_t first = 0; first < COUNT; first += LARGEST_BLOCK) {
        double squares = 0, errors = 0;
        for (size_t i = first; i < first + LARGEST_BLOCK; i++) {
            squares += values[i] * values[i];
            errors += (decoded[i] - values[i]) * (decoded[i] - values[i]);
        }
        ck_assert_double_lt(sqrt(errors / squares), ldexp(1.4, -types[_i].bits));
    }
}
END_TEST

START_TEST(the_bytes_depend_on_neither_the_processor_nor_the_neighbours)
{
    const struct dtype *dtype = &dtypes[types[_i].id];
    float *values = make_values(-149);
    uint8_t *bytes = encode(dtype, values, COUNT);
    convert_use_vectors(false);
    ck_assert_mem_eq(encode(dtype, values + dtype->block, COUNT - dtype->block),
                     bytes + dtype->block_size, dtype_size(dtype, COUNT - dtype->block));
}
END_TEST

START_TEST(tiny_values_stay_tiny)
{
    const struct dtype *dtype = &dtypes[types[_i].id];
    float *values = make_values(-149), *decoded = test_alloc(COUNT * sizeof *decoded);
    blocks_decode(dtype, encode(dtype, values, COUNT), COUNT, decoded);
    for (size_t i = COUNT / 4; i < COUNT; i++)
        ck_assert(fabsf(decoded[i]) < blocks_least_peak(dtype));
}
END_TEST

START_TEST(what_no_block_holds_is_refused)
{
    static const struct {
        float value;
        const char *words;
    } cases[] = {{NAN, "NaN"}, {-INFINITY, "Inf"}, {3e8F, "3e+08"}, {-1e30F, "-1e+30"}};
    const struct dtype *dtype = &dtypes[types[_i].id];
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        float *values = make_values(0);
        values[COUNT - 1 - random_bits() % 1000] = cases[i].value;
        ck_assert(!blocks_encode(dtype, values, COUNT, test_alloc(dtype_size(dtype, COUNT))));
        ck_assert_int_eq(last_error()->code, EDOM);
        ck_assert_ptr_nonnull(strstr(last_error()->message, cases[i].words));
    }
}
END_TEST

START_TEST(any_bytes_decode_alike_on_any_processor)
{
    for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++) {
        if (!blocks_can_decode(dtype))
            continue;
        uint8_t *bytes = test_alloc(dtype_size(dtype, COUNT));
        for (size_t i = 0; i < dtype_size(dtype, COUNT); i++)
            bytes[i] = (uint8_t)random_bits();
        float *values[2];
        for (size_t wide = 0; wide < 2; wide++) {
            convert_use_vectors(wide);
            values[wide] = test_alloc(COUNT * sizeof(float));
            blocks_decode(dtype, bytes, COUNT, values[wide]);
        }
        ck_assert_mem_eq(values[0], values[1], COUNT * sizeof(float));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, values_come_back_within_the_steps_of_their_codes, 0,
                        COUNT_OF(types));
    tcase_add_loop_test(tests, the_bytes_depend_on_neither_the_processor_nor_the_neighbours, 0,
                        COUNT_OF(types));
    tcase_add_loop_test(tests, tiny_values_stay_tiny, 0, COUNT_OF(types));
    tcase_add_loop_test(tests, what_no_block_holds_is_refused, 0, COUNT_OF(types));
    tcase_add_test(tests, any_bytes_decode_alike_on_any_processor);
}
