/* A setting as one value for each layer, and back. */
#pragma once

#include "arch/layer_keys.h"
#include "parts/config.h"

struct layer_setting {
    const struct layer_rule *rule;
    struct json_span value;
    uint64_t offset; /* of a period */
};

/* Texts that are equal for layers of one kind. */
struct layer_values {
    const char **of;
    size_t count;
    const char *rest; /* the entries of a list that come after the layers', each behind a comma */
};

/* Fills in `of` for `count` layers. Fails with EINVAL if the value is not of the rule's form. */
MUST_CHECK bool layer_values_read(struct layer_values *values, struct layer_setting setting,
                                  struct arena *arena);
/*
 * Appends the JSON that gives those values, in the place of a setting that gave `old`. It may find
 * a period another offset. Returns false, with no error, if the form cannot say it.
 */
bool layer_values_write(struct buf *json, const struct layer_values *values,
                        const struct layer_values *old, struct layer_setting *setting);

/* The entries of a list, without white space. */
MUST_CHECK bool read_entries(string_list *entries, struct json_span list, struct arena *arena);
