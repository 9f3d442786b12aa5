/* Rows are combined by their number, so two models must mean the same token or label by each. */
#pragma once

#include "edit/files.h"
#include "model/quantised.h"

struct row_comparison {
    struct edited_files *files;
    const struct source *own, *other;
    const struct named_spec *tensors; /* TARGET's */
    const bool *chosen;
    size_t count;
    const char *doer; /* such as "the merge" */
    /* Gets a warning of the kind `config` for each chosen tensor whose rows would be mixed. */
    bool (*warn)(void *context, uint32_t position, const char *message);
    void *context;
};

/* Needs the gate. */
MUST_CHECK bool compare_other_rows(const struct row_comparison *comparison);
