/* A stage or a mount that was made through another name of the model's file. */
#pragma once

#include "format/source.h"
#include "stage/stage.h"

struct other_name {
    char path[PATH_MAX]; /* empty if the edits were made by the name that is open */
    bool leads_here;     /* it has not been moved or removed since */
    bool has_other_folder;
};

/* `model` is the name that is open, and the stage is that of its file. */
MUST_CHECK bool other_name_find(struct other_name *other, const struct stage *stage,
                                const char *model);

/* Whether the shards that an index names from there are other files than those of `source`. */
bool other_name_has_own_shards(const struct other_name *other, const struct source *source);
/* Fails, saying which name to give. */
bool other_name_refuse(const struct other_name *other, const struct stage *stage,
                       const char *model);
