#include "tensor/transpose.h"

#include "tensor/shuffle.h"

/* Each width gets code of its own, in which it is a constant. */
#define SPECIALISED static inline __attribute__((always_inline))

enum { VECTOR_SIZE = 16, CACHE_LINE = 64 };

SPECIALISED void turn_one_by_one(char *to, size_t to_pitch, struct matrix_view from, size_t width)
{
    for (size_t column = 0; column < from.columns; column++)
        for (size_t row = 0; row < from.rows; row++)
            memcpy(to + column * to_pitch + row * width,
                   from.data + row * from.pitch + column * width, width);
}

/* Interleaving the upper half of n rows with the lower, log n times over, transposes them. */
SPECIALISED void turn_square(char *to, size_t to_pitch, const char *from, size_t pitch,
                             size_t width)
{
    const size_t side = VECTOR_SIZE / width;
    u8x16 rows[VECTOR_SIZE], next[VECTOR_SIZE];
#pragma GCC unroll 16
    for (size_t i = 0; i < side; i++)
        rows[i] = *(const u8x16 *)(from + i * pitch);
#pragma GCC unroll 4
    for (int round = 0; round < __builtin_ctzl(side); round++) {
#pragma GCC unroll 8
        for (size_t i = 0; i < side / 2; i++)
            interleave(next + 2 * i, rows[i], rows[i + side / 2], width);
#pragma GCC unroll 16
        for (size_t i = 0; i < side; i++)
            rows[i] = next[i];
    }
#pragma GCC unroll 16
    for (size_t i = 0; i < side; i++)
        *(u8x16 *)(to + i * to_pitch) = rows[i];
}

/* A strip has as many rows as fill a cache line of the result. */
SPECIALISED void turn_strip(char *to, size_t to_pitch, struct matrix_view strip, size_t width)
{
    const size_t side = VECTOR_SIZE / width;
    size_t rows = strip.rows - strip.rows % side, columns = strip.columns - strip.columns % side;
    for (size_t column = 0; column < columns; column += side)
        for (size_t row = 0; row < rows; row += side)
            turn_square(to + column * to_pitch + row * width, to_pitch,
                        strip.data + row * strip.pitch + column * width, strip.pitch, width);
    struct matrix_view right = {strip.data + columns * width, strip.pitch, rows,
                                strip.columns - columns};
    if (right.columns)
        turn_one_by_one(to + columns * to_pitch, to_pitch, right, width);
    if (rows == strip.rows)
        return;
    struct matrix_view below = {strip.data + rows * strip.pitch, strip.pitch, strip.rows - rows,
                                strip.columns};
    turn_one_by_one(to + rows * width, to_pitch, below, width);
}

SPECIALISED void turn(char *to, size_t to_pitch, struct matrix_view from, size_t width)
{
    const size_t height = CACHE_LINE / width;
    for (size_t row = 0; row < from.rows; row += height) {
        struct matrix_view strip = {from.data + row * from.pitch, from.pitch,
                                    bytes_within(from.rows, row, height), from.columns};
        turn_strip(to + row * width, to_pitch, strip, width);
    }
}

void transpose_elements(char *to, size_t to_pitch, struct matrix_view from, size_t width)
{
    switch (width) {
    case 1:
        turn(to, to_pitch, from, 1);
        break;
    case 2:
        turn(to, to_pitch, from, 2);
        break;
    case 4:
        turn(to, to_pitch, from, 4);
        break;
    default:
        assert(width == 8);
        turn(to, to_pitch, from, 8);
    }
}
