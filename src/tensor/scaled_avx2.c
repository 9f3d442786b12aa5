#include "tensor/vector.h"

#ifdef __x86_64__

#include <immintrin.h>
#include <math.h>

/* FMA is left out, since it would round a product and a sum as one. */
#define AVX2 __attribute__((target("avx2,f16c")))
#define AVX2_INLINE AVX2 __attribute__((always_inline)) inline

enum { STEP = 16 };

/* The values of one step. */
struct lanes {
    __m256 low, high;
};

enum lookup { AS_UNSIGNED, AS_SIGNED, AS_E4M3, AMONG_16, AMONG_256 };

AVX2 size_t avx2_unpack_nibbles(const uint8_t *stream, enum field_order order, size_t count,
                                uint8_t *fields)
{
    enum { NIBBLES = 32 };
    if (order == EVENS_FIRST)
        return 0;
    count -= count % NIBBLES;
    for (size_t i = 0; i < count; i += NIBBLES) {
        __m256i bytes = _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)(stream + i / 2)));
        __m256i spread = order == HIGH_FIRST
                             ? _mm256_srli_epi16(bytes, 4) | _mm256_slli_epi16(bytes, 8)
                             : bytes | _mm256_slli_epi16(bytes, 4);
        _mm256_storeu_si256((void *)(fields + i), spread & _mm256_set1_epi8(0xF));
    }
    return count;
}

/* Moved into the places of an F16, the bits stand for 1/256 of their value. */
AVX2_INLINE static struct lanes widen_e4m3(const uint8_t *codes)
{
    __m256i words = _mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)codes));
    __m256i halves = _mm256_slli_epi16(words, 7) & _mm256_set1_epi16((short)0xBF80);
    __m256i nan = _mm256_set1_epi16(0x3F80);
    halves |= _mm256_cmpeq_epi16(halves & nan, nan);
    return (struct lanes){_mm256_cvtph_ps(_mm256_castsi256_si128(halves)) * 256.0F,
                          _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)) * 256.0F};
}

AVX2_INLINE static __m256 look_up_eight(enum lookup lookup, const float *values,
                                        const uint8_t *codes)
{
    __m128i bytes = _mm_loadl_epi64((const void *)codes);
    if (lookup == AS_SIGNED)
        return _mm256_cvtepi32_ps(_mm256_cvtepi8_epi32(bytes));
    __m256i indices = _mm256_cvtepu8_epi32(bytes);
    if (lookup == AS_UNSIGNED)
        return _mm256_cvtepi32_ps(indices);
    if (lookup == AMONG_256)
        return _mm256_i32gather_ps(values, indices, sizeof(float));
    return _mm256_blendv_ps(_mm256_permutevar8x32_ps(_mm256_loadu_ps(values), indices),
                            _mm256_permutevar8x32_ps(_mm256_loadu_ps(values + 8), indices),
                            _mm256_castsi256_ps(_mm256_slli_epi32(indices, 28)));
}

AVX2_INLINE static struct lanes look_up(enum lookup lookup, const float *values,
                                        const uint8_t *codes)
{
    if (lookup == AS_E4M3)
        return widen_e4m3(codes);
    return (struct lanes){look_up_eight(lookup, values, codes),
                          look_up_eight(lookup, values, codes + 8)};
}

AVX2_INLINE static __m256 unify_nans(__m256 values)
{
    return _mm256_blendv_ps(values, _mm256_set1_ps(NAN),
                            _mm256_cmp_ps(values, values, _CMP_UNORD_Q));
}

/* Leaves each code in the low half of its lane. The one NaN that is left survives it. */
AVX2_INLINE static __m256i round_to_bf16(__m256 values)
{
    __m256i bits = _mm256_castps_si256(values);
    __m256i odd = _mm256_srli_epi32(bits, 16) & _mm256_set1_epi32(1);
    __m256i nudge = _mm256_add_epi32(odd, _mm256_set1_epi32(0x7FFF));
    return _mm256_srli_epi32(_mm256_add_epi32(bits, nudge), 16);
}

AVX2_INLINE static __m256 round_to(enum dtype_id to, __m256 values)
{
    if (to == DTYPE_BF16)
        return _mm256_castsi256_ps(_mm256_slli_epi32(round_to_bf16(unify_nans(values)), 16));
    if (to == DTYPE_F16)
        return _mm256_cvtph_ps(_mm256_cvtps_ph(values, _MM_FROUND_TO_NEAREST_INT));
    return values;
}

AVX2_INLINE static void store(enum dtype_id to, struct lanes values, uint8_t *data, size_t index)
{
    __m256 low = values.low, high = values.high;
    if (_mm256_movemask_ps(_mm256_cmp_ps(low, high, _CMP_UNORD_Q))) {
        low = unify_nans(low);
        high = unify_nans(high);
    }
    if (to == DTYPE_BF16) {
        __m256i codes = _mm256_packus_epi32(round_to_bf16(low), round_to_bf16(high));
        _mm256_storeu_si256((void *)(data + 2 * index), _mm256_permute4x64_epi64(codes, 0xD8));
    } else if (to == DTYPE_F16) {
        _mm256_storeu_si256((void *)(data + 2 * index),
                            _mm256_set_m128i(_mm256_cvtps_ph(high, _MM_FROUND_TO_NEAREST_INT),
                                             _mm256_cvtps_ph(low, _MM_FROUND_TO_NEAREST_INT)));
    } else {
        _mm256_storeu_si256((void *)(data + 4 * index), _mm256_castps_si256(low));
        _mm256_storeu_si256((void *)(data + 4 * index + 32), _mm256_castps_si256(high));
    }
}

/* The zeros, scales or biases for the step at `index`, which lies in `block`. */
AVX2_INLINE static struct lanes fetch(const float *from, const uint32_t *slots, size_t index,
                                      uint64_t block)
{
    if (!slots)
        return (struct lanes){_mm256_set1_ps(from[block]), _mm256_set1_ps(from[block])};
    const __m256i *at = (const void *)(slots + index);
    return (struct lanes){_mm256_i32gather_ps(from, _mm256_loadu_si256(at), sizeof(float)),
                          _mm256_i32gather_ps(from, _mm256_loadu_si256(at + 1), sizeof(float))};
}

AVX2_INLINE static void decode_steps(struct scaled_run run, enum lookup lookup, enum dtype_id to,
                                     uint8_t *data)
{
    uint64_t block = run.first / run.block, left = run.block - run.first % run.block;
    for (size_t i = 0; i + STEP <= run.count; i += STEP) {
        struct lanes x = look_up(lookup, run.codebook->values, run.codes + i);
        struct lanes zeros = fetch(run.zeros, run.slots, i, block);
        struct lanes scales = fetch(run.scales, run.slots, i, block);
        if (run.divides) {
            x.low = (x.low - zeros.low) / scales.low * run.factor;
            x.high = (x.high - zeros.high) / scales.high * run.factor;
        } else {
            x.low = (x.low - zeros.low) * scales.low * run.factor;
            x.high = (x.high - zeros.high) * scales.high * run.factor;
        }
        if (run.divisors) {
            x.low /= _mm256_loadu_ps(run.divisors + i);
            x.high /= _mm256_loadu_ps(run.divisors + i + STEP / 2);
        }
        if (run.biases) {
            struct lanes biases = fetch(run.biases, run.slots, i, block);
            x.low = round_to(to, x.low) + biases.low;
            x.high = round_to(to, x.high) + biases.high;
        }
        store(to, x, data, i);
        left -= STEP;
        if (!left) {
            left = run.block;
            block++;
        }
    }
}

/* Each call has its own constants, so that the compiler makes a loop without these choices. */
AVX2_INLINE static void decode_to(const struct scaled_run *run, enum dtype_id to, uint8_t *data)
{
    const struct dtype *from = run->codebook->dtype;
    if (!from || from->bits == 4)
        decode_steps(*run, AMONG_16, to, data);
    else if (from->id == DTYPE_U8)
        decode_steps(*run, AS_UNSIGNED, to, data);
    else if (from->id == DTYPE_I8)
        decode_steps(*run, AS_SIGNED, to, data);
    else if (from->id == DTYPE_F8_E4M3)
        decode_steps(*run, AS_E4M3, to, data);
    else
        decode_steps(*run, AMONG_256, to, data);
}

AVX2 size_t avx2_decode_scaled(const struct scaled_run *run, const struct dtype *to, void *data)
{
    if (!run->slots && (run->first % STEP || run->block % STEP))
        return 0;
    if (to->id == DTYPE_BF16)
        decode_to(run, DTYPE_BF16, data);
    else if (to->id == DTYPE_F16)
        decode_to(run, DTYPE_F16, data);
    else if (to->id == DTYPE_F32)
        decode_to(run, DTYPE_F32, data);
    else
        return 0;
    return run->count - run->count % STEP;
}

#endif
