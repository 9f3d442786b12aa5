/*
 * Eight numbers at a time, in code that the compiler turns into any processor's vectors. A product
 * and a sum are never fused, so every processor gives the same bits. Private to this layer.
 */
#pragma once

#include <math.h>

#include "tensor/convert.h"
#include "tensor/vector.h"

enum { LANES = 8 };

typedef float lanes __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef int32_t lane_bits __attribute__((vector_size(4 * LANES), aligned(4), may_alias));

#define LANES_AT(values) (*(lanes *)(values))
/* Zero where the mask, the result of a comparison, is not set. */
#define LANES_WHERE(mask, values) ((lanes)((mask) & (lane_bits)(values)))

/* A loop is written once, inlined, and so compiled for its plain caller and for its wide one. */
#define LANES_LOOP __attribute__((always_inline)) static inline
/* Call such a function only if vectors_are_wide(). */
#ifdef __x86_64__
#define LANES_WIDE __attribute__((target("avx2"))) static
#else
#define LANES_WIDE static
#endif

/* From any castable dtype. Only F64 is rounded. */
static inline void floats_load(const struct dtype *dtype, const void *data, size_t count,
                               float *values)
{
    if (dtype->id == DTYPE_F64)
        convert_floats(dtype, data, &dtypes[DTYPE_F32], values, count);
    else
        decode_f32(dtype, data, count, values);
}

static inline void floats_store(const struct dtype *dtype, const float *values, size_t count,
                                void *data)
{
    convert_floats(&dtypes[DTYPE_F32], values, dtype, data, count);
}

/* Which NaN a sum gives depends on the processor, and on the order that the compiler chose. */
LANES_LOOP void unify_nans(float *values, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES) {
        lane_bits bits = (lane_bits)LANES_AT(values + i);
        lane_bits is_nan = (0x7F800000 - (bits & INT32_MAX)) >> 31;
        LANES_AT(values + i) = (lanes)((bits & ~is_nan) | (0x7FC00000 & is_nan));
    }
    for (; i < count; i++)
        values[i] = isnan(values[i]) ? NAN : values[i];
}
