/* The stats, png and hist views. */
#include "support.h"

#include <float.h>
#include <math.h>
#include <png.h>

#include "view/heat_map.h"
#include "view/view.h"

enum {
    WHITE = 0xFFFFFF,
    RED = 0xB81020,
    BLUE = 0x1048A8,
    GREEN = 0x00FF00,
    GREY = 0x808080,
    BLACK = 0
};

struct picture {
    uint32_t width, height; /* without the legend */
    const uint8_t *rgb;
    size_t stride;
};

/* Also checks the announced size. */
static char *render(const struct view_format *view, struct tensor_reader tensor, uint64_t *size)
{
    AUTO_BUF struct buf out = {0};
    ck_assert(view->size(tensor.spec, size));
    ck_assert_msg(view->render(&tensor, &out), "%s", last_error()->message);
    ck_assert_uint_eq(out.length, *size);
    return memcpy(test_alloc(out.length + 1), out.data, out.length);
}

static const char *stats_up_to_percentiles(struct tensor_reader tensor)
{
    uint64_t size;
    char *text = render(&stats_view, tensor, &size), *padding = strrchr(text, '}') + 1;
    ck_assert_str_eq(padding + strspn(padding, " "), "\n");
    *padding = '\0';
    *strstr(text, ", \"percentiles\"") = '\0';
    return text;
}

static struct picture picture_of(struct tensor_reader tensor)
{
    uint64_t size;
    const char *file = render(&png_view, tensor, &size);
    png_image image = {.version = PNG_IMAGE_VERSION};
    ck_assert(png_image_begin_read_from_memory(&image, file, size));
    image.format = PNG_FORMAT_RGB;
    uint8_t *rgb = test_alloc((size_t)3 * image.width * image.height);
    ck_assert(png_image_finish_read(&image, NULL, rgb, 0, NULL) && !image.warning_or_error);
    struct heat_map map = heat_map_for(tensor.spec);
    ck_assert(image.width >= pixels(&map.x) && image.height > pixels(&map.y));
    return (struct picture){pixels(&map.x), pixels(&map.y), rgb, image.width};
}

static int colour_at(struct picture picture, size_t x, size_t y)
{
    const uint8_t *pixel = picture.rgb + 3 * (y * picture.stride + x);
    return pixel[0] << 16 | pixel[1] << 8 | pixel[2];
}

static size_t count_colour(struct picture picture, int colour)
{
    size_t count = 0;
    for (size_t y = 0; y < picture.height; y++)
        for (size_t x = 0; x < picture.width; x++)
            count += colour_at(picture, x, y) == colour;
    return count;
}

START_TEST(stats_are_json_with_null_for_the_undefined)
{
    ck_assert_str_eq(stats_up_to_percentiles(VECTOR(DTYPE_F32, float, 0, -3, NAN)),
                     "{\"count\": 3, \"min\": -3.0, \"max\": 0.0, \"mean\": -1.5, \"std\": 1.5, "
                     "\"l2\": 3.0, \"zeros\": 1, \"nan\": 1, \"inf\": 0, \"kurtosis\": -2.0");
    ck_assert_str_eq(stats_up_to_percentiles(vector_of(DTYPE_F32, NULL, 0)),
                     "{\"count\": 0, \"min\": null, \"max\": null, \"mean\": null, \"std\": null, "
                     "\"l2\": null, \"zeros\": 0, \"nan\": 0, \"inf\": 0, \"kurtosis\": null");
}
END_TEST

START_TEST(stats_read_back_exactly)
{
    for (int i = 0; i < 500; i++) {
        double value = ldexp(random_signed(), (int)(random_bits() % 2090) - 1066);
        const char *text = stats_up_to_percentiles(vector_of(DTYPE_F64, &value, 1));
        ck_assert(strtod(strstr(text, "\"mean\":") + strlen("\"mean\":"), NULL) == value);
    }
}
END_TEST

static const struct {
    size_t rank;
    uint64_t shape[4];
    uint32_t width, height;
} layouts[] = {
    {0, {0}, 64, 64},
    {2, {0, 5}, 64, 64},
    {3, {1ULL << 40, 0, 1ULL << 40}, 64, 64},
    {1, {768}, 768, 32},
    {1, {100003}, 1024, 32},
    {2, {100003, 1}, 32, 1024},
    {2, {3, 4}, 256, 192},
    {2, {31, 1023}, 1023, 62},
    {2, {1025, 1500}, 1024, 1024},
    {4, {64, 3, 1, 1}, 33, 512},
    {4, {1, 1, 600, 600}, 600, 600},
};

START_TEST(a_picture_follows_the_shape)
{
    struct spec spec = {&dtypes[DTYPE_U8], layouts[_i].shape, layouts[_i].rank};
    struct picture picture =
        picture_of(tensor_of(DTYPE_U8, test_alloc(spec_count(&spec)), spec.shape, spec.rank));
    ck_assert_uint_eq(picture.width, layouts[_i].width);
    ck_assert_uint_eq(picture.height, layouts[_i].height);
    ck_assert_uint_eq(count_colour(picture, WHITE),
                      spec_count(&spec) ? (size_t)picture.width * picture.height : 0);
}
END_TEST

START_TEST(one_nan_survives_and_one_outlier_does_not_set_the_scale)
{
    const size_t rows = 2048, columns = 1100, count = rows * columns;
    float *values = test_alloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = i < count / 2 ? 1 : -1;
    values[0] = 1e30F;
    values[2 * columns] = -INFINITY;
    values[count - 1] = NAN;
    struct picture picture =
        picture_of(tensor_of(DTYPE_F32, values, (uint64_t[]){rows, columns}, 2));
    ck_assert_int_eq(colour_at(picture, 0, 1), GREEN);
    ck_assert_int_eq(colour_at(picture, 1023, 1023), GREEN);
    ck_assert_int_eq(colour_at(picture, 500, 511), RED);
    ck_assert_int_eq(colour_at(picture, 12, 12), BLACK);
    ck_assert_uint_eq(count_colour(picture, GREEN), (size_t)2 * 7 * 7);
    ck_assert_uint_gt(count_colour(picture, RED), 512 * 1024 - 13 * 13);
    ck_assert_uint_eq(count_colour(picture, BLUE), 512 * 1024 - 7 * 7);
}
END_TEST

/* Five outputs of one input make rows of two filters, and the last place stays empty. */
START_TEST(a_convolution_is_a_grid_of_filters)
{
    const size_t cell = 64;
    float values[5][2][3] = {[1][0][2] = 1, [4][1][0] = -1};
    struct picture picture = picture_of(tensor_of(DTYPE_F32, values, (uint64_t[]){5, 1, 2, 3}, 4));
    ck_assert_uint_eq(picture.width, 2 * 3 * 64 + 1);
    ck_assert_uint_eq(picture.height, 3 * 2 * 64 + 2);
    ck_assert_int_eq(colour_at(picture, 3 * cell, 0), GREY);
    ck_assert_int_eq(colour_at(picture, 5 * cell + 1, 0), RED);
    ck_assert_int_eq(colour_at(picture, 0, 5 * cell + 2), BLUE);
    ck_assert_int_eq(colour_at(picture, 4 * cell, 5 * cell), GREY);
}
END_TEST

START_TEST(the_strongest_filter_stands_for_its_neighbours)
{
    const size_t inputs = 1000, count = inputs * 9;
    float *values = test_alloc(count * sizeof *values);
    for (size_t i = 0; i < count; i++)
        values[i] = i / 9 == 505 ? -2 : 1;
    values[27] = NAN;
    struct picture picture =
        picture_of(tensor_of(DTYPE_F32, values, (uint64_t[]){1, inputs, 3, 3}, 4));
    ck_assert_uint_eq(picture.width, 102 * 10 - 1);
    ck_assert_int_eq(colour_at(picture, 1, 1), GREEN);
    ck_assert_int_gt(colour_at(picture, 514, 4) & 0xFF, colour_at(picture, 514, 4) >> 16);
}
END_TEST

START_TEST(huge_values_do_not_pass_for_inf)
{
    double values[4096];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        values[i] = DBL_MAX;
    struct picture picture = picture_of(vector_of(DTYPE_F64, values, COUNT_OF(values)));
    ck_assert_uint_eq(count_colour(picture, RED), (size_t)picture.width * picture.height);
}
END_TEST

START_TEST(values_of_one_sign_spread_over_the_scale)
{
    struct picture picture = picture_of(VECTOR(DTYPE_F32, float, 0, 1000, 1001));
    ck_assert_int_eq(colour_at(picture, 0, 0), WHITE);
    ck_assert_int_gt(colour_at(picture, 64, 0), 0xF00000);
    ck_assert_int_ne(colour_at(picture, 64, 0), WHITE);
    ck_assert_int_eq(colour_at(picture, 128, 0), RED);
}
END_TEST

START_TEST(a_view_fails_on_f6_and_on_a_failed_read)
{
    const struct view_format *view =
        (const struct view_format *[]){&stats_view, &png_view, &hist_view}[_i];
    AUTO_BUF struct buf out = {0};
    ck_assert(!view->size(&(struct spec){&dtypes[DTYPE_F6_E2M3]}, &(uint64_t){0}));
    ck_assert_int_eq(last_error()->code, ENOTSUP);
    struct tensor_reader tensor = VECTOR(DTYPE_F32, float, 1, 2);
    break_byte(&tensor, 7);
    ck_assert(!view->render(&tensor, &out));
    ck_assert_int_eq(last_error()->code, EIO);
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_test(tests, stats_are_json_with_null_for_the_undefined);
    tcase_add_test(tests, stats_read_back_exactly);
    tcase_add_loop_test(tests, a_picture_follows_the_shape, 0, COUNT_OF(layouts));
    tcase_add_test(tests, one_nan_survives_and_one_outlier_does_not_set_the_scale);
    tcase_add_test(tests, a_convolution_is_a_grid_of_filters);
    tcase_add_test(tests, the_strongest_filter_stands_for_its_neighbours);
    tcase_add_test(tests, huge_values_do_not_pass_for_inf);
    tcase_add_test(tests, values_of_one_sign_spread_over_the_scale);
    tcase_add_loop_test(tests, a_view_fails_on_f6_and_on_a_failed_read, 0, 3);
}
