/* Staged formulas are computed again after a resume, so no constant or step here may ever change.
 */
#include "tensor/elementary.h"

#include <float.h>
#include <math.h>

enum { WIDTH = sizeof(doubles) / sizeof(double), MANTISSA_BITS = 52, BIAS = 1023 };

typedef uint64_t words __attribute__((vector_size(sizeof(doubles))));

#define ALL(value) ((doubles){0} + (value))
#define PICK(mask, yes, no) \
    ((doubles)(((words)(mask) & (words)(yes)) | (~(words)(mask) & (words)(no))))
#define SIGN_BIT ((uint64_t)1 << 63)
#define MAGNITUDE(value) ((doubles)((words)(value) & ~SIGN_BIT))
/* Adding it rounds to a whole number, which then lies in the lowest bits. */
#define ROUNDER 0x1.8p52
#define POWER_OF_TWO(rounded) ((doubles)(((words)(rounded) + BIAS) << MANTISSA_BITS))
/* For integers below 2^52. */
#define AS_DOUBLES(integers) ((doubles)((integers) | (words)ALL(0x1p52)) - 0x1p52)
#define IS_WHOLE(magnitude) \
    (((magnitude) >= 0x1p52) | ((magnitude) + 0x1p52 - 0x1p52 == (magnitude)))

/* The first has so few bits that its product with any exponent is exact. */
#define LN2_HIGH 0x1.62e42feep-1
#define LN2_LOW 0x1.a39ef35793c76p-33

/* A number with twice the precision, as a sum. */
struct pair_of_doubles {
    doubles high, low;
};

LANES_LOOP void multiply_exactly(const doubles *a, const doubles *b,
                                 struct pair_of_doubles *product)
{
    const uint64_t upper_half = UINT64_MAX << 27;
    doubles a1 = (doubles)((words)*a & upper_half), a2 = *a - a1;
    doubles b1 = (doubles)((words)*b & upper_half), b2 = *b - b1;
    product->high = *a * *b;
    product->low = a1 * b1 - product->high + a1 * b2 + a2 * b1 + a2 * b2;
}

/* The terms start with the highest power, and are even in number. Two chains hide the latency. */
LANES_LOOP void sum_series(const double *terms, size_t count, const doubles *x, doubles *sum)
{
    doubles square = *x * *x, odd = ALL(terms[0]), even = ALL(terms[1]);
#pragma GCC unroll 8
    for (size_t i = 2; i < count; i += 2) {
        odd = odd * square + terms[i];
        even = even * square + terms[i + 1];
    }
    *sum = odd * *x + even;
}

/* exp(x) = 2^k exp(r), with r so small that its Taylor series ends early. */
LANES_LOOP void take_exp(const struct pair_of_doubles *of, doubles *result)
{
    static const double terms[] = {1. / 6227020800, 1. / 479001600, 1. / 39916800, 1. / 3628800,
                                   1. / 362880,     1. / 40320,     1. / 5040,     1. / 720,
                                   1. / 120,        1. / 24,        1. / 6,        1. / 2};
    const double beyond = 750;
    doubles x =
        PICK(of->high > beyond, ALL(beyond), PICK(of->high < -beyond, ALL(-beyond), of->high));
    doubles k = x * M_LOG2E + ROUNDER - ROUNDER;
    doubles high = x - k * LN2_HIGH;
    doubles low = PICK(MAGNITUDE(x) < beyond, of->low, ALL(0)) - k * LN2_LOW;
    doubles r = high + low, first = 1 + high, series;
    sum_series(terms, COUNT_OF(terms), &r, &series);
    doubles value = first + (1 - first + high + low + r * r * series);
    /* Two factors reach the subnormal numbers, and Inf. */
    doubles half = k * 0.5 + ROUNDER;
    *result = value * POWER_OF_TWO(half) * POWER_OF_TWO(k - (half - ROUNDER) + ROUNDER);
}

/* log(x) = k log(2) + 2 atanh(s), where x = 2^k m, m is near 1, and s = (m - 1) / (m + 1). */
LANES_LOOP void take_log(const doubles *of, struct pair_of_doubles *result)
{
    static const double terms[] = {2. / 25, 2. / 23, 2. / 21, 2. / 19, 2. / 17, 2. / 15,
                                   2. / 13, 2. / 11, 2. / 9,  2. / 7,  2. / 5,  2. / 3};
    const words least = (words)ALL(M_SQRT1_2);
    doubles x = *of;
    double_masks is_subnormal = x < DBL_MIN;
    words bits = (words)PICK(is_subnormal, x * 0x1p54, x) + ((words)ALL(1) - least);
    doubles k = AS_DOUBLES(bits >> MANTISSA_BITS) - PICK(is_subnormal, ALL(BIAS + 54), ALL(BIAS));
    doubles m = (doubles)((bits & (UINT64_MAX >> (64 - MANTISSA_BITS))) + least);

    doubles sum = m + 1, inverse = 1 / sum, s = (m - 1) * inverse, square = s * s, series;
    struct pair_of_doubles back;
    multiply_exactly(&s, &sum, &back);
    doubles s_low = (m - 1 - back.high - back.low - s * (m - (sum - 1))) * inverse;
    sum_series(terms, COUNT_OF(terms), &square, &series);
    doubles high = k * LN2_HIGH + 2 * s;
    doubles low =
        k * LN2_HIGH - high + 2 * s + k * LN2_LOW + 2 * s_low * (1 + square) + s * square * series;
    doubles total = high + low;
    result->low = high - total + low;
    doubles at_edge = PICK(x == 0, ALL(-INFINITY), PICK(x > 0, x, ALL(NAN)));
    result->high = PICK((x > 0) & (x <= DBL_MAX), total, at_edge);
}

LANES_LOOP void take_power(doubles *base, const doubles *exponent)
{
    doubles x = *base, y = *exponent, magnitude = MAGNITUDE(x), power;
    struct pair_of_doubles logarithm, product;
    take_log(&magnitude, &logarithm);
    multiply_exactly(&logarithm.high, &y, &product);
    product.low += logarithm.low * y;
    take_exp(&product, &power);

    doubles size = MAGNITUDE(y), half = size * 0.5;
    double_masks is_whole = IS_WHOLE(size), is_odd = is_whole & ~IS_WHOLE(half);
    power = PICK((y == 0) | (x == 1) | ((x == -1) & is_whole), ALL(1), power);
    power = (doubles)((words)power | ((words)x & (words)is_odd & SIGN_BIT));
    *base = PICK((x < 0) & (x >= -DBL_MAX) & ~is_whole, ALL(NAN), power);
}

LANES_LOOP void apply(enum operation operation, doubles *values, const doubles *exponents,
                      size_t count)
{
    for (size_t i = 0; i * WIDTH < count; i++) {
        struct pair_of_doubles pair = {values[i]};
        if (operation == OP_EXP) {
            take_exp(&pair, &values[i]);
        } else if (operation == OP_LOG) {
            take_log(&values[i], &pair);
            values[i] = pair.high;
        } else {
            take_power(&values[i], &exponents[i]);
        }
    }
}

LANES_WIDE void apply_wide(enum operation operation, doubles *values, const doubles *exponents,
                           size_t count)
{
    apply(operation, values, exponents, count);
}

void doubles_apply(enum operation operation, double *values, const double *exponents, size_t count)
{
    if (vectors_are_wide())
        apply_wide(operation, (doubles *)values, (const doubles *)exponents, count);
    else
        apply(operation, (doubles *)values, (const doubles *)exponents, count);
}
