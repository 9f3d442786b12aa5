#include "tensor/scaled.h"

#include <math.h>

#include "tensor/convert.h"
#include "tensor/element.h"
#include "tensor/float_format.h"
#include "tensor/vector.h"

enum { BLOCK = 256 };

static size_t stored_position(enum field_order order, size_t index)
{
    if (order == EVENS_FIRST)
        return index - index % 8 + index % 8 / 2 + index % 2 * 4;
    return order == HIGH_FIRST ? index ^ 1 : index;
}

void unpack_fields(const uint8_t *stream, unsigned bits, enum field_order order, size_t count,
                   uint8_t *fields)
{
    size_t i = bits == 4 ? inner_loops()->unpack_nibbles(stream, order, count, fields) : 0;
    for (; i < count; i++) {
        size_t bit = stored_position(order, i) * bits;
        unsigned window = stream[bit / 8];
        if (bit % 8 + bits > 8)
            window |= (unsigned)stream[bit / 8 + 1] << 8;
        fields[i] = (uint8_t)(window >> bit % 8 & ((1U << bits) - 1));
    }
}

void codebook_of_dtype(struct codebook *codebook, const struct dtype *dtype)
{
    *codebook = (struct codebook){dtype};
    size_t count = (size_t)1 << dtype->bits;
    if (dtype->kind == KIND_FLOAT) {
        memcpy(codebook->values, float_format_table(dtype), count * sizeof(float));
        return;
    }
    for (size_t code = 0; code < count; code++)
        codebook->values[code] = dtype->kind == KIND_SIGNED ? (float)(int8_t)code : (float)code;
}

static void store_floats(const float *values, size_t count, const struct dtype *to, void *data)
{
    uint8_t stored[BLOCK * sizeof(float)];
    for (size_t i = 0; i < count; i++) {
        float value = isnan(values[i]) ? NAN : values[i];
        uint32_t code;
        memcpy(&code, &value, sizeof code);
        element_store(stored, 32, i, code);
    }
    convert_floats(&dtypes[DTYPE_F32], stored, to, data, count);
}

static void decode_block(const struct scaled_run *run, size_t start, size_t count,
                         const struct dtype *to, void *data)
{
    float values[BLOCK], biases[BLOCK];
    uint64_t block = (run->first + start) / run->block;
    uint64_t left = run->block - (run->first + start) % run->block;
    for (size_t i = 0; i < count; i++) {
        uint64_t slot = run->slots ? run->slots[start + i] : block;
        float centred = run->codebook->values[run->codes[start + i]] - run->zeros[slot];
        float scaled = run->divides ? centred / run->scales[slot] : centred * run->scales[slot];
        values[i] = scaled * run->factor;
        if (run->divisors && run->divisors_multiply)
            values[i] *= run->divisors[start + i];
        else if (run->divisors)
            values[i] /= run->divisors[start + i];
        biases[i] = run->biases ? run->biases[slot] : 0;
        if (--left == 0) {
            left = run->block;
            block++;
        }
    }
    if (run->biases && to->bits < 32) {
        store_floats(values, count, to, data);
        decode_f32(to, data, count, values);
    }
    for (size_t i = 0; run->biases && i < count; i++)
        values[i] += biases[i];
    store_floats(values, count, to, data);
}

void decode_scaled(const struct scaled_run *run, const struct dtype *to, void *data)
{
    size_t done = inner_loops()->decode_scaled(run, to, data);
    for (; done < run->count; done += BLOCK)
        decode_block(run, done, (size_t)min_u64(BLOCK, run->count - done), to,
                     (uint8_t *)data + dtype_size(to, done));
}
