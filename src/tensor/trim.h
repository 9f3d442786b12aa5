/* Finding the elements in which two tensors differ most, in constant memory. */
#pragma once

#include "tensor/stream.h"

/* Keeps the differences above `least`, and those equal to it that lie before the element `end`. */
struct trim {
    uint32_t least;
    uint64_t end;
};

/* The bits of a difference without its sign, which are in the order of their values. */
static inline uint32_t trim_magnitude(float value, float base)
{
    float delta = value == base ? 0 : value - base;
    uint32_t bits;
    memcpy(&bits, &delta, sizeof bits);
    return bits & INT32_MAX;
}

static inline bool trim_keeps(struct trim trim, uint32_t magnitude, uint64_t index)
{
    return magnitude > trim.least || (magnitude == trim.least && index < trim.end);
}

/* How many times trim_find() counts the bytes of `other` as progress. */
unsigned trim_passes(uint64_t count);

/* The trim that keeps exactly `wanted` elements, which is at least one. The dtypes are castable. */
MUST_CHECK bool trim_find(const struct tensor_reader *other, const struct tensor_reader *base,
                          uint64_t wanted, struct trim *trim);
