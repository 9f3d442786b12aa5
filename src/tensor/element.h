/* The bits of one element of little-endian data that needs no alignment. Private to this layer. */
#pragma once

#include <endian.h>

#include "base/util.h"

/* `bits` is 4, 8, 16, 32 or 64. */
static inline uint64_t element_load(const void *data, unsigned bits, size_t index)
{
    const uint8_t *bytes = data;
    uint16_t u16;
    uint32_t u32;
    uint64_t u64;
    switch (bits) {
    case 4:
        return bytes[index / 2] >> (index % 2 * 4) & 0xF;
    case 8:
        return bytes[index];
    case 16:
        memcpy(&u16, bytes + index * sizeof u16, sizeof u16);
        return le16toh(u16);
    case 32:
        memcpy(&u32, bytes + index * sizeof u32, sizeof u32);
        return le32toh(u32);
    default:
        memcpy(&u64, bytes + index * sizeof u64, sizeof u64);
        return le64toh(u64);
    }
}

/* Storing the low half of a byte clears its high half, so store in ascending order. */
static inline void element_store(void *data, unsigned bits, size_t index, uint64_t code)
{
    uint8_t *bytes = data;
    uint16_t u16 = htole16((uint16_t)code);
    uint32_t u32 = htole32((uint32_t)code);
    uint64_t u64 = htole64(code);
    switch (bits) {
    case 4:
        bytes[index / 2] = (uint8_t)(index % 2 ? bytes[index / 2] | code << 4 : code);
        break;
    case 8:
        bytes[index] = (uint8_t)code;
        break;
    case 16:
        memcpy(bytes + index * sizeof u16, &u16, sizeof u16);
        break;
    case 32:
        memcpy(bytes + index * sizeof u32, &u32, sizeof u32);
        break;
    default:
        memcpy(bytes + index * sizeof u64, &u64, sizeof u64);
    }
}
