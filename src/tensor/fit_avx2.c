#include "tensor/fit.h"

#ifdef __x86_64__

#include <immintrin.h>

#define FITTER avx2_fitter
#define WIDTH 8
#define TARGET __attribute__((target("avx2")))
#define LEAST _mm256_min_ps
#define GREATEST _mm256_max_ps
#define ROOT _mm256_sqrt_ps

#include "tensor/fit_lanes.h"

#endif
