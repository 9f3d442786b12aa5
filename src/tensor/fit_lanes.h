/*
 * The fitter of fit.h, written once for any width. The file that includes this defines FITTER,
 * WIDTH and TARGET, and the processor's own LEAST, GREATEST and ROOT if it has them.
 *
 * The order of every operation is ggml's, since the bytes must be.
 */
#pragma once

#include <endian.h>
#include <math.h>

#include "tensor/fit.h"

typedef float vec __attribute__((vector_size(4 * WIDTH), may_alias));
typedef int32_t ints __attribute__((vector_size(4 * WIDTH)));
typedef uint32_t words __attribute__((vector_size(4 * WIDTH)));

#define INLINE TARGET __attribute__((always_inline)) static inline
#define VECS(array, first) ((vec *)((array) + (first)))
/* Steps through the batch, by as many groups as there are lanes. */
#define EACH_VECTOR(first) for (size_t(first) = 0; (first) < FIT_BATCH / group; (first) += WIDTH)

INLINE vec all(float value)
{
    return value - (vec){0};
}

INLINE vec choose(ints mask, vec yes, vec no)
{
    return (vec)((mask & (ints)yes) | (~mask & (ints)no));
}

#ifndef LEAST
/* As on x86, both give the second if the two are equal, or if either is NaN. */
#define LEAST(a, b) choose((a) < (b), a, b)
#define GREATEST(a, b) choose((a) > (b), a, b)

INLINE vec ROOT(vec value)
{
    for (size_t lane = 0; lane < WIDTH; lane++)
        value[lane] = sqrtf(value[lane]);
    return value;
}
#endif

INLINE vec magnitude(vec value)
{
    return (vec)((ints)value & INT32_MAX);
}

/* NaN becomes `bottom`. */
INLINE vec clamp(vec value, float bottom, float top)
{
    vec raised = GREATEST(value, all(bottom));
    return LEAST(raised, all(top));
}

/* A sum this large has no bits for a fraction, so it rounds to nearest even. */
INLINE vec nearest(vec value, float bottom, float top)
{
    return clamp(value, bottom, top) + 0x1.8p23F - 0x1.8p23F;
}

/* A range so small that this overflows gets codes of 0, as in ggml, and a scale of 0 as F16. */
INLINE ints is_finite(vec factor)
{
    return magnitude(factor) < INFINITY;
}

INLINE vec inverse(vec scale)
{
    return choose(scale != 0, 1 / scale, all(0));
}

/* The first value of the largest magnitude. */
INLINE vec find_peak(const vec *x, size_t group)
{
    vec peak = {0}, largest = {0};
    for (size_t i = 0; i < group; i++) {
        vec size = magnitude(x[i]);
        peak = choose(size > largest, x[i], peak);
        largest = GREATEST(size, largest);
    }
    return peak;
}

INLINE void find_range(const vec *x, size_t group, vec *low, vec *high)
{
    *low = *high = x[0];
    for (size_t i = 1; i < group; i++) {
        *low = LEAST(x[i], *low);
        *high = GREATEST(x[i], *high);
    }
}

/* Drops the fractions of the turned codes, and gives each group its bytes. */
INLINE void turn_back(struct fit *fit, size_t first, size_t group)
{
    const vec *codes = VECS(fit->turned_codes, first * group);
    for (size_t i = 0; i < group; i += 4) {
        words four = {0};
#pragma GCC unroll 4
        for (size_t byte = 0; byte < 4; byte++)
            four |= ((words) __builtin_convertvector(codes[i + byte], ints) & 0xFF) << 8 * byte;
#pragma GCC unroll 16
        for (size_t lane = 0; lane < WIDTH; lane++)
            memcpy(fit->codes + (first + lane) * group + i, &(uint32_t){htole32(four[lane])}, 4);
    }
}

TARGET static bool load(struct fit *fit, const float *values, size_t group)
{
    ints is_sound = all(0) == 0;
    EACH_VECTOR (first) {
        for (size_t i = 0; i < group; i++) {
            vec x = {0};
#pragma GCC unroll 16
            for (size_t lane = 0; lane < WIDTH; lane++)
                x[lane] = values[(first + lane) * group + i];
            VECS(fit->turned, first * group)[i] = x;
            is_sound &= magnitude(x) < 0x1p29F;
        }
    }
    for (size_t lane = 0; lane < WIDTH; lane++)
        if (!is_sound[lane])
            return false;
    return true;
}

TARGET static void by_magnitude(struct fit *fit, float top)
{
    const size_t group = 32;
    EACH_VECTOR (first) {
        vec *x = VECS(fit->turned, first * group), *codes = VECS(fit->turned_codes, first * group);
        vec scale = magnitude(find_peak(x, group)) / top, factor = inverse(scale);
        factor = choose(is_finite(factor), factor, all(0));
        /* With just under a half added, dropping the fraction rounds halves away from zero. */
        for (size_t i = 0; i < group; i++)
            codes[i] = x[i] * factor + (vec)(((ints)x[i] & INT32_MIN) | (ints)all(0x1.fffffep-2F));
        *VECS(fit->scales, first) = scale;
        turn_back(fit, first, group);
    }
}

INLINE void truncate_codes(struct fit *fit, size_t first, vec low, float bias, float top)
{
    const size_t group = 32;
    vec *x = VECS(fit->turned, first * group), *codes = VECS(fit->turned_codes, first * group);
    vec factor = inverse(*VECS(fit->scales, first));
    for (size_t i = 0; i < group; i++)
        codes[i] = choose(is_finite(factor), clamp((x[i] - low) * factor + bias, 0, top), all(0));
    turn_back(fit, first, group);
}

TARGET static void by_peak(struct fit *fit, float top)
{
    const size_t group = 32;
    float middle = (top + 1) / 2;
    EACH_VECTOR (first) {
        *VECS(fit->scales, first) = find_peak(VECS(fit->turned, first * group), group) / -middle;
        truncate_codes(fit, first, all(0), middle + 0.5F, top);
    }
}

TARGET static void by_range(struct fit *fit, float top)
{
    const size_t group = 32;
    EACH_VECTOR (first) {
        vec low, high;
        find_range(VECS(fit->turned, first * group), group, &low, &high);
        *VECS(fit->scales, first) = (high - low) / top;
        *VECS(fit->offsets, first) = low;
        truncate_codes(fit, first, low, 0.5F, top);
    }
}

/* The codes of a trial are the values less `low`, times `factor`. */
struct trial {
    vec factor, low;
    vec scale, offset, error;
};

INLINE struct trial begin_trial(float span, vec low, vec high)
{
    vec factor = span / (high - low);
    return (struct trial){choose(is_finite(factor), factor, all(0)), low, 1 / factor, low};
}

INLINE vec code_in(const struct trial *trial, vec x, float top)
{
    return nearest(trial->factor * (x - trial->low), 0, top);
}

INLINE vec error_of(const struct trial *trial, const vec *x, const vec *weights, const vec *codes)
{
    vec error = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < 32; i++) {
        vec gap = trial->scale * codes[i] + trial->offset - x[i];
        error += weights[i] * (gap * gap);
    }
    return error;
}

/* Fits a line through the trial's codes by least squares. Returns the lanes that have one. */
INLINE ints regress(struct trial *trial, const vec *x, const vec *weights, vec sum_w, vec sum_x,
                    float top, vec *codes)
{
    vec sum_q = {0}, sum_qq = {0}, sum_qx = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < 32; i++) {
        vec code = code_in(trial, x[i], top), weighted = weights[i] * code;
        sum_q += weighted;
        sum_qq += weighted * code;
        sum_qx += weighted * x[i];
        codes[i] = code;
    }
    vec determinant = sum_w * sum_qq - sum_q * sum_q;
    vec scale = (sum_w * sum_qx - sum_x * sum_q) / determinant;
    vec offset = (sum_qq * sum_x - sum_q * sum_qx) / determinant;
    trial->scale = choose(offset > 0, sum_qx / sum_qq, scale);
    trial->offset = choose(offset > 0, all(0), offset);
    return determinant > 0;
}

TARGET static void search_range(struct fit *fit, float top, float first_stretch, int trials)
{
    const size_t group = 32;
    EACH_VECTOR (first) {
        vec *x = VECS(fit->turned, first * group), *codes = VECS(fit->turned_codes, first * group);
        vec weights[32], squares = {0}, sum_w = {0}, sum_x = {0}, low, high;
        for (size_t i = 0; i < group; i++)
            squares += x[i] * x[i];
        vec typical = ROOT(squares / 32);
        for (size_t i = 0; i < group; i++) {
            weights[i] = typical + magnitude(x[i]);
            sum_w += weights[i];
            sum_x += weights[i] * x[i];
        }
        find_range(x, group, &low, &high);
        low = choose(low > 0, all(0), low);

        struct trial best = begin_trial(top, low, high);
        for (size_t i = 0; i < group; i++)
            codes[i] = code_in(&best, x[i], top);
        best.error = error_of(&best, x, weights, codes);
        for (int step = 0; step < trials; step++) {
            struct trial next =
                begin_trial(first_stretch + 0.1F * (float)step + top, best.offset, high);
            ints is_better = regress(&next, x, weights, sum_w, sum_x, top, codes);
            next.error = error_of(&next, x, weights, codes);
            is_better &= next.error < best.error;
            best = (struct trial){choose(is_better, next.factor, best.factor),
                                  choose(is_better, next.low, best.low),
                                  choose(is_better, next.scale, best.scale),
                                  choose(is_better, next.offset, best.offset),
                                  choose(is_better, next.error, best.error)};
        }
        for (size_t i = 0; i < group; i++)
            codes[i] = code_in(&best, x[i], top);
        *VECS(fit->scales, first) = best.scale;
        *VECS(fit->offsets, first) = best.offset;
    }
}

TARGET static void search_peak(struct fit *fit)
{
    static const float stretches[] = {0, -9, -8, -7, -6, -5, -4, -3, -2, -1,
                                      1, 2,  3,  4,  5,  6,  7,  8,  9};
    const size_t group = 16;
    EACH_VECTOR (first) {
        vec *x = VECS(fit->turned, first * group), *codes = VECS(fit->turned_codes, first * group);
        vec peak = find_peak(x, group), squares[16], cubes[16];
        for (size_t i = 0; i < group; i++) {
            squares[i] = x[i] * x[i];
            cubes[i] = squares[i] * x[i];
        }
        vec best_factor = {0}, scale = {0}, merit = {0};
        for (size_t step = 0; step < COUNT_OF(stretches); step++) {
            vec factor = -(32 + 0.1F * stretches[step]) / peak, sum_qx = {0}, sum_qq = {0};
#pragma GCC unroll 4
            for (size_t i = 0; i < group; i++) {
                vec code = nearest(factor * x[i], -32, 31);
                sum_qx += cubes[i] * code;
                sum_qq += squares[i] * code * code;
            }
            ints is_better = sum_qq > 0;
            if (step)
                is_better &= sum_qx * sum_qx > merit * sum_qq;
            best_factor = choose(is_better, factor, best_factor);
            scale = choose(is_better, sum_qx / sum_qq, scale);
            merit = choose(is_better, scale * sum_qx, merit);
        }
        ints is_void = magnitude(peak) < 1e-15F;
        for (size_t i = 0; i < group; i++)
            codes[i] = choose(is_void, all(0), nearest(best_factor * x[i], -32, 31) + 32);
        *VECS(fit->scales, first) = choose(is_void, all(0), scale);
        *VECS(fit->offsets, first) = all(0);
    }
}

TARGET static void settle(struct fit *fit, size_t group, float bottom, float top)
{
    EACH_VECTOR (first) {
        vec *x = VECS(fit->turned, first * group), *codes = VECS(fit->turned_codes, first * group);
        vec scale = *VECS(fit->scales, first), offset = *VECS(fit->offsets, first);
        /* Where the scale has become 0, the search's codes stay. */
        for (size_t i = 0; i < group; i++)
            codes[i] = choose(scale != 0, nearest((x[i] - offset) / scale, bottom, top) - bottom,
                              codes[i]);
        turn_back(fit, first, group);
    }
}

const struct fitter FITTER = {load,         by_magnitude, by_peak, by_range,
                              search_range, search_peak,  settle};
