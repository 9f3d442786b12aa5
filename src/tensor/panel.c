#include "tensor/panel.h"

#include "tensor/vector.h"

/*
 * A kernel keeps two vectors of sums for each row in registers, so that no multiply-add waits for
 * another. `fuse` takes the two factors and then the sum.
 */
#define DEFINE_KERNEL(name, attributes, size, fuse)                                             \
    attributes static void name(const float *const left[PANEL_ROWS], const float *panel,        \
                                size_t rank, float *sums, size_t sums_stride)                   \
    {                                                                                           \
        typedef float vector __attribute__((vector_size(size), aligned(4), may_alias));         \
        for (size_t column = 0; column < PANEL; column += 2 * sizeof(vector) / sizeof(float)) { \
            vector low[PANEL_ROWS] = {0}, high[PANEL_ROWS] = {0};                               \
            for (size_t k = 0; k < rank; k++) {                                                 \
                const vector *line = (const vector *)(panel + k * PANEL + column);              \
                _Pragma("GCC unroll 4") for (size_t row = 0; row < PANEL_ROWS; row++)           \
                {                                                                               \
                    vector factor = left[row][k] - (vector){0};                                 \
                    low[row] = fuse(factor, line[0], low[row]);                                 \
                    high[row] = fuse(factor, line[1], high[row]);                               \
                }                                                                               \
            }                                                                                   \
            _Pragma("GCC unroll 4") for (size_t row = 0; row < PANEL_ROWS; row++)               \
            {                                                                                   \
                vector *out = (vector *)(sums + row * sums_stride + column);                    \
                out[0] = low[row];                                                              \
                out[1] = high[row];                                                             \
            }                                                                                   \
        }                                                                                       \
    }

#if defined __x86_64__

#include <immintrin.h>
#include <sys/platform/x86.h>

/* The product is exact. A sum that is not gets an odd last bit, so that it is in effect rounded
 * once. */
static inline __m128 fuse_two(__m128 a, __m128 b, __m128 c)
{
    __m128d product = _mm_cvtps_pd(a) * _mm_cvtps_pd(b), addend = _mm_cvtps_pd(c);
    __m128d sum = product + addend, taken = sum - product;
    __m128d error = (product - (sum - taken)) + (addend - taken);
    __m128i is_inexact = _mm_srli_epi64((__m128i)(error * error > 0), 63);
    __m128i is_too_far = _mm_srli_epi64((__m128i)error ^ (__m128i)sum, 63) & is_inexact;
    return _mm_cvtpd_ps((__m128d)(((__m128i)sum - is_too_far) | is_inexact));
}

/* For processors without FMA, where the C library's is very slow. */
static inline __m128 fuse_four(__m128 a, __m128 b, __m128 c)
{
    __m128 high = fuse_two(_mm_movehl_ps(a, a), _mm_movehl_ps(b, b), _mm_movehl_ps(c, c));
    return _mm_movelh_ps(fuse_two(a, b, c), high);
}

DEFINE_KERNEL(multiply_plainly, , 16, fuse_four)
DEFINE_KERNEL(multiply_by_eights, __attribute__((target("avx,fma"))), 32, _mm256_fmadd_ps)
DEFINE_KERNEL(multiply_by_sixteens, __attribute__((target("avx512f"))), 64, _mm512_fmadd_ps)

#elif defined __aarch64__

#include <arm_neon.h>

#define FUSE_FOUR(a, b, sum) vfmaq_f32(sum, a, b)
DEFINE_KERNEL(multiply_plainly, , 16, FUSE_FOUR)

#else

#define FUSE_ONE(a, b, sum) ((vector){__builtin_fmaf((a)[0], (b)[0], (sum)[0])})
DEFINE_KERNEL(multiply_plainly, , 4, FUSE_ONE)

#endif

panel_kernel *panel_choose_kernel(void)
{
#ifdef __x86_64__
    if (vectors_are_wide() && CPU_FEATURE_ACTIVE(AVX512F))
        return multiply_by_sixteens;
    if (CPU_FEATURE_ACTIVE(FMA))
        return multiply_by_eights;
#endif
    return multiply_plainly;
}
