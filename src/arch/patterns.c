#include "arch/patterns.h"

static bool matches(const char *pattern, const char *end, const char *text)
{
    const char *star = NULL, *retry = NULL;
    while (*text) {
        if (pattern < end && *pattern == '*') {
            star = ++pattern;
            retry = text;
        } else if (pattern < end && *pattern == *text) {
            pattern++;
            text++;
        } else if (star) {
            pattern = star;
            text = ++retry;
        } else {
            return false;
        }
    }
    return pattern == end || (*pattern == '*' && pattern + 1 == end);
}

static bool matches_tail(const char *pattern, const char *end, const char *text)
{
    size_t length = strlen(text), tail = (size_t)(end - pattern);
    if (length < tail || memcmp(text + length - tail, pattern, tail) != 0)
        return false;
    return length == tail || strchr("./", text[length - tail - 1]);
}

bool matches_any(const char *patterns, const char *text)
{
    while (*patterns) {
        const char *end = strchrnul(patterns, ' ');
        if (*patterns == '~' ? matches_tail(patterns + 1, end, text) : matches(patterns, end, text))
            return true;
        patterns = end + (*end == ' ');
    }
    return false;
}
