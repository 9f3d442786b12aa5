/* Numbers as files store them, whatever the machine's byte order. */
#pragma once

#include "base/util.h"

static inline uint64_t load_little_endian(const void *bytes, size_t size)
{
    uint64_t number = 0;
    while (size--)
        number = number << 8 | ((const unsigned char *)bytes)[size];
    return number;
}

static inline void store_little_endian(void *bytes, size_t size, uint64_t number)
{
    for (size_t i = 0; i < size; i++, number >>= 8)
        ((unsigned char *)bytes)[i] = (unsigned char)number;
}

/* Turns each number of `width` bytes to the other order. */
static inline void swap_bytes(void *data, size_t size, size_t width)
{
    for (char *number = data; number < (char *)data + size; number += width) {
        for (char *low = number, *high = number + width - 1; low < high; low++, high--) {
            char byte = *low;
            *low = *high;
            *high = byte;
        }
    }
}
