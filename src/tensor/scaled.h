/*
 * The arithmetic of quantised weights: ((value of a code - zero) * scale * factor) + bias, in F32.
 * Every processor gives the same bits.
 */
#pragma once

#include "tensor/dtype.h"

/* Where the fields of a little-endian stream of bits lie. The last two are for 4 bits only. */
enum field_order {
    LOW_FIRST,
    HIGH_FIRST, /* the first of a byte's two is in its high half */
    EVENS_FIRST /* each word of 32 bits holds its fields 0, 2, 4, 6, 1, 3, 5 and 7 */
};

/* Gives each field of 1 to 8 bits a byte. With EVENS_FIRST, `stream` holds whole words. */
void unpack_fields(const uint8_t *stream, unsigned bits, enum field_order order, size_t count,
                   uint8_t *fields);

struct codebook {
    const struct dtype *dtype; /* whose values these are, or NULL for any 16 */
    float values[256];
};

/* For a dtype of at most 8 bits. */
void codebook_of_dtype(struct codebook *codebook, const struct dtype *dtype);

/* Neighbouring elements of one row. */
struct scaled_run {
    const struct codebook *codebook;
    const uint8_t *codes;
    size_t count;
    const float *zeros, *scales;
    const float *biases; /* or NULL. The product is rounded to the output's dtype before the sum. */
    float factor;
    bool divides;          /* by the scale, instead of multiplying */
    const float *divisors; /* or NULL. The product for element i is divided by divisors[i]. */
    bool divisors_multiply;
    /* Element i has the zero, scale and bias at slots[i], or else at (first + i) / block. */
    const uint32_t *slots;
    uint64_t first, block;
};

/* Writes F64, F32, F16 or BF16. Every NaN becomes the same one. */
void decode_scaled(const struct scaled_run *run, const struct dtype *to, void *data);
