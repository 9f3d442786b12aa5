/* Choosing tensors by shell patterns. */
#pragma once

#include "base/mem.h"

struct globs {
    const string_list *patterns;
    bool *used;
};

MUST_CHECK bool globs_init(struct globs *globs, const string_list *patterns);
void globs_free(struct globs *globs);

/* Whether any pattern matches a tensor's name, or the path of one of its files in either layout. */
bool globs_match(struct globs *globs, const char *name);
/* Fails with ENOENT, naming it, if a pattern has matched nothing. */
MUST_CHECK bool globs_check_used(const struct globs *globs);
