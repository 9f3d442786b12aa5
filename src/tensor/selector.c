#include "tensor/selector.h"

static void skip_spaces(const char **text)
{
    *text += strspn(*text, " ");
}

static bool take(const char **text, const char *word)
{
    if (!starts_with(*text, word))
        return false;
    *text += strlen(word);
    skip_spaces(text);
    return true;
}

static bool fail_at(const char *text, const char *expected)
{
    if (!*text)
        return FAIL(EINVAL, "the selector ends where %s should be", expected);
    return FAIL(EINVAL, "the selector has \"%.20s\" where %s should be", text, expected);
}

/* Leaves `*number` alone if there is none. */
static bool read_number(const char **text, int64_t *number, bool *found)
{
    const char *start = *text, *at = start + (*start == '-');
    *found = is_digit(*at);
    if (!*found)
        return at == start || fail_at(at, "a number");
    uint64_t value = 0;
    for (; is_digit(*at); at++)
        if (!mul_u64(value, 10, &value) || !add_u64(value, (uint64_t)(*at - '0'), &value) ||
            value > INT64_MAX)
            return FAIL(EINVAL, "the number %.30s in the selector is too large", start);
    *number = *start == '-' ? -(int64_t)value : (int64_t)value;
    *text = at;
    skip_spaces(text);
    return true;
}

static bool read_index_or_range(const char **text, struct term *term)
{
    bool has_step;
    if (!read_number(text, &term->start, &term->has_start))
        return false;
    if (!take(text, ":"))
        return term->has_start || fail_at(*text, "an index, a range such as 0:8, \"...\" or T");
    term->type = TERM_RANGE;
    if (!read_number(text, &term->stop, &term->has_stop))
        return false;
    if (take(text, ":") && !read_number(text, &term->step, &has_step))
        return false;
    return term->step || FAIL(EINVAL, "the step of a range cannot be 0");
}

static bool read_joint(const char **text, struct term *term)
{
    /* As in Python, a list may end with a comma. */
    if (take(text, ",") && **text && **text != SELECTOR_MARK) {
        term->joint = JOINT_NEXT_AXIS;
        return true;
    }
    if (take(text, "+"))
        term->joint = JOINT_SAME_AXIS;
    else if (take(text, "@"))
        term->joint = JOINT_NEXT_STAGE;
    else if (**text)
        return fail_at(*text, "a comma, + or @");
    return true;
}

bool selector_next_term(const char **text, struct term *term)
{
    *term = (struct term){TERM_INDEX, JOINT_END, .step = 1};
    skip_spaces(text);
    if (take(text, "..."))
        term->type = TERM_ELLIPSIS;
    else if (take(text, "None"))
        term->type = TERM_NEW_AXIS;
    else if (take(text, "T"))
        term->type = TERM_TRANSPOSE;
    else if (!read_index_or_range(text, term))
        return false;
    return read_joint(text, term);
}

bool looks_like_selector(const char *text)
{
    struct term term;
    skip_spaces(&text);
    if (strpbrk(text, ":,[") || !text[strspn(text, "0123456789+-.@ ")])
        return true;
    return selector_next_term(&text, &term);
}
