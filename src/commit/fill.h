/* Writing the bytes of one laid file, each in the cheapest way. */
#pragma once

#include "layout/layout.h"

/* `out` is empty. Counts the bytes as progress. Files can be filled side by side. */
MUST_CHECK bool fill_file(const struct layout *layout, const struct laid_file *file,
                          struct file out);
