/* Another model that takes part in a merge, and how the stage comes by its bytes. */
#pragma once

#include "merge/merging.h"

struct other {
    struct source *source; /* NULL for TARGET itself, */
    struct tensor *staged; /* which has these instead */
    /* For each tensor of the plan that is chosen: */
    const struct tensor **matches;
    struct expr **bytes; /* after other_secure() */
};

/* Refuses it unless it has every chosen tensor, in floating point and in the same shape. */
MUST_CHECK bool other_open(struct other *other, struct merging *merging, const char *path);
/* Makes expressions that outlive the model's files where that is cheap, or notice their loss. */
MUST_CHECK bool other_secure(struct other *other, struct merging *merging);
void other_free(struct other *other, const struct merging *merging);

/* Warns where its tokens or labels are not TARGET's. */
MUST_CHECK bool other_compare_rows(const struct other *other, struct merging *merging);
/* repeats.c: takes the weight from each of the OTHERs that is TARGET, or an earlier one. */
MUST_CHECK bool others_count_once(const struct other *others, struct merging *merging);
