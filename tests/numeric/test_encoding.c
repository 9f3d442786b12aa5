/* Quantising gives the same bits on either path, for values of any size. */
#include <math.h>

#include "support.h"
#include "tensor/convert.h"
#include "tensor/scaled_encode.h"

enum { COUNT = 5 * LARGEST_GROUP, ROUNDS = 6 };

static const struct encoding encodings[] = {
    {NULL, CODES_FP8_ROWS, 8},      {NULL, CODES_FP8_BLOCKS, 8, 128}, {NULL, CODES_INTEGERS, 4, 16},
    {NULL, CODES_INTEGERS, 8, 512}, {NULL, CODES_NVFP4, 4, 16},       {NULL, CODES_MXFP4, 4, 32},
    {NULL, CODES_NF4, 4, 64},       {NULL, CODES_AFFINE, 4, 64},      {NULL, CODES_AFFINE, 8, 32},
    {NULL, CODES_COMFY_FP8, 8},     {NULL, CODES_COMFY_NVFP4, 4, 16},
};

struct results {
    uint8_t codes[COUNT];
    float scales[COUNT / SMALLEST_GROUP], rounded[COUNT];
    struct rounding_error error;
};

static struct results *encode(const struct encoding *encoding, const void *data, bool is_wide)
{
    struct results *results = test_alloc(sizeof *results);
    float peaks[COUNT / SMALLEST_GROUP] = {0};
    bool needs_peaks = !encoding->group || encoding->rule == CODES_FP8_BLOCKS;
    convert_use_vectors(is_wide);
    encode_raise_peaks(encoding, data, COUNT, peaks);
    encode_scaled(encoding,
                  (struct dense_run){data, COUNT, needs_peaks ? peaks : NULL, results->codes,
                                     results->scales, NULL, results->rounded, &results->error});
    return results;
}

START_TEST(both_paths_agree_and_round_to_a_near_code)
{
    static const enum dtype_id ids[] = {DTYPE_BF16, DTYPE_F16, DTYPE_F32};
    for (size_t round = 0; round < ROUNDS; round++) {
        struct encoding encoding = encodings[_i];
        float values[COUNT], data[COUNT];
        bool is_wild = round >= COUNT_OF(ids);
        encoding.dtype = &dtypes[ids[round % COUNT_OF(ids)]];
        for (size_t i = 0; i < COUNT; i++)
            values[i] = ldexpf((float)random_signed(), is_wild ? 10 - (int)(i / 32) : 0);
        encoding.peak = is_wild ? 1024 : 1;
        convert_floats(&dtypes[DTYPE_F32], values, encoding.dtype, data, COUNT);
        const struct results *plain = encode(&encoding, data, false);
        const struct results *wide = encode(&encoding, data, true);
        ck_assert_mem_eq(plain, wide, sizeof *plain);
        ck_assert_double_lt(sqrt(wide->error.errors / wide->error.values),
                            encoding.bits == 8 ? 0.04 : 0.15);
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, both_paths_agree_and_round_to_a_near_code, 0, COUNT_OF(encodings));
}
