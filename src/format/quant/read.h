/* Reading any range of a dense tensor's bytes. */
#pragma once

#include "format/quant/kept_tiles.h"

MUST_CHECK bool group_read(const struct source *source, struct kept_tiles *kept,
                           const struct group *group, void *data, size_t size, uint64_t offset);
