/* Collects the elements of a strided array from a file, with few reads and little memory. */
#pragma once

#include "format/torch/latin1.h"

enum { AXIS_LIMIT = 64 };

struct axis {
    uint64_t count, stride; /* the stride is in bytes */
};

/* All of its elements lie inside the file. */
struct array {
    struct file file;
    uint64_t offset;
    size_t width; /* of an element: 1, 2, 4 or 8 */
    const struct axis *axes;
    size_t rank;               /* at least 1 */
    const struct latin1 *text; /* if set, the offset and the strides count its bytes instead */
};

/* Reads `count` elements, from number `first` in row-major order. */
MUST_CHECK bool gather(const struct array *array, void *data, uint64_t first, uint64_t count);
