#include "ops/rewrite.h"

#include <ctype.h>

/* Moves past \1 or \g<1>, and returns its number; -1 if there is none. */
static int take_group(const char **text)
{
    const char *at = *text;
    bool is_long = starts_with(at, "\\g<") && isdigit((unsigned char)at[3]) && at[4] == '>';
    if (!is_long && (at[0] != '\\' || !isdigit((unsigned char)at[1])))
        return -1;
    *text += is_long ? 5 : 2;
    return at[is_long ? 3 : 1] - '0';
}

static bool check_replacement(const char *text, size_t groups)
{
    while (*text) {
        int group = take_group(&text);
        if (group > (int)groups)
            return FAIL(EINVAL, "it uses \\%d, but REGEX has %zu group%s", group, groups,
                        plural(groups));
        if (group >= 0)
            continue;
        if (*text == '$' && groups && (isdigit((unsigned char)text[1]) || text[1] == '{'))
            return FAIL(EINVAL, "write a group as \\1, and a dollar sign as \\$");
        if (*text == '&')
            return FAIL(EINVAL, "write the whole match as \\0, and an ampersand as \\&");
        if (*text == '\\' && !ispunct((unsigned char)*++text))
            return FAIL(EINVAL, "a backslash goes only before a digit or punctuation");
        text++;
    }
    return true;
}

bool rewrite_init(struct rewrite *rewrite, const char *expression, const char *replacement)
{
    if (!(rewrite->matcher = matcher_new()))
        return false;
    if (!(rewrite->regex = regex_compile(rewrite->matcher, expression, REGEX_SED)))
        return FAIL_IN("REGEX is no regular expression that stfs reads");
    rewrite->replacement = replacement;
    return check_replacement(replacement, regex_group_count(rewrite->regex)) ||
           FAIL_IN("REPLACEMENT");
}

void rewrite_free(struct rewrite *rewrite)
{
    matcher_free(rewrite->matcher);
}

bool rewrite_name(const struct rewrite *rewrite, const char *name, const char **result,
                  struct arena *arena)
{
    AUTO_BUF struct buf out = {0};
    struct regex_match match;
    *result = NULL;
    if (!regex_search(rewrite->regex, name, &match)) {
        if (matcher_ok(rewrite->matcher))
            return true;
        error_blame(ERROR_REQUEST);
        error_prefix("REGEX was given up at \"%.200s\"", name);
        return FAIL_HINT("write a simpler one");
    }
    buf_add(&out, name, match.groups[0].start);
    for (const char *text = rewrite->replacement; *text;) {
        int number = take_group(&text);
        if (number < 0) {
            text += *text == '\\';
            buf_char(&out, *text++);
        } else {
            struct regex_group group = match.groups[number];
            buf_add(&out, name + group.start, group.end - group.start);
        }
    }
    buf_str(&out, name + match.groups[0].end);
    return buf_ok(&out) && (*result = arena_strdup(arena, out.data));
}
