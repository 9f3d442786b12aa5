/* Renaming many tensors and ties, as one step. Takes the locks that it needs. */
#pragma once

#include "edit/choice.h"

struct rename_request {
    const char *expression, *replacement;
    struct choice choice; /* it has no globs */
};

struct renamed {
    const char *from, *to;
};

/* All zeros is an empty one. */
struct rename_result {
    VEC(struct renamed) names; /* the ties come last */
    size_t tie_count;
    string_list kept; /* the names that stay */
    struct arena arena;
};
void rename_result_free(struct rename_result *result);

/* Fails with ERANGE if the request is malformed, matches nothing or makes two names collide. */
MUST_CHECK bool rename_tensors(struct workspace *ws, const struct rename_request *request,
                               struct rename_result *result);
