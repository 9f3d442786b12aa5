/* The fitter of tensor/fit.h. The order of every operation is ggml's, since the bytes must be. */
#pragma once

#include <endian.h>
#include <math.h>

#include "tensor/fit.h"
#include "tensor/loops/types.h"

#define FLOATS_AT(array, first) ((floats *)((array) + (first)))
/* Steps through the batch, by as many groups as there are lanes. */
#define GROUPS_EACH(first) for (size_t(first) = 0; (first) < FIT_BATCH / group; (first) += FLOATS)

INLINE floats all(float value)
{
    return value - (floats){0};
}

INLINE floats pick(ints mask, floats yes, floats no)
{
    return (floats)choose(mask, (ints)yes, (ints)no);
}

INLINE floats magnitude(floats value)
{
    return (floats)magnitudes(value);
}

/* NaN becomes `bottom`. */
INLINE floats clamp(floats value, float bottom, float top)
{
    floats raised = greater_floats(value, all(bottom));
    return lesser_floats(raised, all(top));
}

/* A sum this large has no bits for a fraction, so it rounds to nearest even. */
INLINE floats nearest(floats value, float bottom, float top)
{
    return clamp(value, bottom, top) + 0x1.8p23F - 0x1.8p23F;
}

/* A range so small that this overflows gets codes of 0, as in ggml, and a scale of 0 as F16. */
INLINE ints is_finite(floats factor)
{
    return magnitude(factor) < INFINITY;
}

INLINE floats inverse(floats scale)
{
    return pick(scale != 0, 1 / scale, all(0));
}

/* The first value of the largest magnitude. */
INLINE floats find_peak(const floats *x, size_t group)
{
    floats peak = {0}, largest = {0};
    for (size_t i = 0; i < group; i++) {
        floats size = magnitude(x[i]);
        peak = pick(size > largest, x[i], peak);
        largest = greater_floats(size, largest);
    }
    return peak;
}

INLINE void find_range(const floats *x, size_t group, floats *low, floats *high)
{
    *low = *high = x[0];
    for (size_t i = 1; i < group; i++) {
        *low = lesser_floats(x[i], *low);
        *high = greater_floats(x[i], *high);
    }
}

/* Drops the fractions of the turned codes, and gives each group its bytes. */
INLINE void turn_back(struct fit *fit, size_t first, size_t group)
{
    const floats *codes = FLOATS_AT(fit->turned_codes, first * group);
    for (size_t i = 0; i < group; i += 4) {
        words four = {0};
#pragma GCC unroll 4
        for (size_t byte = 0; byte < 4; byte++)
            four |= ((words) __builtin_convertvector(codes[i + byte], ints) & 0xFF) << 8 * byte;
#pragma GCC unroll 16
        for (size_t lane = 0; lane < FLOATS; lane++)
            memcpy(fit->codes + (first + lane) * group + i, &(uint32_t){htole32(four[lane])}, 4);
    }
}

LOOP bool load_groups(struct fit *fit, const float *values, size_t group)
{
    ints is_sound = all(0) == 0;
    GROUPS_EACH (first) {
        for (size_t i = 0; i < group; i++) {
            floats x = {0};
#pragma GCC unroll 16
            for (size_t lane = 0; lane < FLOATS; lane++)
                x[lane] = values[(first + lane) * group + i];
            FLOATS_AT(fit->turned, first * group)[i] = x;
            is_sound &= magnitude(x) < 0x1p29F;
        }
    }
    return !any(~is_sound);
}

LOOP void by_magnitude(struct fit *fit, float top)
{
    const size_t group = 32;
    GROUPS_EACH (first) {
        floats *x = FLOATS_AT(fit->turned, first * group),
               *codes = FLOATS_AT(fit->turned_codes, first * group);
        floats scale = magnitude(find_peak(x, group)) / top, factor = inverse(scale);
        factor = pick(is_finite(factor), factor, all(0));
        /* With just under a half added, dropping the fraction rounds halves away from zero. */
        for (size_t i = 0; i < group; i++)
            codes[i] =
                x[i] * factor + (floats)(((ints)x[i] & INT32_MIN) | (ints)all(0x1.fffffep-2F));
        *FLOATS_AT(fit->scales, first) = scale;
        turn_back(fit, first, group);
    }
}

INLINE void truncate_codes(struct fit *fit, size_t first, floats low, float bias, float top)
{
    const size_t group = 32;
    floats *x = FLOATS_AT(fit->turned, first * group),
           *codes = FLOATS_AT(fit->turned_codes, first * group);
    floats factor = inverse(*FLOATS_AT(fit->scales, first));
    for (size_t i = 0; i < group; i++)
        codes[i] = pick(is_finite(factor), clamp((x[i] - low) * factor + bias, 0, top), all(0));
    turn_back(fit, first, group);
}

LOOP void by_peak(struct fit *fit, float top)
{
    const size_t group = 32;
    float middle = (top + 1) / 2;
    GROUPS_EACH (first) {
        *FLOATS_AT(fit->scales, first) =
            find_peak(FLOATS_AT(fit->turned, first * group), group) / -middle;
        truncate_codes(fit, first, all(0), middle + 0.5F, top);
    }
}

LOOP void by_range(struct fit *fit, float top)
{
    const size_t group = 32;
    GROUPS_EACH (first) {
        floats low, high;
        find_range(FLOATS_AT(fit->turned, first * group), group, &low, &high);
        *FLOATS_AT(fit->scales, first) = (high - low) / top;
        *FLOATS_AT(fit->offsets, first) = low;
        truncate_codes(fit, first, low, 0.5F, top);
    }
}

/* The codes of a trial are the values less `low`, times `factor`. */
struct trial {
    floats factor, low;
    floats scale, offset, error;
};

INLINE struct trial begin_trial(float span, floats low, floats high)
{
    floats factor = span / (high - low);
    return (struct trial){pick(is_finite(factor), factor, all(0)), low, 1 / factor, low};
}

INLINE floats code_in(const struct trial *trial, floats x, float top)
{
    return nearest(trial->factor * (x - trial->low), 0, top);
}

INLINE floats error_of(const struct trial *trial, const floats *x, const floats *weights,
                       const floats *codes)
{
    floats error = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < 32; i++) {
        floats gap = trial->scale * codes[i] + trial->offset - x[i];
        error += weights[i] * (gap * gap);
    }
    return error;
}

/* Fits a line through the trial's codes by least squares. Returns the lanes that have one. */
INLINE ints regress(struct trial *trial, const floats *x, const floats *weights, floats sum_w,
                    floats sum_x, float top, floats *codes)
{
    floats sum_q = {0}, sum_qq = {0}, sum_qx = {0};
#pragma GCC unroll 4
    for (size_t i = 0; i < 32; i++) {
        floats code = code_in(trial, x[i], top), weighted = weights[i] * code;
        sum_q += weighted;
        sum_qq += weighted * code;
        sum_qx += weighted * x[i];
        codes[i] = code;
    }
    floats determinant = sum_w * sum_qq - sum_q * sum_q;
    floats scale = (sum_w * sum_qx - sum_x * sum_q) / determinant;
    floats offset = (sum_qq * sum_x - sum_q * sum_qx) / determinant;
    trial->scale = pick(offset > 0, sum_qx / sum_qq, scale);
    trial->offset = pick(offset > 0, all(0), offset);
    return determinant > 0;
}

LOOP void search_range(struct fit *fit, float top, float first_stretch, int trials)
{
    const size_t group = 32;
    GROUPS_EACH (first) {
        floats *x = FLOATS_AT(fit->turned, first * group),
               *codes = FLOATS_AT(fit->turned_codes, first * group);
        floats weights[32], squares = {0}, sum_w = {0}, sum_x = {0}, low, high;
        for (size_t i = 0; i < group; i++)
            squares += x[i] * x[i];
        floats typical = {0};
        for (size_t lane = 0; lane < FLOATS; lane++)
            typical[lane] = sqrtf(squares[lane] / 32);
        for (size_t i = 0; i < group; i++) {
            weights[i] = typical + magnitude(x[i]);
            sum_w += weights[i];
            sum_x += weights[i] * x[i];
        }
        find_range(x, group, &low, &high);
        low = pick(low > 0, all(0), low);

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
            best = (struct trial){
                pick(is_better, next.factor, best.factor), pick(is_better, next.low, best.low),
                pick(is_better, next.scale, best.scale), pick(is_better, next.offset, best.offset),
                pick(is_better, next.error, best.error)};
        }
        for (size_t i = 0; i < group; i++)
            codes[i] = code_in(&best, x[i], top);
        *FLOATS_AT(fit->scales, first) = best.scale;
        *FLOATS_AT(fit->offsets, first) = best.offset;
    }
}

LOOP void search_peak(struct fit *fit)
{
    static const float stretches[] = {0, -9, -8, -7, -6, -5, -4, -3, -2, -1,
                                      1, 2,  3,  4,  5,  6,  7,  8,  9};
    const size_t group = 16;
    GROUPS_EACH (first) {
        floats *x = FLOATS_AT(fit->turned, first * group),
               *codes = FLOATS_AT(fit->turned_codes, first * group);
        floats peak = find_peak(x, group), squares[16], cubes[16];
        for (size_t i = 0; i < group; i++) {
            squares[i] = x[i] * x[i];
            cubes[i] = squares[i] * x[i];
        }
        floats best_factor = {0}, scale = {0}, merit = {0};
        for (size_t step = 0; step < COUNT_OF(stretches); step++) {
            floats factor = -(32 + 0.1F * stretches[step]) / peak, sum_qx = {0}, sum_qq = {0};
#pragma GCC unroll 4
            for (size_t i = 0; i < group; i++) {
                floats code = nearest(factor * x[i], -32, 31);
                sum_qx += cubes[i] * code;
                sum_qq += squares[i] * code * code;
            }
            ints is_better = sum_qq > 0;
            if (step)
                is_better &= sum_qx * sum_qx > merit * sum_qq;
            best_factor = pick(is_better, factor, best_factor);
            scale = pick(is_better, sum_qx / sum_qq, scale);
            merit = pick(is_better, scale * sum_qx, merit);
        }
        ints is_void = magnitude(peak) < 1e-15F;
        for (size_t i = 0; i < group; i++)
            codes[i] = pick(is_void, all(0), nearest(best_factor * x[i], -32, 31) + 32);
        *FLOATS_AT(fit->scales, first) = pick(is_void, all(0), scale);
        *FLOATS_AT(fit->offsets, first) = all(0);
    }
}

LOOP void settle(struct fit *fit, size_t group, float bottom, float top)
{
    GROUPS_EACH (first) {
        floats *x = FLOATS_AT(fit->turned, first * group),
               *codes = FLOATS_AT(fit->turned_codes, first * group);
        floats scale = *FLOATS_AT(fit->scales, first), offset = *FLOATS_AT(fit->offsets, first);
        /* Where the scale has become 0, the search's codes stay. */
        for (size_t i = 0; i < group; i++)
            codes[i] =
                pick(scale != 0, nearest((x[i] - offset) / scale, bottom, top) - bottom, codes[i]);
        turn_back(fit, first, group);
    }
}

static const struct fitter fitter = {load_groups,  by_magnitude, by_peak, by_range,
                                     search_range, search_peak,  settle};
