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

bool matches_any(const char *patterns, const char *text)
{
    while (*patterns) {
        const char *end = strchrnul(patterns, ' ');
        if (matches(patterns, end, text))
            return true;
        patterns = end + (*end == ' ');
    }
    return false;
}
