#pragma once

#include "layout/layout.h"

/* Works out the text of an index whose files are laid out. */
MUST_CHECK bool layout_index(const struct layout *layout, struct laid_index *index);
