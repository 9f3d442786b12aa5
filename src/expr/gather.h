/* Collects the elements of a strided array with few reads and little memory. */
#pragma once

#include "expr/burst.h"

enum { AXIS_LIMIT = 64 };

struct axis {
    uint64_t count, stride; /* the stride is in bytes */
};

/* All of its elements lie inside the range of the burst. */
struct array {
    const struct burst *input;
    uint64_t offset;
    size_t width; /* of an element: 1, 2, 4 or 8 */
    const struct axis *axes;
    size_t rank; /* at least 1 */
};

/* Reads `count` elements, from number `first` in row-major order. */
MUST_CHECK bool gather(const struct array *array, void *data, uint64_t first, uint64_t count);
