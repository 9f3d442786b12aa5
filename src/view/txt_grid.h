/* Whether the lines of a text are laid out as the tensor that takes its values. */
#pragma once

#include "tensor/spec.h"

/* The lines that hold values. All zeros is an empty one. */
struct text_grid {
    uint64_t lines;
    uint64_t columns; /* of the first line */
    bool ragged;
};

void grid_add_line(struct text_grid *grid, uint64_t values);

/* For a text with all of the tensor's values: appends a clause if its layout suggests a mistake. */
void buf_grid_mismatch(struct buf *out, const struct text_grid *grid, const struct spec *spec);
