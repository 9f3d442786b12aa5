/*
 * The transform of Box and Muller, on hashes of the position. Staged noise is drawn again after a
 * resume, so no constant or step here may ever change.
 */
#include "tensor/noise.h"

#include "tensor/lanes.h"

/* A radius and an angle give two values. */
enum { GROUP = 2 * LANES, MANTISSA_BITS = 23 };

typedef uint32_t lane_words __attribute__((vector_size(sizeof(lanes))));

/* SplitMix64. */
static inline uint64_t key_of(uint64_t seed, uint64_t group)
{
    uint64_t key = seed + (group + 1) * 0x9E3779B97F4A7C15;
    key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9;
    key = (key ^ key >> 27) * 0x94D049BB133111EB;
    return key ^ key >> 31;
}

/* MurmurHash3's last step gives each lane bits of its own. */
LANES_LOOP void spread_key(uint32_t key, lane_words *spread)
{
    lane_words bits = key + (lane_words){0, 1, 2, 3, 4, 5, 6, 7} * 0x9E3779B9;
    bits = (bits ^ bits >> 16) * 0x85EBCA6B;
    bits = (bits ^ bits >> 13) * 0xC2B2AE35;
    *spread = bits ^ bits >> 16;
}

/* sqrt(-2 log(u)), where u = 2^k m, and log(m) = 2 atanh(s). */
LANES_LOOP void draw_radii(uint32_t key, lanes *radii)
{
    const int32_t one = 0x3F800000, root_of_half = 0x3F3504F3;
    lane_words random;
    spread_key(key, &random);
    lanes uniform = (__builtin_convertvector((lane_bits)(random >> 1), lanes) + 0.5f) * 0x1p-31f;
    lane_bits bits = (lane_bits)uniform + (one - root_of_half);
    lanes k = __builtin_convertvector((bits - one) >> MANTISSA_BITS, lanes);
    lanes m = (lanes)((bits & ((1 << MANTISSA_BITS) - 1)) + root_of_half);
    lanes s = (m - 1) / (m + 1), z = s * s;
    lanes squares =
        k * (float)(-2 * M_LN2) - s * (4 + z * (4.f / 3 + z * (4.f / 5 + z * (4.f / 7))));
    for (size_t lane = 0; lane < LANES; lane++)
        ((float *)radii)[lane] = sqrtf(((float *)&squares)[lane]);
}

/* The angles cover half of the circle, and one more bit chooses the half. */
LANES_LOOP void draw_group(uint64_t key, float *values)
{
    lanes radii;
    lane_words random;
    draw_radii((uint32_t)key, &radii);
    spread_key((uint32_t)(key >> 32), &random);
    lanes a = __builtin_convertvector((lane_bits)random | 1, lanes) * (float)(M_PI * 0x1p-32),
          z = a * a;
    lanes sine = z * (1.f / 362880 - z * (1.f / 39916800.f));
    sine = a * (1 - z * (1.f / 6 - z * (1.f / 120 - z * (1.f / 5040 - sine))));
    lanes cosine = z * (1.f / 40320 - z * (1.f / 3628800));
    cosine = 1 - z * (1.f / 2 - z * (1.f / 24 - z * (1.f / 720 - cosine)));
    LANES_AT(values) = radii * sine;
    LANES_AT(values + LANES) = (lanes)((lane_words)(radii * cosine) ^ random << 31);
}

LANES_LOOP void draw(uint64_t seed, uint64_t first, float *values, size_t count)
{
    for (size_t part; count; count -= part, first += part, values += part) {
        float group[GROUP];
        part = (size_t)min_u64(count, GROUP - first % GROUP);
        draw_group(key_of(seed, first / GROUP), part == GROUP ? values : group);
        if (part < GROUP)
            memcpy(values, group + first % GROUP, part * sizeof *values);
    }
}

LANES_WIDE void draw_wide(uint64_t seed, uint64_t first, float *values, size_t count)
{
    draw(seed, first, values, count);
}

void noise_draw(uint64_t seed, uint64_t first, float *values, size_t count)
{
    if (vectors_are_wide())
        draw_wide(seed, first, values, count);
    else
        draw(seed, first, values, count);
}
