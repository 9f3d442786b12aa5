/* Floats to the codes of a narrower format, as float_format_encode() gives them. */
#pragma once

#include "tensor/loops/types.h"

/* The nearest codes if the exponent had no upper limit, for the bits of floats without a sign. */
INLINE ints round_magnitudes(struct float_format format, ints magnitude)
{
    uint32_t dropped = FLOAT_MANTISSA_BITS - format.mantissa_bits;
    uint32_t rebias = (uint32_t)(FLOAT_BIAS - format.bias) << FLOAT_MANTISSA_BITS;
    words odd = (words)magnitude >> dropped & 1;
    ints normal =
        (ints)(((words)magnitude + odd + ((1U << (dropped - 1)) - 1 - rebias)) >> dropped);
    if (rebias == 0)
        return normal;

    /* Adding a float whose last place is the format's smallest step rounds to such steps. */
    uint32_t smallest_normal = rebias + (1U << FLOAT_MANTISSA_BITS);
    ints anchor = splat(smallest_normal + (dropped << FLOAT_MANTISSA_BITS));
    ints subnormal = (ints)((words)((floats)magnitude + (floats)anchor) - (words)anchor);
    return choose(magnitude < splat(smallest_normal), subnormal, normal);
}

/* Counts the finite values that are out of range in the lanes of `overflowed`. */
INLINE ints encode_floats(struct float_format format, floats values, ints *overflowed)
{
    ints magnitude = magnitudes(values), sign = (ints)values >> 31 & splat(format.sign);
    bool is_float = format.mantissa_bits == FLOAT_MANTISSA_BITS;
    ints codes = is_float ? magnitude : round_magnitudes(format, magnitude);
    ints above = codes > splat(format.largest);
    if (any(above)) {
        *overflowed -= above & (magnitude < FLOAT_INF);
        codes = choose(above, splat(format.overflow), codes);
        codes = choose(magnitude > FLOAT_INF, splat(format.nan), codes);
    }
    if (lacks_negative_zero(&format))
        sign &= codes != 0;
    return codes | sign;
}

/* BF16 is a float's upper half. FLOAT_NAN survives this, but not every NaN does. */
INLINE ints round_to_bf16(floats values)
{
    words bits = (words)values;
    return (ints)((bits + (bits >> 16 & 1) + 0x7FFF) >> 16);
}
