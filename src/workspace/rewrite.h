/* Replacing the first match of a regular expression in a name. */
#pragma once

#include <regex.h>

#include "base/buf.h"

/* All zeros is an empty one. */
struct rewrite {
    regex_t regex;
    bool compiled;
    const char *replacement;
};

/*
 * The expression is POSIX extended, with \d. What Python would read another way is refused, with
 * EINVAL. It keeps `replacement`. Free it either way.
 */
MUST_CHECK bool rewrite_init(struct rewrite *rewrite, const char *expression,
                             const char *replacement);
void rewrite_free(struct rewrite *rewrite);

/* `*result` is the new name, kept in the arena, or NULL if nothing in `name` matches. */
MUST_CHECK bool rewrite_name(const struct rewrite *rewrite, const char *name, const char **result,
                             struct arena *arena);
