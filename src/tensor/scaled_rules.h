/*
 * How each maker finds a group's scale and a value's code. Floats are compared and chosen by their
 * bits, so that the loops of scaled_encode.c have no branch. Private to this layer.
 */
#pragma once

#include <math.h>

#include "tensor/lanes.h"
#include "tensor/scaled_encode.h"

enum { MANTISSA_BITS = 23, BIAS = 127, EXPONENT = 0x7F800000 };
#define E4M3_LARGEST 448.0F
#define E2M1_LARGEST 6.0F

LANES_LOOP int32_t bits_of(float value)
{
    int32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

LANES_LOOP float float_of(int32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

LANES_LOOP int32_t lower(int32_t a, int32_t b)
{
    return a < b ? a : b;
}

LANES_LOOP int32_t higher(int32_t a, int32_t b)
{
    return a > b ? a : b;
}

LANES_LOOP float pick(int32_t condition, float yes, float no)
{
    return float_of((-condition & bits_of(yes)) | (~-condition & bits_of(no)));
}

LANES_LOOP float at_least(float size, float least)
{
    return float_of(higher(bits_of(size), bits_of(least)));
}

/* The magnitude, but at most that. */
LANES_LOOP float size_within(float value, float most)
{
    return float_of(lower(bits_of(value) & INT32_MAX, bits_of(most)));
}

/* Bits that are ordered as the floats are. Applied twice, it gives the floats' bits again. */
LANES_LOOP int32_t ordered(int32_t bits)
{
    return bits ^ (-(bits < 0) & INT32_MAX);
}

/* A narrow float. Adding a power of two whose last bit is its step rounds to it, to even. */
struct grid {
    int32_t least_exponent, to_step; /* as bits */
    int32_t mask;                    /* 0 for F32, which needs no rounding */
    float largest;
};

#define GRID(least, mantissa, largest)                \
    ((struct grid){((least) + BIAS) << MANTISSA_BITS, \
                   (MANTISSA_BITS - (mantissa)) << MANTISSA_BITS, -1, largest})
#define E4M3 GRID(-6, 3, E4M3_LARGEST)
#define E2M1 GRID(0, 1, E2M1_LARGEST)

LANES_LOOP int32_t exponent_on(struct grid grid, float size)
{
    return higher(bits_of(size) & EXPONENT, grid.least_exponent);
}

/* For a magnitude below 2^100. */
LANES_LOOP float snap(struct grid grid, float size)
{
    float shift = float_of((exponent_on(grid, size) + grid.to_step) & grid.mask);
    return (size + shift) - shift;
}

/* For any magnitude. Those that no real weight has stay as they are, unless they overflow. */
LANES_LOOP float narrow(struct grid grid, float size)
{
    float rounded = pick(size < 0x1p100F, snap(grid, size_within(size, 0x1p100F)), size);
    return pick(rounded > grid.largest, INFINITY, rounded);
}

LANES_LOOP int32_t float_code(struct grid grid, float size, bool is_negative, int32_t sign)
{
    int32_t exponent = exponent_on(grid, size), shift = exponent + grid.to_step;
    int32_t steps = bits_of(size + float_of(shift)) - shift;
    int32_t code = steps + ((exponent - grid.least_exponent) >> (grid.to_step >> MANTISSA_BITS));
    return code | (-is_negative & sign);
}

/* For a magnitude below 2^22. */
LANES_LOOP int32_t nearest_integer(float value)
{
    return bits_of(value + 0x1.8p23F) - bits_of(0x1.8p23F);
}

/* What all groups of a tensor share. */
struct shared {
    struct grid own; /* of the values' dtype */
    float epsilon;
    int32_t is_f16;
    int32_t top; /* the highest code */
    float outer, outer_factor;
};

struct scale {
    float stored, bias;
    float operand; /* what the values are divided or multiplied by */
    float decoded; /* what a reader multiplies the codes by */
};

LANES_LOOP struct scale even_scale(struct shared shared, float peak, float largest)
{
    float scale = narrow(shared.own, peak / largest);
    scale = pick(scale == 0, shared.epsilon, scale);
    return (struct scale){scale, 0, scale, scale};
}

/* The exponent is raised from a significand of 1.75 on. In F16 the maker goes by that type's bits.
 */
LANES_LOOP struct scale power_of_two_scale(struct shared shared, float peak)
{
    int32_t exponent =
        higher(((bits_of(size_within(peak, INFINITY)) + 0x200000) >> MANTISSA_BITS) - 2, 0);
    float scale = at_least(float_of(exponent << MANTISSA_BITS), 0x1p-127F);
    float of_subnormal = pick(peak < 0x1.8p-15F, 1, 0x1p-16F);
    scale = pick(shared.is_f16 & (peak < 0x1p-14F), of_subnormal, scale);
    return (struct scale){scale, 0, scale, scale};
}

/* MLX puts a code exactly on the end of the range that is further from zero, and one on zero. */
LANES_LOOP struct scale affine_scale(struct shared shared, float low, float high)
{
    int32_t starts_low = fabsf(low) > fabsf(high);
    float step = at_least((high - low) / (float)shared.top, 1e-7F);
    float edge = pick(starts_low, low, high);
    step = pick(starts_low, step, -step);
    float exact = edge / step, size = fabsf(exact);
    float steps = copysignf(pick(size < 0x1p23F, (size + 0x1p23F) - 0x1p23F, size), exact);
    step = pick(steps == 0, step, edge / steps);
    return (struct scale){step, pick(steps == 0, 0, edge), step,
                          copysignf(narrow(shared.own, fabsf(step)), step)};
}

/* For all rules but MLX's, `high` is the largest magnitude. */
LANES_LOOP struct scale choose_scale(enum code_rule rule, struct shared shared, float low,
                                     float high)
{
    float scale;
    switch (rule) {
    case CODES_FP8_ROWS:
        return even_scale(shared, high, E4M3_LARGEST);
    case CODES_INTEGERS:
        return even_scale(shared, high, (float)shared.top / 2);
    case CODES_FP8_BLOCKS:
        scale = pick(high == 0, 1, 1 / high * E4M3_LARGEST);
        return (struct scale){1 / scale, 0, scale, 1 / scale};
    case CODES_NVFP4:
        scale = shared.outer * narrow(shared.own, high / E2M1_LARGEST);
        scale = snap(E4M3, size_within(scale, E4M3_LARGEST));
        scale = pick(scale == 0, 0.125F, scale);
        return (struct scale){scale, 0, scale / shared.outer, scale / shared.outer};
    case CODES_MXFP4:
        return power_of_two_scale(shared, high);
    case CODES_NF4:
        return (struct scale){high, 0, 1 / at_least(high, 1e-38F), high};
    case CODES_AFFINE:
        return affine_scale(shared, low, high);
    case CODES_COMFY_FP8:
        return (struct scale){shared.outer, 0, shared.outer_factor, shared.outer};
    default:
        scale = snap(E4M3, size_within(high / E2M1_LARGEST / shared.outer, E4M3_LARGEST));
        return (struct scale){scale, 0, scale * shared.outer, scale * shared.outer};
    }
}

LANES_LOOP int32_t nf4_code(float value)
{
    int32_t code = 0;
#pragma GCC unroll 16
    for (size_t i = 1; i < NF4_CODES; i++)
        code += value > (nf4_values[i - 1] + nf4_values[i]) / 2;
    return code;
}

/* The value in units of its scale, within the range of the codes. The makers round it so far. */
LANES_LOOP float in_units(enum code_rule rule, struct shared shared, float value, float operand,
                          float bias)
{
    bool multiplies = rule == CODES_FP8_BLOCKS || rule == CODES_NF4 || rule == CODES_COMFY_FP8;
    float x =
        multiplies ? value * operand : (rule == CODES_AFFINE ? value - bias : value) / operand;
    switch (rule) {
    case CODES_FP8_ROWS:
    case CODES_COMFY_FP8:
        return copysignf(snap(shared.own, size_within(x, E4M3_LARGEST)), x);
    case CODES_FP8_BLOCKS:
        return copysignf(size_within(x, E4M3_LARGEST), x);
    case CODES_INTEGERS:
        return copysignf(snap(shared.own, size_within(x, 256)), x);
    case CODES_AFFINE:
        return float_of(lower(higher(bits_of(x), 0), bits_of((float)shared.top)));
    case CODES_NVFP4:
        return copysignf(size_within(x, E2M1_LARGEST), x);
    case CODES_MXFP4:
        return copysignf(snap(shared.own, size_within(x, E2M1_LARGEST)), x);
    case CODES_NF4:
        return x;
    default:
        return pick(operand != 0, copysignf(size_within(x, E2M1_LARGEST), x), 0);
    }
}

LANES_LOOP bool is_fp8(enum code_rule rule)
{
    return rule == CODES_FP8_ROWS || rule == CODES_FP8_BLOCKS || rule == CODES_COMFY_FP8;
}

LANES_LOOP int32_t code_of(enum code_rule rule, struct shared shared, float units)
{
    if (is_fp8(rule))
        return float_code(E4M3, fabsf(units), bits_of(units) < 0, 0x80);
    if (rule == CODES_INTEGERS)
        return lower(higher(nearest_integer(units) + (shared.top + 1) / 2, 0), shared.top);
    if (rule == CODES_AFFINE)
        return nearest_integer(units);
    if (rule == CODES_NF4)
        return nf4_code(units);
    return float_code(E2M1, fabsf(units),
                      rule == CODES_COMFY_NVFP4 ? bits_of(units) < 0 : units < 0, 0x8);
}

/* The number that the code stands for. */
LANES_LOOP float level_of(enum code_rule rule, struct shared shared, float units)
{
    int32_t zero = rule == CODES_INTEGERS ? (shared.top + 1) / 2 : 0;
    if (rule == CODES_INTEGERS || rule == CODES_AFFINE)
        return (float)(code_of(rule, shared, units) - zero);
    if (rule == CODES_NF4)
        return nf4_values[nf4_code(units)];
    return copysignf(snap(is_fp8(rule) ? E4M3 : E2M1, fabsf(units)), units);
}

/* To the values' dtype, for a magnitude below 2^100. The shift leaves room for either sign. */
LANES_LOOP float in_own_dtype(struct shared shared, float value)
{
    uint32_t power = (uint32_t)exponent_on(shared.own, value) + (uint32_t)shared.own.to_step;
    float shift = float_of((int32_t)(power | 1U << (MANTISSA_BITS - 1)) & shared.own.mask);
    return (value + shift) - shift;
}
