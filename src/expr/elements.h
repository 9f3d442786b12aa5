/* For the kinds that compute whole elements. */
#pragma once

#include "expr/expr.h"

typedef bool element_reader(const struct expr *expr, char *data, uint64_t first, size_t count);

/* Reads a range that can start or end inside an element of `width` bytes, which is at most 8. */
MUST_CHECK bool read_by_elements(const struct expr *expr, element_reader *read, size_t width,
                                 void *data, size_t size, uint64_t offset);

/* Words for the journal. A word that is no castable dtype, or no finite number, is malformed. */
const struct dtype *record_next_dtype(struct record *record);
void record_real(struct buf *record, double number);
double record_next_real(struct record *record);
