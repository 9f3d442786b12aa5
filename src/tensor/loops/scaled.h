/* The loops of dequantising. */
#pragma once

#include "tensor/loops/convert.h"

enum lookup { AS_UNSIGNED, AS_SIGNED, AS_E4M3, AMONG_16, AMONG_256 };

LOOP size_t unpack_nibbles(const uint8_t *stream, enum field_order order, size_t count,
                           uint8_t *fields)
{
    enum { NIBBLES = 2 * sizeof(u8x16) };
    count = order == EVENS_FIRST ? 0 : count - count % NIBBLES;
    for (size_t i = 0; i < count; i += NIBBLES) {
        u8x16 bytes = *(const u8x16 *)(stream + i / 2);
        u8x16 low = bytes & 0xF, high = (u8x16)((u16x8)bytes >> 4) & 0xF;
        bool is_swapped = order == HIGH_FIRST;
        interleave((u8x16 *)(fields + i), is_swapped ? high : low, is_swapped ? low : high, 1);
    }
    return count;
}

INLINE struct step values_of(enum lookup lookup, const float *table, const uint8_t *codes)
{
    switch (lookup) {
    case AS_UNSIGNED:
        return load_unsigned(codes);
    case AS_SIGNED:
        return load_signed(codes);
    case AS_E4M3:
        return look_up_e4m3(table, codes);
    case AMONG_16:
        return look_up_nibbles(table, codes);
    default:
        return look_up(table, codes);
    }
}

INLINE void store_as(enum dtype_id to, struct step x, uint8_t *data)
{
    ints low_nans = magnitudes(x.low) > FLOAT_INF, high_nans = magnitudes(x.high) > FLOAT_INF;
    if (any(low_nans | high_nans)) {
        x.low = (floats)choose(low_nans, splat(FLOAT_NAN), (ints)x.low);
        x.high = (floats)choose(high_nans, splat(FLOAT_NAN), (ints)x.high);
    }
    if (to == DTYPE_BF16)
        store_16_bits(data, round_to_bf16(x.low), round_to_bf16(x.high));
    else if (to == DTYPE_F16)
        store_f16(data, x);
    else
        store_step(data, x);
}

/* The zeros, scales or biases for the step at `index`, which lies in `block`. */
INLINE struct step fetch(const float *from, const uint32_t *slots, size_t index, uint64_t block)
{
    if (slots)
        return (struct step){gather(from, slots + index), gather(from, slots + index + FLOATS)};
    floats all = from[block] - (floats){0};
    return (struct step){all, all};
}

INLINE void decode_steps(struct scaled_run run, enum lookup lookup, enum dtype_id to, uint8_t *data)
{
    uint64_t block = run.first / run.block, left = run.block - run.first % run.block;
    size_t step_size = (size_t)STEP * (to == DTYPE_F32 ? 4 : 2);
    const float *table = run.codebook->values;
    for (size_t i = 0; i + STEP <= run.count; i += STEP, data += step_size) {
        struct step x = values_of(lookup, table, run.codes + i);
        struct step zeros = fetch(run.zeros, run.slots, i, block);
        struct step scales = fetch(run.scales, run.slots, i, block);
        if (run.divides) {
            x.low = (x.low - zeros.low) / scales.low * run.factor;
            x.high = (x.high - zeros.high) / scales.high * run.factor;
        } else {
            x.low = (x.low - zeros.low) * scales.low * run.factor;
            x.high = (x.high - zeros.high) * scales.high * run.factor;
        }
        if (run.divisors && run.divisors_multiply) {
            x.low *= *(const floats *)(run.divisors + i);
            x.high *= *(const floats *)(run.divisors + i + FLOATS);
        } else if (run.divisors) {
            x.low /= *(const floats *)(run.divisors + i);
            x.high /= *(const floats *)(run.divisors + i + FLOATS);
        }
        if (run.biases) {
            struct step biases = fetch(run.biases, run.slots, i, block);
            store_as(to, x, data);
            x = load_step((struct elements){to, data}, 0);
            x.low += biases.low;
            x.high += biases.high;
        }
        store_as(to, x, data);
        left -= STEP;
        if (!left) {
            left = run.block;
            block++;
        }
    }
}

/* Each call has its own constants, so that the compiler makes a loop without these choices. */
INLINE void decode_to(const struct scaled_run *run, enum dtype_id to, uint8_t *data)
{
    const struct dtype *from = run->codebook->dtype;
    if (!from || from->bits == 4)
        decode_steps(*run, AMONG_16, to, data);
    else if (from->id == DTYPE_U8)
        decode_steps(*run, AS_UNSIGNED, to, data);
    else if (from->id == DTYPE_I8)
        decode_steps(*run, AS_SIGNED, to, data);
    else if (from->id == DTYPE_F8_E4M3)
        decode_steps(*run, AS_E4M3, to, data);
    else
        decode_steps(*run, AMONG_256, to, data);
}

LOOP size_t decode_scaled_run(const struct scaled_run *run, const struct dtype *to, void *data)
{
    if (!run->slots && (run->first % STEP || run->block % STEP))
        return 0;
    if (to->id == DTYPE_BF16)
        decode_to(run, DTYPE_BF16, data);
    else if (to->id == DTYPE_F16)
        decode_to(run, DTYPE_F16, data);
    else if (to->id == DTYPE_F32)
        decode_to(run, DTYPE_F32, data);
    else
        return 0;
    return whole_steps(run->count);
}
