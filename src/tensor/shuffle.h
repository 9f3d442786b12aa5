/* Vectors of 16 bytes, which every processor has, and moving their elements. Private to this layer.
 */
#pragma once

#include "base/util.h"

typedef uint8_t u8x16 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint16_t u16x8 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint32_t u32x4 __attribute__((vector_size(16), aligned(1), may_alias));
typedef uint64_t u64x2 __attribute__((vector_size(16), aligned(1), may_alias));

/* Picks elements by their numbers, which go on from `a` into `b`. */
#ifdef __clang__
#define SHUFFLE(type, a, b, ...) ((u8x16)__builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__))
#else
#define SHUFFLE(type, a, b, ...) \
    ((u8x16)__builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__}))
#endif

/* Sets two vectors to the elements of `a` and `b` in turn. Their width is a constant. */
__attribute__((always_inline)) static inline void interleave(u8x16 *pair, u8x16 a, u8x16 b,
                                                             size_t width)
{
    switch (width) {
    case 1:
        pair[0] = SHUFFLE(u8x16, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
        pair[1] =
            SHUFFLE(u8x16, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31);
        break;
    case 2:
        pair[0] = SHUFFLE(u16x8, a, b, 0, 8, 1, 9, 2, 10, 3, 11);
        pair[1] = SHUFFLE(u16x8, a, b, 4, 12, 5, 13, 6, 14, 7, 15);
        break;
    case 4:
        pair[0] = SHUFFLE(u32x4, a, b, 0, 4, 1, 5);
        pair[1] = SHUFFLE(u32x4, a, b, 2, 6, 3, 7);
        break;
    default:
        pair[0] = SHUFFLE(u64x2, a, b, 0, 2);
        pair[1] = SHUFFLE(u64x2, a, b, 1, 3);
    }
}
