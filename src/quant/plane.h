/* Reading a rectangle of a plane row by row, however it is stored. */
#pragma once

#include "quant/group.h"

/* So many fields fill whole words, whatever their width. */
enum { FIELDS_ALIGNED = 32 };

/* Fails unless the tensor has exactly the bytes of such a stack. All reads rely on that. */
MUST_CHECK bool plane_fit(struct plane *plane, uint64_t matrices, uint64_t rows, uint64_t columns);

/* Whether such reads of a plane that has been fitted or restored stay inside its tensor. */
bool plane_covers(const struct plane *plane, uint64_t matrices, uint64_t rows, uint64_t columns);
/* Whether a few rows lie all over the tensor. */
bool plane_is_scattered(const struct plane *plane);

/* Rows of packed fields. Free `data`. */
struct packed_rows {
    uint8_t *data;
    size_t stride;
    enum field_order order;
    bool even_rows_first; /* each eight rows lie in the order 0, 2, 4, 6, 1, 3, 5 and 7 */
};
const uint8_t *packed_row(const struct packed_rows *rows, size_t row);

/* The first column is a multiple of FIELDS_ALIGNED, as is the first row of a plane by column. */
MUST_CHECK bool plane_read_packed(const struct plane *plane, struct rect rect,
                                  struct packed_rows *rows);
/* Returns rows * columns values, which the caller frees. */
MUST_CHECK float *plane_read_values(const struct plane *plane, struct rect rect);

/* For a tensor of a group, which may have lost its shape. */
static inline uint64_t tensor_count(const struct tensor *tensor)
{
    return tensor->size / dtype_width(tensor->spec.dtype);
}

/* Elements of a tensor of floats of at most 32 bits. The caller frees them. */
MUST_CHECK float *read_floats(const struct tensor *tensor, uint64_t first, size_t count);
/* The same for I32, where a negative number becomes a large one. */
MUST_CHECK uint32_t *read_indices(const struct tensor *tensor, uint64_t first, size_t count);
