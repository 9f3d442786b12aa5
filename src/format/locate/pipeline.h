/* A diffusers pipeline: a model_index.json that names a subfolder for each component. */
#pragma once

#include "format/source.h"

#define PIPELINE_INDEX "model_index.json"

static inline bool names_a_pipeline(const char *model)
{
    return str_eq(path_name(model), PIPELINE_INDEX);
}

/* The components that the file lists, sorted, whether or not they have weights or a folder. */
MUST_CHECK bool pipeline_list(const char *index, struct listing *components);
/* The same, from the file's text. */
MUST_CHECK bool pipeline_parse(const struct buf *text, struct listing *components);
