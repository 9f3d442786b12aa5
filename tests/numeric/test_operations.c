/* The arithmetic of formulas: close to libm's, and the same on every processor. */
#include <float.h>
#include <math.h>

#include "base/hash.h"
#include "support.h"
#include "tensor/convert.h"
#include "tensor/operation.h"
#include "tensor/ruin.h"

enum { COUNT = 20003 };
#define F32 (&dtypes[DTYPE_F32])
#define F64 (&dtypes[DTYPE_F64])

static const double edges[] = {0,          -0.0,     1,         -1,     2,       -2,      3,
                               -3,         0.5,      -0.5,      10,     2.5,     709.7,   710,
                               -745,       -746,     1e300,     -1e300, DBL_MAX, DBL_MIN, 5e-324,
                               0x1p52 + 1, INFINITY, -INFINITY, NAN};

/* Every pair of edges, and then numbers of many sizes. None comes from libm. */
static double *make_operands(size_t which)
{
    double *values = test_alloc(COUNT * sizeof *values);
    size_t kinds = COUNT_OF(edges);
    for (size_t i = 0; i < COUNT; i++) {
        uint64_t bits = hash_bytes(&(uint64_t){i}, sizeof(uint64_t), which);
        values[i] = ldexp((double)(bits >> 11) * 0x1p-52 - 0.75, (int)(bits % 12) - 6);
        if (i < kinds * kinds)
            values[i] = edges[which ? i / kinds : i % kinds];
    }
    return values;
}

static void *compute(enum operation operation, const struct dtype *working)
{
    void *operands[OPERANDS_MAX];
    for (size_t i = 0; i < OPERANDS_MAX; i++) {
        operands[i] = test_alloc(COUNT * sizeof(double));
        operands_load(F64, make_operands(i), working, operands[i], COUNT);
    }
    struct op_input given[] = {{operands[0]}, {operands[1]}, {operands[2]}};
    operate(operation, working, operands[0], given, COUNT);
    operate(OP_SETTLE, working, operands[0], given, COUNT);
    return operands[0];
}

START_TEST(exp_log_and_pow_are_within_a_step_of_libm)
{
    static const enum operation tried[] = {OP_EXP, OP_LOG, OP_POWER, OP_ROUND};
    const double *a = make_operands(0), *b = make_operands(1), *got = compute(tried[_i], F64);
    for (size_t i = 0; i < COUNT; i++) {
        double expected[] = {exp(a[i]), log(a[i]), pow(a[i], b[i]), rint(a[i])};
        bool is_right = isnan(expected[_i]) ? isnan(got[i])
                                            : signbit(got[i]) == signbit(expected[_i]) &&
                                                  nextafter(got[i], expected[_i]) == expected[_i];
        /* A power that a double can hold is exact. */
        if (tried[_i] == OP_POWER && a[i] == 10 && b[i] > 0 && b[i] == rint(b[i]))
            is_right = got[i] == expected[_i];
        if (!is_right)
            ck_abort_msg("%a and %a give %a, not %a", a[i], b[i], got[i], expected[_i]);
    }
}
END_TEST

/* A stage is computed again after a resume, perhaps by another release on another machine. */
START_TEST(the_bits_never_change)
{
    uint64_t digest = 0;
    convert_use_vectors(_i);
    for (const struct dtype *working = F64; working; working = working == F64 ? F32 : NULL) {
        void *noise = test_alloc(COUNT * sizeof(double));
        operands_draw(working, 7, 1000, noise, COUNT);
        digest = hash_bytes(noise, dtype_size(working, COUNT), digest);
        for (enum operation operation = 0; operation < OPERATIONS; operation++)
            digest = hash_bytes(compute(operation, working), dtype_size(working, COUNT), digest);
    }
    ck_assert_uint_eq(digest, 16888245821666876430u);
}
END_TEST

START_TEST(inf_and_nan_are_found_in_any_place)
{
    enum { LENGTH = 21 };
    const struct dtype *dtype = &dtypes[_i];
    for (size_t place = 0; convert_is_castable(dtype) && place <= LENGTH; place++) {
        double values[LENGTH + 1], data[LENGTH];
        for (size_t i = 0; i < LENGTH; i++)
            values[i] = floats_largest(dtype);
        values[place] = place % 2 ? NAN : -INFINITY;
        convert_floats(F64, values, dtype, data, LENGTH);
        ck_assert(floats_are_finite(dtype, data, LENGTH) == (place == LENGTH));
    }
}
END_TEST

void add_tests(TCase *tests)
{
    tcase_add_loop_test(tests, exp_log_and_pow_are_within_a_step_of_libm, 0, 4);
    tcase_add_loop_test(tests, the_bits_never_change, 0, 2);
    tcase_add_loop_test(tests, inf_and_nan_are_found_in_any_place, 0, DTYPE_PLAIN_COUNT);
}
