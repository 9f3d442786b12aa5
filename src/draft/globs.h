/* Choosing tensors by shell patterns. A plain name costs the same however many there are. */
#pragma once

#include "format/source.h"

struct pattern_set {
    const string_list *patterns;
    struct map exact; /* each pattern as it is written */
    VEC(size_t) wild; /* the positions of those that have a wildcard */
    bool *used;
    const struct source *source; /* whose components are folders in a path */
    struct buf path;             /* for spelling a name */
};

struct globs {
    struct pattern_set wanted, excepted;
};

/* Either list may be NULL. Free it either way. */
MUST_CHECK bool globs_init(struct globs *globs, const string_list *wanted,
                           const string_list *excepted, const struct source *source);
void globs_free(struct globs *globs);
#define AUTO_GLOBS CLEANUP(globs_free)

/* A pattern matches a tensor's name, or the path of one of its files in either layout. */
bool globs_want(struct globs *globs, const char *name); /* true for all if there is no pattern */
bool globs_except(struct globs *globs, const char *name);
/* Whether it is wanted, and not excepted. */
bool globs_match(struct globs *globs, const char *name);
/* As globs_want(), but only by the patterns that `used` says have matched nothing. */
bool globs_want_by_unused(struct globs *globs, const bool *used, const char *name);

/* Call this before acting on the matches. Refuses a pattern that has matched nothing. */
MUST_CHECK bool globs_check_used(const struct globs *globs);
