/* The kernels of merges give the same bits with and without vectors, and however a run is cut. */

#include <math.h>

#include "support.h"
#include "tensor/blend.h"
#include "tensor/convert.h"
#include "tensor/panel.h"
#include "tensor/peak.h"
#include "tensor/product.h"

static const enum dtype_id floats[] = {DTYPE_BF16, DTYPE_F16, DTYPE_F32, DTYPE_F64, DTYPE_F8_E4M3};
enum { ROWS = 11, COLUMNS = 557, RANK = 5, COUNT = ROWS * COLUMNS };

static void *random_elements(enum dtype_id id, size_t count)
{
    double *values = test_alloc(count * sizeof *values);
    void *data = test_alloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = random_signed();
    convert_floats(&dtypes[DTYPE_F64], values, &dtypes[id], data, count);
    return data;
}

static size_t next_piece(size_t done)
{
    return (size_t)min_u64(1 + random_bits() % 900, COUNT - done);
}

START_TEST(a_product_has_one_result)
{
    const struct dtype *dtype = &dtypes[floats[_i / GAIN_AXES]];
    struct product product = {dtype, COLUMNS, RANK, 0.3F, 0.1F, (enum gain_axis)(_i % GAIN_AXES)};
    size_t width = dtype->bits / 8;
    float *left = random_elements(DTYPE_F32, (size_t)ROWS * RANK);
    float *gains = random_elements(DTYPE_F32, COLUMNS);
    float *packed = test_alloc(product_packed_count(&product) * sizeof *packed);
    for (size_t k = 0; k < RANK; k++)
        product_pack_row(&product, k, random_elements(DTYPE_F32, COLUMNS), packed);
    char *whole = random_elements(dtype->id, COUNT), *pieces = test_alloc(COUNT * width);
    memcpy(pieces, whole, COUNT * width);

    convert_use_vectors(true);
    product_add(&product, (struct product_run){whole, 0, COUNT, left, packed, gains});
    ck_assert(memcmp(whole, pieces, COUNT * width) != 0);
    for (size_t done = 0, part; done < COUNT; done += part) {
        size_t row = done / COLUMNS;
        part = next_piece(done);
        convert_use_vectors(random_bits() % 2);
        product_add(&product, (struct product_run){
                                  pieces + done * width, done % COLUMNS, part, left + row * RANK,
                                  packed, product.axis == GAINS_BY_ROW ? gains + row : gains});
    }
    ck_assert(memcmp(whole, pieces, COUNT * width) == 0);
}
END_TEST

/* These make ties and near ties, at which a second rounding would show. */
static float short_float(void)
{
    if (random_bits() % 2)
        return ldexpf(random_bits() % 2 ? 1 + 0x1p-23F : 1 - 0x1p-23F,
                      -12 * (int)(random_bits() % 3));
    int bits = (int)(random_bits() % 24) + 1;
    return ldexpf((float)(random_bits() % (1U << bits)) + 1, (int)(random_bits() % 60) - 40) *
           (random_bits() % 2 ? 1.0F : -1.0F);
}

START_TEST(a_panel_is_a_chain_of_fused_sums)
{
    enum { DEPTH = 2 };
    float rows[PANEL_ROWS][DEPTH], panel[DEPTH * PANEL], sums[PANEL_ROWS * PANEL];
    const float *left[PANEL_ROWS] = {rows[0], rows[1], rows[2], rows[3]};
    for (unsigned round = 0; round < 2000; round++) {
        for (size_t i = 0; i < (size_t)PANEL_ROWS * DEPTH; i++)
            rows[i / DEPTH][i % DEPTH] = i ? short_float() : 1;
        for (size_t i = 0; i < COUNT_OF(panel); i++)
            panel[i] = short_float();
        panel_choose_kernel()(left, panel, DEPTH, sums, PANEL);
        size_t wrong = 0;
        for (size_t i = 0; i < COUNT_OF(sums); i++) {
            float sum = 0;
            for (size_t k = 0; k < DEPTH; k++)
                sum = fmaf(rows[i / PANEL][k], panel[k * PANEL + i % PANEL], sum);
            wrong += sum != sums[i];
        }
        ck_assert_uint_eq(wrong, 0);
    }
}
END_TEST

START_TEST(a_blend_has_one_result)
{
    enum { TERMS = 4 };
    const struct dtype *dtype = &dtypes[floats[_i / BLEND_RULES]];
    size_t width = dtype->bits / 8;
    struct blend_term terms[TERMS];
    char *data[TERMS], *piece[TERMS], *pieces = test_alloc(COUNT * width);
    for (size_t i = 0; i < TERMS; i++) {
        terms[i] =
            (struct blend_term){dtype, random_signed(), {trim_magnitude(0.5F, 0), COUNT / 2}};
        data[i] = random_elements(dtype->id, COUNT);
    }
    struct blend blend = {(enum blend_rule)(_i % BLEND_RULES), terms, TERMS};
    memcpy(pieces, data[0], COUNT * width);

    convert_use_vectors(true);
    blend_elements(&blend, data, 0, COUNT);
    ck_assert(memcmp(data[0], pieces, COUNT * width) != 0);
    for (size_t done = 0, part; done < COUNT; done += part) {
        for (size_t i = 0; i < TERMS; i++)
            piece[i] = (i ? data[i] : pieces) + done * width;
        part = next_piece(done);
        convert_use_vectors(random_bits() % 2);
        blend_elements(&blend, piece, done, part);
    }
    ck_assert(memcmp(data[0], pieces, COUNT * width) == 0);
}
END_TEST

/* Stages hold both rules, and the older one must go on giving the bits that it gave. */
START_TEST(only_a_mean_keeps_equal_values)
{
    const struct dtype *dtype = &dtypes[DTYPE_F32];
    struct blend_term terms[] = {{dtype, 0.9}, {dtype, 0.1}};
    float sums[COLUMNS], means[COLUMNS], others[COLUMNS];
    size_t drifted = 0;
    for (size_t i = 0; i < COLUMNS; i++) {
        sums[i] = means[i] = (float)i;
        others[i] = (float)(i % 3 ? i : i + 1);
    }
    convert_use_vectors(_i);
    blend_elements(&(struct blend){BLEND_SUM, terms, 2}, (char *[]){(char *)sums, (char *)others},
                   0, COLUMNS);
    blend_elements(&(struct blend){BLEND_MEAN, terms, 2}, (char *[]){(char *)means, (char *)others},
                   0, COLUMNS);
    for (size_t i = 0; i < COLUMNS; i++) {
        ck_assert(sums[i] == 0.9F * (float)i + 0.1F * others[i]);
        ck_assert(means[i] == (i % 3 ? (float)i : sums[i]));
        drifted += means[i] != sums[i];
    }
    ck_assert_uint_gt(drifted, 0);
}
END_TEST

START_TEST(the_peak_is_the_largest_magnitude)
{
    enum { MANY = 700001 };
    static const double peaks[] = {-3, 1.5, -INFINITY, NAN};
    double *values = test_alloc(MANY * sizeof *values), peak;
    for (size_t i = 0; i < COUNT_OF(peaks); i++) {
        for (size_t j = 0; j < MANY; j++)
            values[j] = random_signed();
        values[i ? random_bits() % MANY : MANY - 1] = peaks[i];
        struct tensor_reader tensor = rounded_vector(floats[_i], values, MANY);
        ck_assert(measure_peak(&tensor, &peak));
        ck_assert(peak == (isnan(peaks[i]) ? INFINITY : fabs(peaks[i])));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, a_product_has_one_result, 0, COUNT_OF(floats) * GAIN_AXES);
    tcase_add_test(tests, a_panel_is_a_chain_of_fused_sums);
    tcase_add_loop_test(tests, a_blend_has_one_result, 0, COUNT_OF(floats) * BLEND_RULES);
    tcase_add_loop_test(tests, only_a_mean_keeps_equal_values, 0, 2);
    tcase_add_loop_test(tests, the_peak_is_the_largest_magnitude, 0, 3);
}
