/* The loops of decoding and casting. */
#pragma once

#include "tensor/loops/rounding.h"

/* Elements of whole bytes that a float holds exactly. */
struct elements {
    enum dtype_id id;
    const uint8_t *data;
    const float *table;
};

static bool open_elements(const struct dtype *dtype, const void *data, struct elements *from)
{
    *from = (struct elements){dtype->id, data, dtype->bits == 8 ? float_format_table(dtype) : NULL};
    return dtype->bits >= 8 && dtype->bits <= 32;
}

INLINE struct step load_step(struct elements from, size_t index)
{
    if (from.id == DTYPE_BF16)
        return load_bf16(from.data + 2 * index);
    if (from.id == DTYPE_F16)
        return load_f16(from.data + 2 * index);
    if (from.id != DTYPE_F32)
        return look_up(from.table, from.data + index);
    const floats *values = (const floats *)(from.data + 4 * index);
    return (struct step){values[0], values[1]};
}

INLINE void store_step(void *data, struct step values)
{
    ((floats *)data)[0] = values.low;
    ((floats *)data)[1] = values.high;
}

INLINE uint64_t add_lanes(ints counts)
{
    uint64_t total = 0;
    for (size_t i = 0; i < FLOATS; i++)
        total += (uint32_t)counts[i];
    return total;
}

LOOP size_t decode_floats(const struct dtype *dtype, const void *data, size_t count, float *values)
{
    struct elements from;
    count = open_elements(dtype, data, &from) ? whole_steps(count) : 0;
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i += STEP)
        store_step(values + i, load_step(from, i));
    return count;
}

LOOP size_t decode_doubles(const struct dtype *dtype, const void *data, size_t count,
                           double *values)
{
    struct elements from;
    count = open_elements(dtype, data, &from) ? whole_steps(count) : 0;
    for (size_t i = 0; i < count; i += STEP) {
        struct step step = load_step(from, i);
        widen(step.low, (doubles *)(values + i));
        widen(step.high, (doubles *)(values + i + FLOATS));
    }
    return count;
}

/* The usual cast, which needs no care for specials. Stops short of a value that is out of range. */
INLINE size_t convert_to_16_bits(struct elements from, enum dtype_id to, uint8_t *converted,
                                 size_t count)
{
    int32_t largest = to == DTYPE_BF16 ? FLOAT_INF - 0x8001 : 0x477FEFFF;
    size_t i = 0;
    for (; i < count; i += STEP) {
        struct step step = load_step(from, i);
        if (any((magnitudes(step.low) > largest) | (magnitudes(step.high) > largest)))
            break;
        if (to == DTYPE_BF16)
            store_16_bits(converted + 2 * i, round_to_bf16(step.low), round_to_bf16(step.high));
        else
            store_f16(converted + 2 * i, step);
    }
    return i;
}

LOOP size_t convert(const struct dtype *dtype, const void *data, const struct dtype *to,
                    void *converted, size_t count, uint64_t *overflowed)
{
    struct elements from;
    struct float_format format = float_formats[to->id];
    unsigned bits = to->bits;
    if (!open_elements(dtype, data, &from) || bits < 8 || !format.sign)
        return 0;
    count = whole_steps(count);
    size_t i = to->id == DTYPE_BF16  ? convert_to_16_bits(from, DTYPE_BF16, converted, count)
               : to->id == DTYPE_F16 ? convert_to_16_bits(from, DTYPE_F16, converted, count)
                                     : 0;
    ints lost = {0};
    for (uint8_t *codes = converted; i < count; i += STEP) {
        struct step step = load_step(from, i);
        ints low = encode_floats(format, step.low, &lost);
        ints high = encode_floats(format, step.high, &lost);
        if (bits == 32)
            store_step(codes + 4 * i, (struct step){(floats)low, (floats)high});
        else if (bits == 16)
            store_16_bits(codes + 2 * i, low, high);
        else
            store_8_bits(codes + i, low, high);
    }
    *overflowed += add_lanes(lost);
    return count;
}

LOOP size_t count_extremes(const struct dtype *dtype, const void *data, size_t count, float limit,
                           float upper_limit, struct extremes *found)
{
    struct elements from;
    if (!open_elements(dtype, data, &from))
        return 0;
    /* The bits of floats without a sign are in the order of their values. */
    ints limits = (ints)((floats){0} + limit), zeros = {0}, infinite = {0}, above = {0};
    ints upper_limits = (ints)((floats){0} + upper_limit), large = {0};
    count = whole_steps(count);
    for (size_t i = 0; i < count; i += STEP) {
        struct step step = load_step(from, i);
        ints low = magnitudes(step.low), high = magnitudes(step.high);
        zeros -= (low == 0) + (high == 0);
        infinite -= (low == FLOAT_INF) + (high == FLOAT_INF);
        above -= (low > limits) + (high > limits);
        large -= (low > upper_limits) + (high > upper_limits);
    }
    *found = (struct extremes){add_lanes(zeros), add_lanes(infinite),
                               count - add_lanes(above) - add_lanes(zeros), add_lanes(large)};
    return count;
}
