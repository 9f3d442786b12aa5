/* The loops for any processor. SSE2 and NEON fill in where they beat the compiler's own vectors. */
#define VECTOR_SIZE 16
#define TARGET
#include "tensor/loops/types.h"

#if defined __SSE2__
#include <emmintrin.h>
#elif defined __aarch64__
#include <arm_neon.h>
#endif

INLINE bool any(ints mask)
{
#if defined __SSE2__
    return _mm_movemask_ps((__m128)mask);
#elif defined __aarch64__
    return vmaxvq_u32((uint32x4_t)mask);
#else
    return ((longs)mask)[0] | ((longs)mask)[1];
#endif
}

INLINE ints choose(ints mask, ints set, ints clear)
{
    return (mask & set) | (~mask & clear);
}

INLINE doubles lesser(doubles a, doubles b)
{
#if defined __SSE2__
    return _mm_min_pd(a, b);
#else
    return (doubles)choose((ints)(a < b), (ints)a, (ints)b);
#endif
}

INLINE doubles greater(doubles a, doubles b)
{
#if defined __SSE2__
    return _mm_max_pd(a, b);
#else
    return (doubles)choose((ints)(a > b), (ints)a, (ints)b);
#endif
}

INLINE floats lesser_floats(floats a, floats b)
{
#if defined __SSE2__
    return _mm_min_ps(a, b);
#else
    return (floats)choose(a < b, (ints)a, (ints)b);
#endif
}

INLINE floats greater_floats(floats a, floats b)
{
#if defined __SSE2__
    return _mm_max_ps(a, b);
#else
    return (floats)choose(a > b, (ints)a, (ints)b);
#endif
}

INLINE void widen(floats values, doubles *halves)
{
#if defined __SSE2__
    halves[0] = _mm_cvtps_pd(values);
    halves[1] = _mm_cvtps_pd(_mm_movehl_ps(values, values));
#else
    halves[0] = (doubles){values[0], values[1]};
    halves[1] = (doubles){values[2], values[3]};
#endif
}

INLINE struct step load_bf16(const uint8_t *data)
{
    u8x16 pair[2];
    interleave(pair, (u8x16){0}, *(const u8x16 *)data, 2);
    return (struct step){(floats)pair[0], (floats)pair[1]};
}

#ifdef __aarch64__

INLINE struct step load_f16(const uint8_t *data)
{
    float16x8_t halves = (float16x8_t) * (const u8x16 *)data;
    return (struct step){(floats)vcvt_f32_f16(vget_low_f16(halves)),
                         (floats)vcvt_high_f32_f16(halves)};
}

INLINE void store_f16(uint8_t *data, struct step values)
{
    *(u8x16 *)data =
        (u8x16)vcvt_high_f16_f32(vcvt_f16_f32((float32x4_t)values.low), (float32x4_t)values.high);
}

#else

/* Each lane has an F16 in its upper half. As in hardware, a NaN turns quiet. */
INLINE floats widen_f16(floats codes)
{
    enum { REBIAS = (FLOAT_BIAS - 15) << FLOAT_MANTISSA_BITS, ONE = 1 << FLOAT_MANTISSA_BITS };
    ints moved = magnitudes(codes) >> 3, bits = moved + REBIAS;
    floats subnormal = (floats)(bits + ONE) - (floats)splat(REBIAS + ONE);
    bits = choose(moved < ONE, (ints)subnormal, bits);
    bits |= ((moved >= 31 * ONE) & FLOAT_INF) | ((moved > 31 * ONE) & FLOAT_NAN);
    return (floats)(bits | ((ints)codes & INT32_MIN));
}

INLINE struct step load_f16(const uint8_t *data)
{
    struct step codes = load_bf16(data);
    return (struct step){widen_f16(codes.low), widen_f16(codes.high)};
}

/* Adding a float whose last place is F16's at that size does the rounding. Ignores the sign. */
INLINE ints narrow_to_f16(floats values)
{
    enum {
        SMALLEST = 113 << FLOAT_MANTISSA_BITS,
        TOO_LARGE = 143 << FLOAT_MANTISSA_BITS,
        DROPPED = 13
    };
    ints magnitude = magnitudes(values), nan = (magnitude > FLOAT_INF) & 0x200;
    magnitude = choose(magnitude > TOO_LARGE, splat(TOO_LARGE), magnitude);
    ints exponent = (magnitude & FLOAT_INF) - SMALLEST;
    exponent &= exponent > 0;
    ints anchor = exponent + (SMALLEST + (DROPPED << FLOAT_MANTISSA_BITS));
    return ((ints)((floats)magnitude + (floats)anchor) - anchor + (exponent >> DROPPED)) | nan;
}

INLINE void store_f16(uint8_t *data, struct step values)
{
#if defined __SSE2__
    u16x8 codes = (u16x8)_mm_packs_epi32((__m128i)narrow_to_f16(values.low),
                                         (__m128i)narrow_to_f16(values.high));
    u16x8 signs = (u16x8)_mm_packs_epi32((__m128i)values.low, (__m128i)values.high) & 0x8000;
    *(u16x8 *)data = codes | signs;
#else
    store_16_bits(data, narrow_to_f16(values.low) | ((ints)values.low >> 31 & 0x8000),
                  narrow_to_f16(values.high) | ((ints)values.high >> 31 & 0x8000));
#endif
}

#endif

/* Each lane gets one of the bytes as its highest. */
INLINE void spread_bytes(const uint8_t *data, u8x16 *pair)
{
    uint64_t bytes;
    memcpy(&bytes, data, sizeof bytes);
    interleave(pair, (u8x16){0}, (u8x16)(u64x2){bytes}, 1);
    interleave(pair, (u8x16){0}, pair[0], 2);
}

INLINE struct step load_unsigned(const uint8_t *data)
{
    u8x16 pair[2];
    spread_bytes(data, pair);
    return (struct step){__builtin_convertvector((ints)((words)pair[0] >> 24), floats),
                         __builtin_convertvector((ints)((words)pair[1] >> 24), floats)};
}

INLINE struct step load_signed(const uint8_t *data)
{
    u8x16 pair[2];
    spread_bytes(data, pair);
    return (struct step){__builtin_convertvector((ints)pair[0] >> 24, floats),
                         __builtin_convertvector((ints)pair[1] >> 24, floats)};
}

#define FOUR_OF(table, at) \
    ((floats){(table)[(at)[0]], (table)[(at)[1]], (table)[(at)[2]], (table)[(at)[3]]})

INLINE struct step look_up(const float *table, const uint8_t *codes)
{
    return (struct step){FOUR_OF(table, codes), FOUR_OF(table, codes + FLOATS)};
}

INLINE struct step look_up_nibbles(const float *table, const uint8_t *codes)
{
    return look_up(table, codes);
}

INLINE struct step look_up_e4m3(const float *table, const uint8_t *codes)
{
    return look_up(table, codes);
}

INLINE floats gather(const float *table, const uint32_t *indices)
{
    return FOUR_OF(table, indices);
}

INLINE u8x16 pack_16_bits(ints low, ints high)
{
#if defined __SSE2__
    /* It can only pack with a sign. */
    return (u8x16)_mm_packs_epi32((__m128i)((ints)((words)low << 16) >> 16),
                                  (__m128i)((ints)((words)high << 16) >> 16));
#else
    return SHUFFLE(u16x8, low, high, 0, 2, 4, 6, 8, 10, 12, 14);
#endif
}

INLINE void store_16_bits(uint8_t *data, ints low, ints high)
{
    *(u8x16 *)data = pack_16_bits(low, high);
}

INLINE void store_8_bits(uint8_t *data, ints low, ints high)
{
    u8x16 codes = pack_16_bits(low, high);
    codes = SHUFFLE(u8x16, codes, codes, 0, 2, 4, 6, 8, 10, 12, 14, 16, 18, 20, 22, 24, 26, 28, 30);
    memcpy(data, &codes, STEP);
}

#include "tensor/loops/table.h"

const struct inner_loops plain_loops = ALL_LOOPS;
