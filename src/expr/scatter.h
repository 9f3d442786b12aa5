/* Writing values into a part of a tensor. */
#pragma once

#include "expr/part.h"

/*
 * Sets the selected elements from `values`, which are held and laid out as the part is. `tensor`
 * must show what `output` has written. That gets only the blocks in which something is set. Of two
 * values for one element, the later stays. The slice has passed part_check().
 */
MUST_CHECK bool part_scatter(const struct slice *slice, struct expr *values,
                             const struct byte_reader *tensor, const struct byte_writer *output);
