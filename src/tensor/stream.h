/* Bytes that can be read or written at any offset, wherever they are kept. */
#pragma once

#include "tensor/spec.h"

struct byte_reader {
    /* The range lies inside `size`. May be called from several threads at once. */
    bool (*read)(void *context, void *data, size_t size, uint64_t offset);
    void *context;
    uint64_t size;
};

struct byte_writer {
    bool (*write)(void *context, const void *data, size_t size, uint64_t offset);
    void *context;
};

/* Writes all that the reader has, and counts it as progress. */
MUST_CHECK bool bytes_copy(const struct byte_reader *from, const struct byte_writer *to);

struct tensor_reader {
    const struct spec *spec;
    struct byte_reader bytes;
};
