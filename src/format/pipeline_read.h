/* Joining the components of a pipeline into one source. */
#pragma once

#include "format/source.h"

typedef struct source *source_opener(const char *path, struct source_options options);

/* Fills a new source, whose path is a model_index.json, with the components that have weights. */
MUST_CHECK bool pipeline_read(struct source *source, struct source_options options,
                              source_opener *open_component);
