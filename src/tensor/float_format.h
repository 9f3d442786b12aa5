/* The bit layouts of the floating-point dtypes of at most 32 bits. Private to this layer. */
#pragma once

#include "tensor/dtype.h"

/* A code is an element's bits. The codes here leave the sign out, unless it is what marks NaN. */
struct float_format {
    unsigned mantissa_bits;
    int bias;
    uint32_t sign;     /* the sign bit; 0 if there is none */
    uint32_t largest;  /* the largest finite value */
    uint32_t overflow; /* what Inf, and all above the largest value, become */
    uint32_t nan;      /* what NaN becomes */
};

extern const struct float_format float_formats[DTYPE_COUNT];

/* The FNUZ types spend the code of -0 on their only NaN. */
static inline bool lacks_negative_zero(const struct float_format *format)
{
    return format->nan == format->sign;
}

double float_format_decode(const struct float_format *format, uint32_t code);
/* The value of each code, for a dtype of at most 8 bits. */
const float *float_format_table(const struct dtype *dtype);
/* Rounds to nearest even, and counts a finite value that is out of range in `overflowed`. */
uint32_t float_format_encode(const struct float_format *format, double value, uint64_t *overflowed);
