/* What the npy and txt views share: tensors read and written by the element, not by the byte. */
#pragma once

#include "tensor/stream.h"

/* What NumPy computes with by default. No tensor has it. */
extern const struct dtype complex128;

/* Any value of any integer dtype. */
struct integer {
    bool negative;
    uint64_t magnitude;
};

struct integer integer_load(const struct dtype *dtype, const void *element);
/* False if it is out of range. Records no error. */
MUST_CHECK bool integer_store(const struct dtype *dtype, struct integer value, void *element);

/* The most elements that are read or handed on at once. Even, for the sake of F4. */
enum { ELEMENT_BATCH = 8192 };

/* A view in which every element takes `cell_size` bytes. */
struct cell_layout {
    size_t cell_size;
    /* Makes the cells of `count` elements, of which the first has the index `first`. */
    void (*fill)(const struct spec *spec, const void *elements, uint64_t first, size_t count,
                 char *cells);
};

/* Any range of the cells, reading only the elements behind it. */
MUST_CHECK bool read_cells(const struct tensor_reader *tensor, const struct cell_layout *layout,
                           void *data, size_t size, uint64_t offset);
