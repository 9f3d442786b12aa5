/* How far apart tensors are, as `stfs diff` shows it. */
#pragma once

#include <math.h>

#include "base/buf.h"
#include "tensor/measure.h"

#define NO_DISTANCE ((struct distance){.max_abs = NAN, .relative_l2 = NAN, .cosine = NAN})
/* Each measure by itself. `worst` begins as NO_DISTANCE. */
void take_worst(struct distance *worst, const struct distance *one);

enum { MOST_MEASURES = 4 };
/* The cells of a table, each behind a tab. The first returns their number. */
size_t buf_distance_headings(struct buf *table, bool with_nonfinite);
void buf_distance_cells(struct buf *table, const struct distance *distance, bool with_nonfinite);

/* As members of an object. */
void json_put_distance(struct buf *out, const struct distance *distance);
