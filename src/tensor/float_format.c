#include "tensor/float_format.h"

#include <math.h>
#include <pthread.h>

enum { DOUBLE_MANTISSA_BITS = 52, DOUBLE_BIAS = 1023 };

const struct float_format float_formats[DTYPE_COUNT] = {
    /* mantissa_bits, bias, sign, largest, overflow, nan */
    [DTYPE_F32] = {23, 127, 0x80000000, 0x7F7FFFFF, 0x7F800000, 0x7FC00000},
    [DTYPE_BF16] = {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0},
    [DTYPE_F16] = {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00},
    [DTYPE_F8_E5M2] = {2, 15, 0x80, 0x7B, 0x7C, 0x7E},
    [DTYPE_F8_E4M3] = {3, 7, 0x80, 0x7E, 0x7F, 0x7F},
    [DTYPE_F8_E5M2FNUZ] = {2, 16, 0x80, 0x7F, 0x80, 0x80},
    [DTYPE_F8_E4M3FNUZ] = {3, 8, 0x80, 0x7F, 0x80, 0x80},
    [DTYPE_F8_E8M0] = {0, 127, 0, 0xFE, 0xFF, 0xFF},
    [DTYPE_F4] = {1, 1, 0x8, 0x7, 0x7, 0},
};

/* E8M0 holds powers of two and nothing else: no sign, no zero and no subnormals. */
static bool is_exponent_only(const struct float_format *format)
{
    return format->mantissa_bits == 0;
}

static double power_of_two(int exponent)
{
    uint64_t bits = (uint64_t)(exponent + DOUBLE_BIAS) << DOUBLE_MANTISSA_BITS;
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static double decode_magnitude(const struct float_format *format, uint32_t code)
{
    if (code > format->largest)
        return code == format->overflow && code != format->nan ? INFINITY : NAN;
    uint32_t leading_one = 1U << format->mantissa_bits;
    uint32_t significand = code & (leading_one - 1);
    int exponent = (int)(code >> format->mantissa_bits);
    if (exponent > 0 || is_exponent_only(format))
        significand |= leading_one;
    else
        exponent = 1;
    return significand * power_of_two(exponent - format->bias - (int)format->mantissa_bits);
}

double float_format_decode(const struct float_format *format, uint32_t code)
{
    bool lone_nan = lacks_negative_zero(format) && code == format->nan;
    double magnitude = lone_nan ? NAN : decode_magnitude(format, code & ~format->sign);
    return copysign(magnitude, code & format->sign ? -1.0 : 1.0);
}

static float tables[DTYPE_PLAIN_COUNT][256];

static void fill_tables(void)
{
    for (size_t id = 0; id < DTYPE_PLAIN_COUNT; id++)
        if (float_formats[id].largest && dtypes[id].bits <= 8)
            for (uint32_t code = 0; code < 1U << dtypes[id].bits; code++)
                tables[id][code] = (float)float_format_decode(&float_formats[id], code);
}

const float *float_format_table(const struct dtype *dtype)
{
    static pthread_once_t filled = PTHREAD_ONCE_INIT;
    pthread_once(&filled, fill_tables);
    return tables[dtype->id];
}

/* The nearest code if the exponent had no upper limit. Ignores the sign. */
static uint64_t round_magnitude(double value, unsigned mantissa_bits, int bias)
{
    const uint64_t leading_one = (uint64_t)1 << DOUBLE_MANTISSA_BITS;
    uint64_t bits;
    memcpy(&bits, &value, sizeof bits);
    uint64_t significand = (bits & (leading_one - 1)) | leading_one;
    int exponent = (int)(bits >> DOUBLE_MANTISSA_BITS & 0x7FF) - DOUBLE_BIAS + bias;
    unsigned dropped = DOUBLE_MANTISSA_BITS - mantissa_bits;
    if (exponent < 1) {
        dropped += (unsigned)(1 - exponent);
        exponent = 1;
    }
    if (dropped > DOUBLE_MANTISSA_BITS + 1)
        return 0;
    uint64_t half = (uint64_t)1 << (dropped - 1), odd = significand >> dropped & 1;
    /* The leading one, and any carry out of the mantissa, add to the exponent. */
    return ((uint64_t)(exponent - 1) << mantissa_bits) +
           ((significand + half - 1 + odd) >> dropped);
}

static uint32_t encode_exponent(const struct float_format *format, double value,
                                uint64_t *overflowed)
{
    if (value > 0) {
        /* Shifted up by one, as code 0 is an ordinary power of two here. */
        uint64_t code = max_u64(round_magnitude(value, 0, format->bias + 1), 1) - 1;
        if (code <= format->largest)
            return (uint32_t)code;
    }
    *overflowed += isfinite(value) != 0;
    return format->nan;
}

uint32_t float_format_encode(const struct float_format *format, double value, uint64_t *overflowed)
{
    if (is_exponent_only(format))
        return encode_exponent(format, value, overflowed);
    uint32_t sign = (signbit(value) != 0) * format->sign;
    /* F4 has no NaN; ml_dtypes gives the zero of the other sign. */
    if (isnan(value))
        return format->nan ? format->nan | sign : format->sign ^ sign;
    uint64_t code = round_magnitude(value, format->mantissa_bits, format->bias);
    if (code > format->largest) {
        *overflowed += isfinite(value) != 0;
        return format->overflow | sign;
    }
    return lacks_negative_zero(format) && code == 0 ? 0 : (uint32_t)code | sign;
}
