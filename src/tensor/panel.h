/*
 * The inner loop of a low-rank product. Each sum is a chain of fused multiply-adds from zero, in
 * the order of the rank, so every version gives the same bits. Private to this layer.
 */
#pragma once

#include "base/util.h"

enum { PANEL = 32, PANEL_ROWS = 4 };

/* Multiplies PANEL_ROWS rows of `rank` floats by a panel, [rank, PANEL]. */
typedef void panel_kernel(const float *const left[PANEL_ROWS], const float *panel, size_t rank,
                          float *sums, size_t sums_stride);

/* The fastest that this processor has. */
panel_kernel *panel_choose_kernel(void);
