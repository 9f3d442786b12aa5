/* The names under which transformers, diffusers and PEFT look for weights. */
#pragma once

#include "base/path.h"

/* STEM[.VARIANT].ENDING, or the index STEM.ENDING.index[.VARIANT].json */
struct weights_name {
    char stem[NAME_MAX + 1], variant[NAME_MAX + 1];
    bool is_index, is_checkpoint;
    bool is_usual; /* loaders know the stem. Only then is a variant told from a dot in the name. */
};

/* False for a name that has no such form. Records no error. */
bool weights_name_parse(struct weights_name *parsed, const char *name);

/* Of two usual names, a loader tries the one with the lower rank first. */
unsigned weights_name_rank(const struct weights_name *name);

/* The name of a safetensors file: shard `number` of `count`, or with a count of 1 the only one. */
MUST_CHECK bool weights_name_of_file(PATH_OUT(file), const struct weights_name *name, size_t number,
                                     size_t count);
MUST_CHECK bool weights_name_of_index(PATH_OUT(index), const struct weights_name *name);
