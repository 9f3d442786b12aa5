#include "tensor/drop.h"

#include <math.h>

#include "tensor/lanes.h"
#include "tensor/scan.h"

typedef uint32_t lane_words __attribute__((vector_size(4 * LANES)));

/* The last steps of MurmurHash3, for one word or for lanes of them. */
#define MIX(word)                                                                                  \
    ((word) = ((word) ^ (word) >> 16) * 0x85ebca6b, (word) = ((word) ^ (word) >> 13) * 0xc2b2ae35, \
     (word) ^= (word) >> 16)
/* Stages store the seed and not the choice, so this never changes. */
#define HASH(word, seed) \
    ((word) += (uint32_t)(seed), MIX(word), (word) ^= (uint32_t)((seed) >> 32), MIX(word))

struct drop drop_keeping(double density, uint64_t seed)
{
    return (struct drop){seed, (uint32_t)(density * UINT32_MAX)};
}

bool drop_keeps(struct drop drop, uint64_t index)
{
    uint32_t word = (uint32_t)index;
    HASH(word, drop.seed);
    return word <= drop.bound;
}

LANES_LOOP void drop_lanes(struct drop drop, uint64_t first, size_t count, float *values)
{
    lane_words index = (lane_words){0, 1, 2, 3, 4, 5, 6, 7} + (uint32_t)first;
    for (size_t i = 0; i < count; i += LANES, index += LANES) {
        lane_words words = index;
        HASH(words, drop.seed);
        LANES_AT(values + i) = LANES_WHERE(words <= drop.bound, LANES_AT(values + i));
    }
}

LANES_WIDE void drop_lanes_widely(struct drop drop, uint64_t first, size_t count, float *values)
{
    drop_lanes(drop, first, count, values);
}

void drop_values(struct drop drop, uint64_t first, size_t count, float *values)
{
    if (vectors_are_wide())
        drop_lanes_widely(drop, first, count, values);
    else
        drop_lanes(drop, first, count, values);
}

struct norms {
    const struct dtype *other, *base;
    struct drop drop;
    double all, kept;
};

static double sum_lanes(const float *values, size_t count)
{
    lanes sums = {0};
    double sum = 0;
    for (size_t i = 0; i < count; i += LANES)
        sums += LANES_AT(values + i);
    for (size_t i = 0; i < LANES; i++)
        sum += sums[i];
    return sum;
}

static void add_norms(void *state, struct scan_block block)
{
    struct norms *norms = state;
    float values[SCAN_BLOCK] = {0}, base[SCAN_BLOCK] = {0};
    floats_load(norms->other, block.a, block.count, values);
    floats_load(norms->base, block.b, block.count, base);
    for (size_t i = 0; i < block.count; i += LANES) {
        lanes value = LANES_AT(values + i), from = LANES_AT(base + i);
        LANES_AT(values + i) = LANES_WHERE((value != from) & INT32_MAX, value - from);
    }
    norms->all += sum_lanes(values, block.count);
    drop_values(norms->drop, block.first, block.count, values);
    norms->kept += sum_lanes(values, block.count);
}

static void merge_norms(void *state, const void *later)
{
    ((struct norms *)state)->all += ((const struct norms *)later)->all;
    ((struct norms *)state)->kept += ((const struct norms *)later)->kept;
}

bool drop_find_gain(const struct tensor_reader *other, const struct tensor_reader *base,
                    struct drop drop, double *gain)
{
    struct norms norms = {other->spec->dtype, base->spec->dtype, drop};
    if (!scan_run(&(struct scan){other, base, add_norms, &norms, SCAN_STORED_PARTS, merge_norms,
                                 sizeof norms}))
        return false;
    *gain = norms.all / norms.kept;
    /* Nothing is kept, or an input has Inf or NaN, which the merge then reports. */
    if (!(*gain < 1e20))
        *gain = 1;
    return true;
}
