#include "tensor/panel.h"

#include <math.h>

#include "tensor/vector.h"

static void multiply_portably(const float *const left[PANEL_ROWS], const float *panel, size_t rank,
                              float *sums, size_t sums_stride)
{
    for (size_t row = 0; row < PANEL_ROWS; row++) {
        float line[PANEL] = {0};
        for (size_t k = 0; k < rank; k++)
            for (size_t i = 0; i < PANEL; i++)
                line[i] = fmaf(left[row][k], panel[k * PANEL + i], line[i]);
        memcpy(sums + row * sums_stride, line, sizeof line);
    }
}

#ifdef __x86_64__

#include <immintrin.h>

/* Both keep eight vectors of sums in registers, so that no multiply-add waits for another. */

__attribute__((target("avx2,fma"))) static void
multiply_by_eights(const float *const left[PANEL_ROWS], const float *panel, size_t rank,
                   float *sums, size_t sums_stride)
{
    for (size_t half = 0; half < PANEL; half += PANEL / 2) {
        __m256 low[PANEL_ROWS] = {0}, high[PANEL_ROWS] = {0};
        for (size_t k = 0; k < rank; k++) {
            const float *line = panel + k * PANEL + half;
#pragma GCC unroll 4
            for (size_t row = 0; row < PANEL_ROWS; row++) {
                __m256 factor = _mm256_set1_ps(left[row][k]);
                low[row] = _mm256_fmadd_ps(factor, _mm256_loadu_ps(line), low[row]);
                high[row] = _mm256_fmadd_ps(factor, _mm256_loadu_ps(line + 8), high[row]);
            }
        }
#pragma GCC unroll 4
        for (size_t row = 0; row < PANEL_ROWS; row++) {
            _mm256_storeu_ps(sums + row * sums_stride + half, low[row]);
            _mm256_storeu_ps(sums + row * sums_stride + half + 8, high[row]);
        }
    }
}

__attribute__((target("avx512f"))) static void
multiply_by_sixteens(const float *const left[PANEL_ROWS], const float *panel, size_t rank,
                     float *sums, size_t sums_stride)
{
    __m512 low[PANEL_ROWS] = {0}, high[PANEL_ROWS] = {0};
    for (size_t k = 0; k < rank; k++, panel += PANEL) {
#pragma GCC unroll 4
        for (size_t row = 0; row < PANEL_ROWS; row++) {
            __m512 factor = _mm512_set1_ps(left[row][k]);
            low[row] = _mm512_fmadd_ps(factor, _mm512_loadu_ps(panel), low[row]);
            high[row] = _mm512_fmadd_ps(factor, _mm512_loadu_ps(panel + 16), high[row]);
        }
    }
#pragma GCC unroll 4
    for (size_t row = 0; row < PANEL_ROWS; row++) {
        _mm512_storeu_ps(sums + row * sums_stride, low[row]);
        _mm512_storeu_ps(sums + row * sums_stride + 16, high[row]);
    }
}

#endif

panel_kernel *panel_choose_kernel(void)
{
#ifdef __x86_64__
    if (vector_kernels())
        return __builtin_cpu_supports("avx512f") ? multiply_by_sixteens : multiply_by_eights;
#endif
    return multiply_portably;
}
