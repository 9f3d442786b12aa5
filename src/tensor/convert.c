#include "tensor/convert.h"

#include <float.h>

#include "tensor/element.h"
#include "tensor/float_format.h"
#include "tensor/vector.h"

/* Values on their way between two dtypes. Even, so that F4 blocks start on whole bytes. */
enum { BLOCK = 512 };

bool convert_check_decodable(const struct dtype *dtype)
{
    if (dtype_has_blocks(dtype))
        return FAIL(ENOTSUP, "stfs cannot decode the values of %s", dtype->name);
    if (dtype->kind != KIND_OPAQUE && dtype->bits != 6)
        return true;
    return FAIL(ENOTSUP, "%s values cannot be decoded: %s", dtype->name,
                dtype->kind == KIND_OPAQUE ? "this version of stfs does not know the dtype"
                                           : "the format does not say how they are packed");
}

static float float_from_bits(uint64_t code)
{
    uint32_t bits = (uint32_t)code;
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static float decode_half(uint64_t code)
{
    uint64_t sign = (code & 0x8000) << 16, magnitude = code & 0x7FFF;
    /* As F16C does: a NaN keeps its payload and turns quiet. */
    if (magnitude > float_formats[DTYPE_F16].overflow)
        return float_from_bits(sign | float_formats[DTYPE_F32].nan | magnitude << 13);
    return (float)float_format_decode(&float_formats[DTYPE_F16], (uint32_t)code);
}

void decode_f32(const struct dtype *dtype, const void *data, size_t count, float *values)
{
    size_t i = inner_loops()->decode_f32(dtype, data, count, values);
    switch (dtype->id) {
    case DTYPE_F32:
        for (; i < count; i++)
            values[i] = float_from_bits(element_load(data, 32, i));
        break;
    case DTYPE_BF16:
        for (; i < count; i++)
            values[i] = float_from_bits(element_load(data, 16, i) << 16);
        break;
    case DTYPE_F16:
        for (; i < count; i++)
            values[i] = decode_half(element_load(data, 16, i));
        break;
    default:
        for (const float *table = float_format_table(dtype); i < count; i++)
            values[i] = table[element_load(data, dtype->bits, i)];
    }
}

static void widen_floats(const struct dtype *dtype, const uint8_t *data, size_t count,
                         double *values)
{
    size_t done = inner_loops()->decode_f64(dtype, data, count, values);
    while (done < count) {
        float block[BLOCK];
        size_t step = (size_t)min_u64(BLOCK, count - done);
        decode_f32(dtype, data + dtype_size(dtype, done), step, block);
        for (size_t i = 0; i < step; i++)
            values[done + i] = block[i];
        done += step;
    }
}

void decode_f64(const struct dtype *dtype, const void *data, size_t count, double *values)
{
    unsigned bits = dtype->bits;
    if (dtype->id == DTYPE_F64) {
        memcpy(values, data, count * sizeof *values);
    } else if (dtype->kind == KIND_FLOAT) {
        widen_floats(dtype, data, count, values);
    } else if (dtype->kind == KIND_COMPLEX) {
        widen_floats(&dtypes[DTYPE_F32], data, 2 * count, values);
    } else if (dtype->kind == KIND_BOOL) {
        for (size_t i = 0; i < count; i++)
            values[i] = element_load(data, 8, i) != 0;
    } else if (dtype->kind == KIND_SIGNED) {
        uint64_t sign = (uint64_t)1 << (bits - 1);
        for (size_t i = 0; i < count; i++)
            values[i] = (double)(int64_t)((element_load(data, bits, i) ^ sign) - sign);
    } else {
        for (size_t i = 0; i < count; i++)
            values[i] = (double)element_load(data, bits, i);
    }
}

bool convert_is_castable(const struct dtype *dtype)
{
    return dtype->kind == KIND_FLOAT && dtype->bits >= 8;
}

bool convert_can_overflow(const struct dtype *from, const struct dtype *to)
{
    if (from->id == to->id || to->id == DTYPE_F64)
        return false;
    const struct float_format *source = &float_formats[from->id];
    double largest = from->id == DTYPE_F64 ? DBL_MAX : float_format_decode(source, source->largest);
    uint64_t overflowed = 0;
    /* The negative end, as E8M0 lacks that too. */
    float_format_encode(&float_formats[to->id], -largest, &overflowed);
    return overflowed > 0;
}

static uint64_t encode(const struct dtype *dtype, const double *values, size_t count, void *data)
{
    uint64_t overflowed = 0;
    for (size_t i = 0; i < count; i++) {
        uint64_t code;
        if (dtype->id == DTYPE_F64)
            memcpy(&code, &values[i], sizeof code);
        else
            code = float_format_encode(&float_formats[dtype->id], values[i], &overflowed);
        element_store(data, dtype->bits, i, code);
    }
    return overflowed;
}

uint64_t convert_floats(const struct dtype *from, const void *data, const struct dtype *to,
                        void *converted, size_t count)
{
    if (from->id == to->id) {
        if (count > 0)
            memmove(converted, data, (size_t)div_round_up((uint64_t)count * from->bits, 8));
        return 0;
    }
    uint64_t overflowed = 0;
    size_t done = inner_loops()->convert(from, data, to, converted, count, &overflowed);
    while (done < count) {
        double block[BLOCK] = {0};
        size_t step = (size_t)min_u64(BLOCK, count - done);
        decode_f64(from, (const uint8_t *)data + dtype_size(from, done), step, block);
        overflowed += encode(to, block, step, (uint8_t *)converted + dtype_size(to, done));
        done += step;
    }
    return overflowed;
}
