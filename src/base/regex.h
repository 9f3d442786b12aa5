/* Regular expressions, matched by PCRE2 within limits that no pattern can get around. */
#pragma once

#include "base/error.h"

enum regex_dialect {
    REGEX_PYTHON, /* over characters; the first alternative that matches wins */
    /*
     * POSIX's extended ones, over bytes; the longest match wins. One that has what only Python
     * knows, a lazy repetition or (?...), is matched as Python does.
     */
    REGEX_SED,
};

enum { REGEX_GROUPS = 10 };

/* The whole match comes first. A group that took no part is empty. */
struct regex_match {
    struct regex_group {
        size_t start, end;
    } groups[REGEX_GROUPS];
};

/* Owns the expressions of one job, which share its budget of work. It serves one thread. */
struct matcher;
struct regex;

MUST_CHECK struct matcher *matcher_new(void);
void matcher_free(struct matcher *matcher);
/* Fails with ENOTSUP once a limit has been hit. A NULL matcher has hit none. */
MUST_CHECK bool matcher_ok(const struct matcher *matcher);

/* Fails with EINVAL if it is malformed, or if PCRE2 would read it in another way. */
MUST_CHECK const struct regex *regex_compile(struct matcher *matcher, const char *pattern,
                                             enum regex_dialect dialect);
size_t regex_group_count(const struct regex *regex);
/*
 * Finds the first match; `match` may be NULL. A limit that is hit is remembered, and ends all later
 * searches. So false means "no match" only if matcher_ok() holds afterwards.
 */
bool regex_search(const struct regex *regex, const char *text, struct regex_match *match);
