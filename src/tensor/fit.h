/*
 * Finds the scales and the codes of ggml's *groups*, the 16 or 32 values that share a scale. Each
 * group has one lane of a vector, so every sum goes in ggml's order at any width. Private to this
 * layer.
 */
#pragma once

#include "base/util.h"

/* The values that are fitted at a time. */
enum { FIT_BATCH = 512, MOST_GROUPS = FIT_BATCH / 16 };

/* A value is near scale * code + offset. */
struct fit {
    _Alignas(64) float turned[FIT_BATCH]; /* the values, with a lane for each group */
    float turned_codes[FIT_BATCH];
    float scales[MOST_GROUPS], offsets[MOST_GROUPS];
    uint8_t codes[FIT_BATCH];
};

struct fitter {
    /* Comes first. False if a value is NaN, or larger than any block type holds. */
    bool (*load)(struct fit *fit, const float *values, size_t group);

    /* These give the scales and the codes, which are at most `top`, for groups of 32. */
    void (*by_magnitude)(struct fit *fit, float top);
    void (*by_peak)(struct fit *fit, float top);
    void (*by_range)(struct fit *fit, float top);

    /* These give only the scales: for groups of 32 with offsets, and for groups of 16 without. */
    void (*search_range)(struct fit *fit, float top, float first_stretch, int trials);
    void (*search_peak)(struct fit *fit);
    /* Gives the codes for the scales as they were rounded, counting up from `bottom`. */
    void (*settle)(struct fit *fit, size_t group, float bottom, float top);
};
