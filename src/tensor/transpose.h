/* Turning the rows of a matrix in memory into columns. */
#pragma once

#include "base/util.h"

struct matrix_view {
    const char *data;
    size_t pitch; /* the bytes from one row to the next */
    size_t rows, columns;
};

/* `to` gets a row for each column, `to_pitch` bytes apart. An element has 1, 2, 4 or 8 bytes. */
void transpose_elements(char *to, size_t to_pitch, struct matrix_view from, size_t width);
