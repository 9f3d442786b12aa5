/*
 * An adapter names the modules of a loaded model. transformers 5 renames many of those while it
 * loads, and keeps the older names in its files.
 */
#pragma once

#include "base/buf.h"

/*
 * Appends the name as it is in every version, stored or loaded: without wrappers such as
 * `language_model.`, and with one name for each renamed module. `model_type` may be NULL.
 */
void buf_common_name(struct buf *out, const char *name, const char *model_type);
/* Appends the name with its wrappers, and with only the renamings that its type's loader makes. */
void buf_renamed_modules(struct buf *out, const char *name, const char *model_type);
void buf_replace_first(struct buf *text, const char *from, const char *to);

/* A parameter of a loaded model that holds one weight of all its experts. */
struct expert_parameter {
    const char *name;
    size_t count;
    /* What each expert calls the weights whose rows it joins, in that order, and what Mixtral does.
     */
    const char *pieces[2], *numbered[2];
};
/* In the order in which a module has them. The last has no name. */
extern const struct expert_parameter expert_parameters[];

/* Whether a module of this name holds such parameters. */
bool module_has_experts(const char *module);
