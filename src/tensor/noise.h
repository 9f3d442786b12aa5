/* Values with a standard normal distribution. Each depends only on the seed and its position. */
#pragma once

#include "base/util.h"

void noise_draw(uint64_t seed, uint64_t first, float *values, size_t count);
