#include <math.h>

#include "tensor/blocks.h"
#include "tensor/element.h"
#include "tensor/fit.h"
#include "tensor/lanes.h"

enum { SMALL_BLOCKS = FIT_BATCH / 32, LARGE_BLOCKS = FIT_BATCH / LARGEST_BLOCK };

struct batch {
    struct fit fit;
    const struct fitter *fitter;
    const struct dtype *dtype;
    bool overflowed;
    uint8_t bytes[SMALL_BLOCKS * 34];
};

static uint8_t *block_at(struct batch *batch, size_t block)
{
    return batch->bytes + block * batch->dtype->block_size;
}

/* Gives each block its number as F16, and rounds the numbers so. */
static void store_halves(struct batch *batch, size_t at, float numbers[static SMALL_BLOCKS])
{
    uint8_t halves[SMALL_BLOCKS][2];
    convert_floats(&dtypes[DTYPE_F32], numbers, &dtypes[DTYPE_F16], halves, SMALL_BLOCKS);
    decode_f32(&dtypes[DTYPE_F16], halves, SMALL_BLOCKS, numbers);
    for (size_t block = 0; block < FIT_BATCH / batch->dtype->block; block++) {
        memcpy(block_at(batch, block) + at, halves[block], 2);
        batch->overflowed |= !isfinite(numbers[block]);
    }
}

/* Each of `size` bytes gets a field of each of several rows of codes, the first in its low bits. */
LANES_LOOP void pack_fields(uint8_t *restrict bytes, const uint8_t *restrict codes, size_t size,
                            unsigned bits, unsigned place)
{
    uint64_t mask = UINT64_MAX / 0xFF * ((1U << bits) - 1);
    for (size_t i = 0; i < size; i += sizeof mask) {
        uint64_t packed = 0, eight;
#pragma GCC unroll 8
        for (unsigned row = 0, rows = 8 / bits; row < rows; row++) {
            memcpy(&eight, codes + row * size + i, sizeof eight);
            packed |= (eight >> place & mask) << row * bits;
        }
        memcpy(bytes + i, &packed, sizeof packed);
    }
}

static void pack_fifth_bits(uint8_t *bits, const uint8_t *codes)
{
    /* The product gathers the low bits of eight bytes in its top one. */
    for (size_t i = 0; i < 4; i++) {
        uint64_t eight = element_load(codes, 64, i);
        bits[i] = (uint8_t)((eight >> 4 & UINT64_MAX / 0xFF) * 0x0102040810204080 >> 56);
    }
}

static void encode_q8_0(struct batch *batch, float top)
{
    batch->fitter->by_magnitude(&batch->fit, top);
    store_halves(batch, 0, batch->fit.scales);
    for (size_t block = 0; block < SMALL_BLOCKS; block++)
        memcpy(block_at(batch, block) + 2, batch->fit.codes + 32 * block, 32);
}

/* The nibbles end a block, behind any fifth bits. */
static void pack_small(struct batch *batch, float top)
{
    store_halves(batch, 0, batch->fit.scales);
    for (size_t block = 0; block < SMALL_BLOCKS; block++) {
        uint8_t *nibbles = block_at(batch, block + 1) - 16;
        pack_fields(nibbles, batch->fit.codes + 32 * block, 16, 4, 0);
        if (top > 15)
            pack_fifth_bits(nibbles - 4, batch->fit.codes + 32 * block);
    }
}

static void encode_centred(struct batch *batch, float top)
{
    batch->fitter->by_peak(&batch->fit, top);
    pack_small(batch, top);
}

static void encode_shifted(struct batch *batch, float top)
{
    batch->fitter->by_range(&batch->fit, top);
    store_halves(batch, 2, batch->fit.offsets);
    pack_small(batch, top);
}

/* To nearest even, by the bits of a sum that has none for a fraction. Any value gives a number. */
static int nearest_int(float value)
{
    uint32_t bits;
    value += 0x1.8p23F;
    memcpy(&bits, &value, sizeof bits);
    return (int)(bits & 0x7FFFFF) - 0x400000;
}

/* Rounds a number of each group to six bits of its block's F16, which lacks their `sign`. */
static void round_to_sixes(struct batch *batch, size_t at, float sign, float *numbers,
                           uint8_t sixes[static SMALL_BLOCKS])
{
    float units[SMALL_BLOCKS] = {0};
    for (size_t block = 0; block < LARGE_BLOCKS; block++) {
        float largest = 0;
        for (size_t j = 8 * block; j < 8 * block + 8; j++)
            largest = sign * numbers[j] > largest ? sign * numbers[j] : largest;
        float factor = largest > 0 ? 63 / largest : 0;
        for (size_t j = 8 * block; j < 8 * block + 8; j++)
            sixes[j] = (uint8_t)min_u64((uint8_t)nearest_int(factor * (sign * numbers[j])), 63);
        units[block] = largest / 63;
    }
    store_halves(batch, at, units);
    for (size_t j = 0; j < SMALL_BLOCKS; j++)
        numbers[j] = sign * (units[j / 8] * (float)sixes[j]);
}

static void pack_sixes(uint8_t *bytes, const uint8_t *times, const uint8_t *shifts)
{
    for (size_t j = 0; j < 4; j++) {
        bytes[j] = (uint8_t)(times[j] | times[j + 4] >> 4 << 6);
        bytes[j + 4] = (uint8_t)(shifts[j] | shifts[j + 4] >> 4 << 6);
        bytes[j + 8] = (uint8_t)((times[j + 4] & 15) | shifts[j + 4] << 4);
    }
}

static void encode_q4_or_q5_k(struct batch *batch, float top)
{
    struct fit *fit = &batch->fit;
    bool has_fifth = top > 15;
    uint8_t times[SMALL_BLOCKS], shifts[SMALL_BLOCKS];
    batch->fitter->search_range(fit, top, has_fifth ? -0.5F : -1, has_fifth ? 16 : 21);
    round_to_sixes(batch, 0, 1, fit->scales, times);
    round_to_sixes(batch, 2, -1, fit->offsets, shifts);
    batch->fitter->settle(fit, 32, 0, top);
    for (size_t block = 0; block < LARGE_BLOCKS; block++) {
        const uint8_t *codes = fit->codes + LARGEST_BLOCK * block;
        uint8_t *bytes = block_at(batch, block), *nibbles = block_at(batch, block + 1) - 128;
        pack_sixes(bytes + 4, times + 8 * block, shifts + 8 * block);
        if (has_fifth)
            pack_fields(bytes + 16, codes, 32, 1, 4);
        for (size_t pair = 0; pair < 4; pair++)
            pack_fields(nibbles + 32 * pair, codes + 64 * pair, 32, 4, 0);
    }
}

static void encode_q6_k(struct batch *batch, float top)
{
    struct fit *fit = &batch->fit;
    float units[SMALL_BLOCKS] = {0};
    bool is_void[LARGE_BLOCKS];
    batch->fitter->search_peak(fit);
    for (size_t block = 0; block < LARGE_BLOCKS; block++) {
        float *scales = fit->scales + 16 * block, peak = 0;
        for (size_t j = 0; j < 16; j++)
            peak = fabsf(scales[j]) > fabsf(peak) ? scales[j] : peak;
        is_void[block] = fabsf(peak) < 1e-15F;
        float factor = is_void[block] ? 1 : -128 / peak;
        units[block] = 1 / factor;
        for (size_t j = 0; j < 16; j++) {
            int times = nearest_int(factor * scales[j]);
            times = times < INT8_MAX ? times : INT8_MAX;
            block_at(batch, block)[192 + j] = (uint8_t)times;
            scales[j] = (float)times;
        }
    }
    store_halves(batch, 208, units);
    for (size_t j = 0; j < MOST_GROUPS; j++)
        fit->scales[j] *= units[j / 16];
    batch->fitter->settle(fit, 16, -top - 1, top);
    for (size_t block = 0; block < LARGE_BLOCKS; block++) {
        uint8_t *bytes = block_at(batch, block);
        for (size_t half = 0; half < 2; half++) {
            const uint8_t *codes = fit->codes + LARGEST_BLOCK * block + 128 * half;
            pack_fields(bytes + 64 * half, codes, 64, 4, 0);
            pack_fields(bytes + 128 + 32 * half, codes, 32, 2, 4);
        }
        if (is_void[block])
            memset(bytes, 0, batch->dtype->block_size);
    }
}

static const struct encoder {
    void (*encode)(struct batch *batch, float top);
    float top;      /* the largest code */
    unsigned group; /* how many values share a scale */
    float reach;    /* about how many times its F16 scale the largest magnitude of a block is */
} encoders[DTYPE_COUNT] = {
    [DTYPE_Q8_0] = {encode_q8_0, 127, 32, 127},
    [DTYPE_Q4_0] = {encode_centred, 15, 32, 8},
    [DTYPE_Q5_0] = {encode_centred, 31, 32, 16},
    [DTYPE_Q4_1] = {encode_shifted, 15, 32, 8},
    [DTYPE_Q5_1] = {encode_shifted, 31, 32, 16},
    [DTYPE_Q4_K] = {encode_q4_or_q5_k, 15, 32, 8 * 63},
    [DTYPE_Q5_K] = {encode_q4_or_q5_k, 31, 32, 16 * 63},
    [DTYPE_Q6_K] = {encode_q6_k, 31, 16, 32 * 128},
};

bool blocks_can_encode(const struct dtype *dtype)
{
    return dtype_has_blocks(dtype) && encoders[dtype->id].encode;
}

float blocks_least_peak(const struct dtype *dtype)
{
    return 0x1p-24F * encoders[dtype->id].reach;
}

static bool refuse_values(const struct dtype *dtype, const float *values)
{
    float peak = 0;
    for (size_t i = 0; i < FIT_BATCH; i++) {
        if (!isfinite(values[i]))
            return FAIL(EDOM, "%s cannot hold %s", dtype->name, isnan(values[i]) ? "NaN" : "Inf");
        peak = fabsf(values[i]) > fabsf(peak) ? values[i] : peak;
    }
    return FAIL(EDOM, "%s cannot hold %g, since its scales are F16", dtype->name, peak);
}

bool blocks_encode(const struct dtype *dtype, const float *values, size_t count, void *data)
{
    assert(blocks_can_encode(dtype) && count % dtype->block == 0);
    assert(dtype_size(dtype, FIT_BATCH) <= sizeof((struct batch){0}).bytes);
    const struct encoder *encoder = &encoders[dtype->id];
    struct batch batch = {.fitter = inner_loops()->fitter, .dtype = dtype};
    float padded[FIT_BATCH] = {0};
    for (size_t done = 0; done < count; done += FIT_BATCH) {
        size_t part = bytes_within(count, done, FIT_BATCH);
        const float *from = values + done;
        if (part < FIT_BATCH)
            from = memcpy(padded, from, part * sizeof *from);
        if (!batch.fitter->load(&batch.fit, from, encoder->group))
            return refuse_values(dtype, from);
        encoder->encode(&batch, encoder->top);
        if (batch.overflowed)
            return refuse_values(dtype, from);
        memcpy((char *)data + dtype_size(dtype, done), batch.bytes, dtype_size(dtype, part));
    }
    return true;
}
