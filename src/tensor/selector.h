/* The text of a selector, such as ":,0:64+128:@T", read one piece at a time. */
#pragma once

#include "base/mem.h"

#define SELECTOR_MARK '@'

enum term_type { TERM_INDEX, TERM_RANGE, TERM_ELLIPSIS, TERM_NEW_AXIS, TERM_TRANSPOSE };

/* The character that ends a term. */
enum joint { JOINT_END = 0, JOINT_SAME_AXIS = '+', JOINT_NEXT_AXIS = ',', JOINT_NEXT_STAGE = '@' };

struct term {
    enum term_type type;
    enum joint joint;
    bool has_start, has_stop;
    int64_t start, stop, step; /* an index is in `start` */
};

/* Reads the term at `*text` and moves past its joint. Fails with EINVAL. */
MUST_CHECK bool selector_next_term(const char **text, struct term *term);

/* Whether the text behind an @ is meant as a selector, however badly, and not as part of a name. */
bool looks_like_selector(const char *text);

/* The last @ in the first `length` characters of `text`, or NULL. */
static inline const char *selector_mark_before(const char *text, size_t length)
{
    return memrchr(text, SELECTOR_MARK, length);
}
