#include <math.h>

#include "base/byte_order.h"
#include "tensor/blocks.h"
#include "tensor/lanes.h"

/* Sixteen values share a scale in the finest of the types. */
enum { RUN = 16, MOST_RUNS = LARGEST_BLOCK / RUN };
/* The F16 numbers of this many blocks are widened together. */
enum { BATCH = 32 };

/* A value is code * (scale * times) + (offset * shift), where the first of each is the block's. */
struct unpacked {
    int8_t codes[LARGEST_BLOCK];
    float times[MOST_RUNS], shifts[MOST_RUNS];
};

typedef void unpacker(const uint8_t *restrict block, struct unpacked *restrict to);

static const int8_t nonlinear[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                     1,    13,   25,  38,  53,  69,  89,  113};
static const int8_t doubled_e2m1[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

/* Each of `size` bytes has a field of each of several rows of codes, the first in its low bits. */
LANES_LOOP void add_fields(int8_t *restrict codes, const uint8_t *restrict bytes, size_t size,
                           unsigned bits, unsigned place)
{
#pragma GCC unroll 8
    for (unsigned row = 0, rows = 8 / bits; row < rows; row++)
        for (size_t i = 0; i < size; i++)
            codes[row * size + i] =
                (int8_t)(codes[row * size + i] +
                         ((bytes[i] >> row * bits & ((1 << bits) - 1)) << place));
}

static void add_fifth_bits(int8_t *restrict codes, const uint8_t *restrict bits)
{
    for (size_t i = 0; i < 32; i++)
        codes[i] = (int8_t)(codes[i] + ((bits[i / 8] >> i % 8 & 1) << 4));
}

static void look_up(int8_t *restrict codes, const uint8_t *restrict bytes, const int8_t *table)
{
    for (size_t i = 0; i < 16; i++) {
        codes[i] = table[bytes[i] & 15];
        codes[i + 16] = table[bytes[i] >> 4];
    }
}

static void unpack_q4_0(const uint8_t *restrict block, struct unpacked *restrict to)
{
    memset(to->codes, -8, 32);
    add_fields(to->codes, block + 2, 16, 4, 0);
}

static void unpack_q4_1(const uint8_t *restrict block, struct unpacked *restrict to)
{
    memset(to->codes, 0, 32);
    add_fields(to->codes, block + 4, 16, 4, 0);
}

static void unpack_q5_0(const uint8_t *restrict block, struct unpacked *restrict to)
{
    memset(to->codes, -16, 32);
    add_fields(to->codes, block + 6, 16, 4, 0);
    add_fifth_bits(to->codes, block + 2);
}

static void unpack_q5_1(const uint8_t *restrict block, struct unpacked *restrict to)
{
    unpack_q4_1(block + 4, to);
    add_fifth_bits(to->codes, block + 4);
}

static void unpack_q8_0(const uint8_t *restrict block, struct unpacked *restrict to)
{
    memcpy(to->codes, block + 2, 32);
}

static void unpack_iq4_nl(const uint8_t *restrict block, struct unpacked *restrict to)
{
    look_up(to->codes, block + 2, nonlinear);
}

static void unpack_mxfp4(const uint8_t *restrict block, struct unpacked *restrict to)
{
    look_up(to->codes, block + 1, doubled_e2m1);
    to->times[0] = to->times[1] = ldexpf(1, block[0] - 128);
}

LANES_LOOP void add_pairs_of_bits(int8_t *restrict codes, const uint8_t *restrict bytes,
                                  unsigned place)
{
    add_fields(codes, bytes, 32, 2, place);
    add_fields(codes + 128, bytes + 32, 32, 2, place);
}

static void unpack_q2_k(const uint8_t *restrict block, struct unpacked *restrict to)
{
    memset(to->codes, 0, 256);
    add_pairs_of_bits(to->codes, block + 16, 0);
    for (size_t run = 0; run < MOST_RUNS; run++) {
        to->times[run] = (float)(block[run] & 15);
        to->shifts[run] = -(float)(block[run] >> 4);
    }
}

static void unpack_q3_k(const uint8_t *restrict block, struct unpacked *restrict to)
{
    memset(to->codes, -4, 256);
    add_pairs_of_bits(to->codes, block + 32, 0);
    add_fields(to->codes, block, 32, 1, 2);
    int8_t times[MOST_RUNS] = {0};
    add_fields(times, block + 96, 8, 4, 0);
    add_fields(times, block + 104, 4, 2, 4);
    for (size_t run = 0; run < MOST_RUNS; run++)
        to->times[run] = (float)(times[run] - 32);
}

LANES_LOOP void unpack_nibbles_and_sixes(const uint8_t *restrict nibbles,
                                         const uint8_t *restrict sixes,
                                         struct unpacked *restrict to)
{
    memset(to->codes, 0, 256);
    for (size_t pair = 0; pair < 4; pair++)
        add_fields(to->codes + 64 * pair, nibbles + 32 * pair, 32, 4, 0);
    for (size_t j = 0; j < 8; j++) {
        int times = j < 4 ? sixes[j] & 63 : (sixes[j + 4] & 15) | sixes[j - 4] >> 6 << 4;
        int shift = j < 4 ? sixes[j + 4] & 63 : sixes[j + 4] >> 4 | sixes[j] >> 6 << 4;
        to->times[2 * j] = to->times[2 * j + 1] = (float)times;
        to->shifts[2 * j] = to->shifts[2 * j + 1] = -(float)shift;
    }
}

static void unpack_q4_k(const uint8_t *restrict block, struct unpacked *restrict to)
{
    unpack_nibbles_and_sixes(block + 16, block + 4, to);
}

static void unpack_q5_k(const uint8_t *restrict block, struct unpacked *restrict to)
{
    unpack_nibbles_and_sixes(block + 48, block + 4, to);
    add_fields(to->codes, block + 16, 32, 1, 4);
}

static void unpack_q6_k(const uint8_t *restrict block, struct unpacked *restrict to)
{
    memset(to->codes, -32, 256);
    add_fields(to->codes, block, 64, 4, 0);
    add_fields(to->codes + 128, block + 64, 64, 4, 0);
    add_pairs_of_bits(to->codes, block + 128, 4);
    for (size_t run = 0; run < MOST_RUNS; run++)
        to->times[run] = (int8_t)block[192 + run];
}

static void unpack_iq4_xs(const uint8_t *restrict block, struct unpacked *restrict to)
{
    for (size_t j = 0; j < 8; j++) {
        look_up(to->codes + 32 * j, block + 8 + 16 * j, nonlinear);
        int low = block[4 + j / 2] >> j % 2 * 4 & 15, high = block[2 + j / 4] >> j % 4 * 2 & 3;
        to->times[2 * j] = to->times[2 * j + 1] = (float)(low + 16 * high - 32);
    }
}

enum { NOWHERE = -1 };

static const struct layout {
    unpacker *unpack;
    int scale_at, offset_at; /* where the block has these, as F16 */
} layouts[DTYPE_COUNT] = {
    [DTYPE_Q4_0] = {unpack_q4_0, 0, NOWHERE},
    [DTYPE_Q4_1] = {unpack_q4_1, 0, 2},
    [DTYPE_Q5_0] = {unpack_q5_0, 0, NOWHERE},
    [DTYPE_Q5_1] = {unpack_q5_1, 0, 2},
    [DTYPE_Q8_0] = {unpack_q8_0, 0, NOWHERE},
    [DTYPE_Q2_K] = {unpack_q2_k, 80, 82},
    [DTYPE_Q3_K] = {unpack_q3_k, 108, NOWHERE},
    [DTYPE_Q4_K] = {unpack_q4_k, 0, 2},
    [DTYPE_Q5_K] = {unpack_q5_k, 0, 2},
    [DTYPE_Q6_K] = {unpack_q6_k, 208, NOWHERE},
    [DTYPE_IQ4_NL] = {unpack_iq4_nl, 0, NOWHERE},
    [DTYPE_IQ4_XS] = {unpack_iq4_xs, 0, NOWHERE},
    [DTYPE_MXFP4] = {unpack_mxfp4, NOWHERE, NOWHERE},
};

bool blocks_can_decode(const struct dtype *dtype)
{
    return dtype_has_blocks(dtype) && layouts[dtype->id].unpack;
}

static void load_halves(const struct dtype *dtype, const uint8_t *blocks, size_t count, int at,
                        uint16_t absent, float values[static BATCH])
{
    uint8_t halves[BATCH][2] = {0};
    for (size_t i = 0; i < count; i++, blocks += dtype->block_size)
        store_little_endian(halves[i], 2,
                            at == NOWHERE ? absent : load_little_endian(blocks + at, 2));
    decode_f32(&dtypes[DTYPE_F16], halves, BATCH, values);
}

static void scale_codes(const struct unpacked *restrict from, size_t count, float scale,
                        float offset, float *restrict values)
{
    for (size_t run = 0; run < count / RUN; run++) {
        float step = scale * from->times[run], start = offset * from->shifts[run];
        for (size_t i = 0; i < RUN; i++)
            values[run * RUN + i] = step * (float)from->codes[run * RUN + i] + start;
    }
    /* Processors differ in the NaN that they make. */
    if (!isfinite(scale + offset))
        for (size_t i = 0; i < count; i++)
            values[i] = isnan(values[i]) ? NAN : values[i];
}

bool blocks_check_absent(const struct dtype *dtype, const char *name)
{
    return !dtype_has_blocks(dtype) ||
           REFUSE("\"%.200s\" is %s, whose values share their scales; first `stfs cast` it to F32, "
                  "which takes no space on a mount",
                  name, dtype->name);
}

void blocks_decode(const struct dtype *dtype, const void *data, size_t count, float *values)
{
    /* These change no value, not even the sign of a zero. */
    enum { HALF_ONE = 0x3C00, HALF_MINUS_ZERO = 0x8000 };
    assert(blocks_can_decode(dtype) && count % dtype->block == 0);
    const struct layout *layout = &layouts[dtype->id];
    const uint8_t *block = data;
    struct unpacked unpacked;
    for (size_t run = 0; run < MOST_RUNS; run++)
        unpacked.times[run] = unpacked.shifts[run] = 1;
    for (size_t left = count / dtype->block, batch; left; left -= batch) {
        float scales[BATCH], offsets[BATCH];
        batch = (size_t)min_u64(left, BATCH);
        load_halves(dtype, block, batch, layout->scale_at, HALF_ONE, scales);
        load_halves(dtype, block, batch, layout->offset_at, HALF_MINUS_ZERO, offsets);
        for (size_t i = 0; i < batch; i++, block += dtype->block_size, values += dtype->block) {
            layout->unpack(block, &unpacked);
            scale_codes(&unpacked, dtype->block, scales[i], offsets[i], values);
        }
    }
}
