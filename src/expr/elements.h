/* For the kinds that compute whole elements. */
#pragma once

#include "expr/expr.h"

/* A kind's `read`, through its `read_elements`. The range can start or end inside an element. */
MUST_CHECK bool read_by_elements(const struct expr *expr, void *data, size_t size, uint64_t offset);
/* Reads elements of one castable dtype as another. */
MUST_CHECK bool read_converted(const struct expr *input, const struct dtype *from,
                               const struct dtype *to, void *data, uint64_t first, size_t count);

/* Words for the journal. A word that is no castable dtype, or no finite number, is malformed. */
const struct dtype *record_next_dtype(struct record *record);
void record_real(struct buf *record, double number);
double record_next_real(struct record *record);
