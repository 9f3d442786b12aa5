/* Replacing the first match of a regular expression in a name. */
#pragma once

#include "base/buf.h"
#include "base/regex.h"

/* All zeros is an empty one. */
struct rewrite {
    struct matcher *matcher;
    const struct regex *regex;
    const char *replacement;
};

/* The expression is a REGEX_SED. Fails with EINVAL. It keeps `replacement`. Free it either way. */
MUST_CHECK bool rewrite_init(struct rewrite *rewrite, const char *expression,
                             const char *replacement);
void rewrite_free(struct rewrite *rewrite);

/*
 * `*result` is the new name, kept in the arena, or NULL if nothing in `name` matches. It refuses
 * if this name, or all of them together, take too much work.
 */
MUST_CHECK bool rewrite_name(const struct rewrite *rewrite, const char *name, const char **result,
                             struct arena *arena);
