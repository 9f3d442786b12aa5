/*
 * The inner loops are written once, in the headers of this folder, and compiled for each kind of
 * processor by one of its C files. That file defines VECTOR_SIZE and TARGET, includes this header,
 * defines what is declared here, and includes table.h.
 */
#pragma once

#include "tensor/float_format.h"
#include "tensor/shuffle.h"
#include "tensor/vector.h"

#define LOOP TARGET static
#define INLINE TARGET __attribute__((always_inline)) static inline

typedef float floats __attribute__((vector_size(VECTOR_SIZE), aligned(1), may_alias));
typedef double doubles __attribute__((vector_size(VECTOR_SIZE), aligned(1), may_alias));
typedef int32_t ints __attribute__((vector_size(VECTOR_SIZE), aligned(1), may_alias));
typedef uint32_t words __attribute__((vector_size(VECTOR_SIZE), aligned(1), may_alias));
typedef int64_t longs __attribute__((vector_size(VECTOR_SIZE), aligned(1), may_alias));

/* A step has two vectors of floats, so that its 16-bit codes fill one. */
enum { FLOATS = VECTOR_SIZE / 4, DOUBLES = VECTOR_SIZE / 8, STEP = 2 * FLOATS };
enum { FLOAT_MANTISSA_BITS = 23, FLOAT_BIAS = 127, FLOAT_INF = 0x7F800000, FLOAT_NAN = 0x7FC00000 };

struct step {
    floats low, high;
};

/* A mask is the result of a comparison. */
INLINE bool any(ints mask);
INLINE ints choose(ints mask, ints set, ints clear);
/* With a NaN, these give either. */
INLINE doubles lesser(doubles a, doubles b);
INLINE doubles greater(doubles a, doubles b);
/* These give `b` if the two are equal, or if either is NaN. */
INLINE floats lesser_floats(floats a, floats b);
INLINE floats greater_floats(floats a, floats b);
INLINE void widen(floats values, doubles *halves);

INLINE struct step load_bf16(const uint8_t *data);
INLINE struct step load_f16(const uint8_t *data);
INLINE struct step load_unsigned(const uint8_t *data);
INLINE struct step load_signed(const uint8_t *data);
INLINE struct step look_up(const float *table, const uint8_t *codes);
/* The same for a table of 16, and for that of F8_E4M3, whose NaN may become another. */
INLINE struct step look_up_nibbles(const float *table, const uint8_t *codes);
INLINE struct step look_up_e4m3(const float *table, const uint8_t *codes);
INLINE floats gather(const float *table, const uint32_t *indices);

/* The codes fit. */
INLINE void store_16_bits(uint8_t *data, ints low, ints high);
INLINE void store_8_bits(uint8_t *data, ints low, ints high);
/* Rounds to nearest even. Any NaN is FLOAT_NAN. */
INLINE void store_f16(uint8_t *data, struct step values);

INLINE ints splat(uint32_t value)
{
    return (ints)((words){0} + value);
}

INLINE ints magnitudes(floats values)
{
    return (ints)values & INT32_MAX;
}

INLINE size_t whole_steps(size_t count)
{
    return count - count % STEP;
}
