#include "tensor/vector.h"

#ifdef __x86_64__

#include <cpuid.h>
#include <immintrin.h>
#include <math.h>

#include "tensor/float_format.h"

#define AVX2 __attribute__((target("avx2,f16c,fma")))
#define AVX2_INLINE AVX2 __attribute__((always_inline)) inline

/* Every loop takes eight elements at a time: one vector of floats, or two of doubles. */
enum { STEP = 8 };
enum { FLOAT_MANTISSA_BITS = 23, FLOAT_BIAS = 127, FLOAT_INF = 0x7F800000 };

static size_t whole_steps(size_t count)
{
    return count - count % STEP;
}

/* Elements of whole bytes that a float holds exactly. */
struct source {
    enum dtype_id id;
    const uint8_t *data;
    const float *table;
};

static bool open_source(const struct dtype *dtype, const void *data, struct source *source)
{
    *source = (struct source){dtype->id, data, dtype->bits == 8 ? float_format_table(dtype) : NULL};
    return dtype->bits >= 8 && dtype->bits <= 32;
}

AVX2_INLINE static __m256 load_floats(struct source source, size_t index)
{
    if (source.id == DTYPE_BF16) {
        __m128i codes = _mm_loadu_si128((const void *)(source.data + 2 * index));
        return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_cvtepu16_epi32(codes), 16));
    }
    if (source.id == DTYPE_F16)
        return _mm256_cvtph_ps(_mm_loadu_si128((const void *)(source.data + 2 * index)));
    if (source.id == DTYPE_F32)
        return _mm256_castsi256_ps(_mm256_loadu_si256((const void *)(source.data + 4 * index)));
    __m128i codes = _mm_loadl_epi64((const void *)(source.data + index));
    return _mm256_i32gather_ps(source.table, _mm256_cvtepu8_epi32(codes), sizeof(float));
}

AVX2 static size_t decode_floats(const struct dtype *dtype, const void *data, size_t count,
                                 float *values)
{
    struct source source;
    if (!open_source(dtype, data, &source))
        return 0;
    count = whole_steps(count);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i += STEP)
        _mm256_storeu_ps(values + i, load_floats(source, i));
    return count;
}

AVX2 static size_t decode_doubles(const struct dtype *dtype, const void *data, size_t count,
                                  double *values)
{
    struct source source;
    if (!open_source(dtype, data, &source))
        return 0;
    count = whole_steps(count);
    for (size_t i = 0; i < count; i += STEP) {
        __m256 floats = load_floats(source, i);
        _mm256_storeu_pd(values + i, _mm256_cvtps_pd(_mm256_castps256_ps128(floats)));
        _mm256_storeu_pd(values + i + 4, _mm256_cvtps_pd(_mm256_extractf128_ps(floats, 1)));
    }
    return count;
}

AVX2_INLINE static __m256i splat(uint32_t value)
{
    return _mm256_set1_epi32((int)value);
}

/* The nearest codes if the exponent had no upper limit, for the bits of floats without a sign. */
AVX2_INLINE static __m256i round_magnitudes(struct float_format format, __m256i magnitude)
{
    uint32_t dropped = FLOAT_MANTISSA_BITS - format.mantissa_bits;
    uint32_t rebias = (uint32_t)(FLOAT_BIAS - format.bias) << FLOAT_MANTISSA_BITS;
    __m256i odd = _mm256_and_si256(_mm256_srlv_epi32(magnitude, splat(dropped)), splat(1));
    __m256i nudge = _mm256_add_epi32(odd, splat((1U << (dropped - 1)) - 1 - rebias));
    __m256i normal = _mm256_srlv_epi32(_mm256_add_epi32(magnitude, nudge), splat(dropped));
    if (rebias == 0)
        return normal;

    /* Adding a float whose last place is the format's smallest step rounds to such steps. */
    uint32_t smallest_normal = rebias + (1U << FLOAT_MANTISSA_BITS);
    __m256i anchor = splat(smallest_normal + (dropped << FLOAT_MANTISSA_BITS));
    __m256 sum = _mm256_add_ps(_mm256_castsi256_ps(magnitude), _mm256_castsi256_ps(anchor));
    __m256i subnormal = _mm256_sub_epi32(_mm256_castps_si256(sum), anchor);
    return _mm256_blendv_epi8(normal, subnormal,
                              _mm256_cmpgt_epi32(splat(smallest_normal), magnitude));
}

/* Turns the codes above the largest into those for overflow and NaN. */
AVX2_INLINE static __m256i encode_specials(struct float_format format, __m256i magnitude,
                                           __m256i codes, __m256i above, uint64_t *overflowed)
{
    __m256i finite = _mm256_cmpgt_epi32(splat(FLOAT_INF), magnitude);
    int lost = _mm256_movemask_ps(_mm256_castsi256_ps(_mm256_and_si256(above, finite)));
    *overflowed += (uint64_t)__builtin_popcount((unsigned)lost);
    codes = _mm256_blendv_epi8(codes, splat(format.overflow), above);
    return _mm256_blendv_epi8(codes, splat(format.nan),
                              _mm256_cmpgt_epi32(magnitude, splat(FLOAT_INF)));
}

AVX2_INLINE static __m256i encode_floats(struct float_format format, __m256 values,
                                         uint64_t *overflowed)
{
    __m256i bits = _mm256_castps_si256(values);
    __m256i magnitude = _mm256_and_si256(bits, splat(INT32_MAX));
    __m256i sign = _mm256_and_si256(_mm256_srai_epi32(bits, 31), splat(format.sign));
    bool is_float = format.mantissa_bits == FLOAT_MANTISSA_BITS;
    __m256i codes = is_float ? magnitude : round_magnitudes(format, magnitude);
    __m256i above = _mm256_cmpgt_epi32(codes, splat(format.largest));
    if (!_mm256_testz_si256(above, above))
        codes = encode_specials(format, magnitude, codes, above, overflowed);
    if (lacks_negative_zero(&format))
        sign = _mm256_andnot_si256(_mm256_cmpeq_epi32(codes, splat(0)), sign);
    return _mm256_or_si256(codes, sign);
}

AVX2_INLINE static void store_codes(uint8_t *data, unsigned bits, size_t index, __m256i codes)
{
    if (bits == 32) {
        _mm256_storeu_si256((void *)(data + 4 * index), codes);
        return;
    }
    __m128i words =
        _mm_packus_epi32(_mm256_castsi256_si128(codes), _mm256_extracti128_si256(codes, 1));
    if (bits == 16)
        _mm_storeu_si128((void *)(data + 2 * index), words);
    else
        _mm_storel_epi64((void *)(data + index), _mm_packus_epi16(words, words));
}

/* BF16 is a float's upper half, so sixteen round at once. Stops short of any Inf or NaN. */
AVX2 static size_t round_to_bf16(const uint8_t *data, uint8_t *converted, size_t count)
{
    size_t i = 0;
    for (; i + (size_t)2 * STEP <= count; i += (size_t)2 * STEP) {
        __m256i halves[2], largest = splat(0);
#pragma GCC unroll 2
        for (size_t j = 0; j < 2; j++) {
            __m256i bits = _mm256_loadu_si256((const void *)(data + 4 * (i + j * STEP)));
            __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), splat(1));
            __m256i nudged = _mm256_add_epi32(bits, _mm256_add_epi32(odd, splat(0x7FFF)));
            halves[j] = _mm256_srli_epi32(nudged, 16);
            largest = _mm256_max_epi32(largest, _mm256_and_si256(bits, splat(INT32_MAX)));
        }
        if (_mm256_movemask_epi8(_mm256_cmpgt_epi32(largest, splat(FLOAT_INF - 0x8001))))
            break;
        __m256i codes = _mm256_packus_epi32(halves[0], halves[1]);
        _mm256_storeu_si256((void *)(converted + 2 * i), _mm256_permute4x64_epi64(codes, 0xD8));
    }
    return i;
}

AVX2 static size_t convert(const struct dtype *from, const void *data, const struct dtype *to,
                           void *converted, size_t count, uint64_t *overflowed)
{
    struct source source;
    struct float_format format = float_formats[to->id];
    unsigned bits = to->bits;
    if (!open_source(from, data, &source) || bits < 8 || !format.sign)
        return 0;
    uint64_t lost = 0;
    count = whole_steps(count);
    bool is_halved = from->id == DTYPE_F32 && to->id == DTYPE_BF16;
    for (size_t i = is_halved ? round_to_bf16(data, converted, count) : 0; i < count; i += STEP)
        store_codes(converted, bits, i, encode_floats(format, load_floats(source, i), &lost));
    *overflowed += lost;
    return count;
}

AVX2_INLINE static uint64_t count_lanes(__m256i mask)
{
    return (uint64_t)__builtin_popcount((unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(mask)));
}

AVX2 static size_t count_extremes(const struct dtype *dtype, const void *data, size_t count,
                                  float limit, struct extremes *found)
{
    struct source source;
    if (!open_source(dtype, data, &source))
        return 0;
    /* The bits of floats without a sign are in the order of their values. */
    __m256i limit_bits = _mm256_castps_si256(_mm256_set1_ps(limit));
    uint64_t zeros = 0, infinite = 0, above_limit = 0;
    count = whole_steps(count);
    for (size_t i = 0; i < count; i += STEP) {
        __m256i bits = _mm256_castps_si256(load_floats(source, i));
        __m256i magnitude = _mm256_and_si256(bits, splat(INT32_MAX));
        zeros += count_lanes(_mm256_cmpeq_epi32(magnitude, splat(0)));
        infinite += count_lanes(_mm256_cmpeq_epi32(magnitude, splat(FLOAT_INF)));
        above_limit += count_lanes(_mm256_cmpgt_epi32(magnitude, limit_bits));
    }
    *found = (struct extremes){zeros, infinite, .tiny = count - above_limit - zeros};
    return count;
}

/* The sums run in two vectors, `low` and `high`, so that neither waits for the other's result. */

AVX2_INLINE static double total(__m256d low, __m256d high)
{
    __m256d lanes = low + high;
    return (lanes[0] + lanes[1]) + (lanes[2] + lanes[3]);
}

AVX2_INLINE static double greatest(__m256d low, __m256d high)
{
    __m256d lanes = _mm256_max_pd(low, high);
    __m128d pair = _mm_max_pd(_mm256_castpd256_pd128(lanes), _mm256_extractf128_pd(lanes, 1));
    return pair[0] > pair[1] ? pair[0] : pair[1];
}

struct value_lanes {
    __m256d min, max, sum, squares;
    __m256i zeros;
};

AVX2_INLINE static void add_values(struct value_lanes *lanes, const double *values)
{
    __m256d x = _mm256_loadu_pd(values);
    __m256d is_zero = _mm256_cmp_pd(x, _mm256_setzero_pd(), _CMP_EQ_OQ);
    lanes->min = _mm256_min_pd(lanes->min, x);
    lanes->max = _mm256_max_pd(lanes->max, x);
    lanes->sum += x;
    lanes->squares = _mm256_fmadd_pd(x, x, lanes->squares);
    lanes->zeros -= _mm256_castpd_si256(is_zero);
}

AVX2 static size_t sum_values(const double *values, size_t count, struct value_sums *sums)
{
    struct value_lanes low = {_mm256_set1_pd(INFINITY), _mm256_set1_pd(-INFINITY)}, high = low;
    count = whole_steps(count);
    for (size_t i = 0; i < count; i += STEP) {
        add_values(&low, values + i);
        add_values(&high, values + i + 4);
    }
    __m256i zeros = low.zeros + high.zeros;
    *sums = (struct value_sums){
        .min = -greatest(-low.min, -high.min),
        .max = greatest(low.max, high.max),
        .sum = total(low.sum, high.sum),
        .squares = total(low.squares, high.squares),
        .zeros = (uint64_t)(zeros[0] + zeros[1] + zeros[2] + zeros[3]),
    };
    return count;
}

struct deviation_lanes {
    __m256d sum, squares;
};

AVX2_INLINE static void add_deviations(struct deviation_lanes *lanes, const double *values,
                                       double centre)
{
    __m256d deviation = _mm256_loadu_pd(values) - _mm256_set1_pd(centre);
    lanes->sum += deviation;
    lanes->squares = _mm256_fmadd_pd(deviation, deviation, lanes->squares);
}

AVX2 static size_t sum_deviations(const double *values, size_t count, double centre,
                                  struct deviation_sums *sums)
{
    struct deviation_lanes low = {_mm256_setzero_pd()}, high = low;
    count = whole_steps(count);
    for (size_t i = 0; i < count; i += STEP) {
        add_deviations(&low, values + i, centre);
        add_deviations(&high, values + i + 4, centre);
    }
    *sums = (struct deviation_sums){total(low.sum, high.sum), total(low.squares, high.squares)};
    return count;
}

struct pair_lanes {
    __m256d aa, bb, ab, gap_squares, max_gap;
};

AVX2_INLINE static void add_pairs(struct pair_lanes *lanes, const double *a, const double *b)
{
    __m256d x = _mm256_loadu_pd(a), y = _mm256_loadu_pd(b);
    __m256d gap = _mm256_andnot_pd(_mm256_set1_pd(-0.0), y - x);
    lanes->aa = _mm256_fmadd_pd(x, x, lanes->aa);
    lanes->bb = _mm256_fmadd_pd(y, y, lanes->bb);
    lanes->ab = _mm256_fmadd_pd(x, y, lanes->ab);
    lanes->gap_squares = _mm256_fmadd_pd(gap, gap, lanes->gap_squares);
    lanes->max_gap = _mm256_max_pd(lanes->max_gap, gap);
}

AVX2 static size_t sum_pairs(const double *a, const double *b, size_t count, struct pair_sums *sums)
{
    struct pair_lanes low = {_mm256_setzero_pd()}, high = low;
    count = whole_steps(count);
    for (size_t i = 0; i < count; i += STEP) {
        add_pairs(&low, a + i, b + i);
        add_pairs(&high, a + i + 4, b + i + 4);
    }
    *sums = (struct pair_sums){
        .aa = total(low.aa, high.aa),
        .bb = total(low.bb, high.bb),
        .ab = total(low.ab, high.ab),
        .gap_squares = total(low.gap_squares, high.gap_squares),
        .max_gap = greatest(low.max_gap, high.max_gap),
    };
    return count;
}

/* Clang's __builtin_cpu_supports() does not know this one. */
static bool has_f16c(void)
{
    unsigned eax, ebx, ecx, edx;
    return __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

const struct vector_kernels *avx2_kernels(void)
{
    static const struct vector_kernels kernels = {
        decode_floats,  decode_doubles,      convert,
        count_extremes, sum_values,          sum_deviations,
        sum_pairs,      avx2_unpack_nibbles, avx2_decode_scaled};
    bool usable = __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") && has_f16c();
    return usable ? &kernels : NULL;
}

#else

const struct vector_kernels *avx2_kernels(void)
{
    return NULL;
}

#endif
