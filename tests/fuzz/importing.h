/* Writing a file into a view, in memory. */
#pragma once

#include "harness.h"
#include "view/view.h"

/*
 * Imports the bytes over a tensor of `existing`, which is NULL for a new one. What is accepted must
 * fill the tensor, and what the view then shows must import as the same values.
 */
void check_import(const struct view_format *view, const struct spec *existing, const void *data,
                  size_t size);
