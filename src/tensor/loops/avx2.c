/* The loops for x86 processors with AVX2 and F16C. */
#include "tensor/vector.h"

#ifdef __x86_64__

#include <immintrin.h>

#define VECTOR_SIZE 32
#define TARGET __attribute__((target("avx2,f16c")))
#include "tensor/loops/types.h"

INLINE bool any(ints mask)
{
    return _mm256_movemask_ps((__m256)mask);
}

INLINE ints choose(ints mask, ints set, ints clear)
{
    return (ints)_mm256_blendv_epi8((__m256i)clear, (__m256i)set, (__m256i)mask);
}

INLINE doubles lesser(doubles a, doubles b)
{
    return _mm256_min_pd(a, b);
}

INLINE doubles greater(doubles a, doubles b)
{
    return _mm256_max_pd(a, b);
}

INLINE floats lesser_floats(floats a, floats b)
{
    return _mm256_min_ps(a, b);
}

INLINE floats greater_floats(floats a, floats b)
{
    return _mm256_max_ps(a, b);
}

INLINE void widen(floats values, doubles *halves)
{
    halves[0] = _mm256_cvtps_pd(_mm256_castps256_ps128(values));
    halves[1] = _mm256_cvtps_pd(_mm256_extractf128_ps(values, 1));
}

INLINE __m128i load_16_bytes(const uint8_t *data)
{
    return _mm_loadu_si128((const void *)data);
}

INLINE __m256i load_8_codes(const uint8_t *codes)
{
    return _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)codes));
}

INLINE struct step load_bf16(const uint8_t *data)
{
    return (struct step){(floats)((words)_mm256_cvtepu16_epi32(load_16_bytes(data)) << 16),
                         (floats)((words)_mm256_cvtepu16_epi32(load_16_bytes(data + 16)) << 16)};
}

INLINE struct step load_f16(const uint8_t *data)
{
    return (struct step){_mm256_cvtph_ps(load_16_bytes(data)),
                         _mm256_cvtph_ps(load_16_bytes(data + 16))};
}

INLINE struct step load_unsigned(const uint8_t *data)
{
    return (struct step){_mm256_cvtepi32_ps(load_8_codes(data)),
                         _mm256_cvtepi32_ps(load_8_codes(data + FLOATS))};
}

INLINE struct step load_signed(const uint8_t *data)
{
    __m128i low = _mm_loadl_epi64((const void *)data);
    __m128i high = _mm_loadl_epi64((const void *)(data + FLOATS));
    return (struct step){_mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(low)),
                         _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(high))};
}

INLINE struct step look_up(const float *table, const uint8_t *codes)
{
    return (struct step){_mm256_i32gather_ps(table, load_8_codes(codes), sizeof(float)),
                         _mm256_i32gather_ps(table, load_8_codes(codes + FLOATS), sizeof(float))};
}

INLINE floats among_16(const float *table, __m256i indices)
{
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(table), indices),
                            _mm256_permutevar8x32_ps(_mm256_loadu_ps(table + FLOATS), indices),
                            (floats)((words)indices << 28));
}

INLINE struct step look_up_nibbles(const float *table, const uint8_t *codes)
{
    return (struct step){among_16(table, load_8_codes(codes)),
                         among_16(table, load_8_codes(codes + FLOATS))};
}

/* Moved into the places of an F16, the bits stand for 1/256 of their value. */
INLINE struct step look_up_e4m3(const float *table, const uint8_t *codes)
{
    __m256i wide = _mm256_cvtepi8_epi16(load_16_bytes(codes));
    __m256i halves = _mm256_slli_epi16(wide, 7) & _mm256_set1_epi16((short)0xBF80);
    __m256i nan = _mm256_set1_epi16(0x3F80);
    halves |= _mm256_cmpeq_epi16(halves & nan, nan);
    return (struct step){_mm256_cvtph_ps(_mm256_castsi256_si128(halves)) * 256.0F,
                         _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)) * 256.0F};
}

INLINE floats gather(const float *table, const uint32_t *indices)
{
    return _mm256_i32gather_ps(table, _mm256_loadu_si256((const void *)indices), sizeof(float));
}

INLINE __m256i pack_16_bits(ints low, ints high)
{
    return _mm256_permute4x64_epi64(_mm256_packus_epi32((__m256i)low, (__m256i)high), 0xD8);
}

INLINE void store_16_bits(uint8_t *data, ints low, ints high)
{
    _mm256_storeu_si256((void *)data, pack_16_bits(low, high));
}

INLINE void store_8_bits(uint8_t *data, ints low, ints high)
{
    __m256i codes = pack_16_bits(low, high);
    _mm_storeu_si128((void *)data, _mm_packus_epi16(_mm256_castsi256_si128(codes),
                                                    _mm256_extracti128_si256(codes, 1)));
}

INLINE void store_f16(uint8_t *data, struct step values)
{
    _mm_storeu_si128((void *)data, _mm256_cvtps_ph(values.low, _MM_FROUND_TO_NEAREST_INT));
    _mm_storeu_si128((void *)(data + 16), _mm256_cvtps_ph(values.high, _MM_FROUND_TO_NEAREST_INT));
}

#include "tensor/loops/table.h"

const struct inner_loops wide_loops = ALL_LOOPS;

#endif
