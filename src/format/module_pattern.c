#include "format/module_pattern.h"

#include <ctype.h>

/* regcomp() writes repetitions out, so a short pattern could take all memory. */
enum { LENGTH_MAX = 1024, COPIES_MAX = 256 };

static bool add_escape(struct buf *out, char letter, bool in_set)
{
    const char *members = letter == 'd' ? "0-9" : letter == 'w' ? "A-Za-z0-9_" : NULL;
    if (members)
        buf_printf(out, in_set ? "%s" : "[%s]", members);
    else if (!letter || isalnum((unsigned char)letter) || (in_set && !strchr("._", letter)))
        return false;
    else
        buf_printf(out, !in_set && strchr(".[]()*+?{}|^$\\", letter) ? "\\%c" : "%c", letter);
    return true;
}

/* The most copies that the quantifier at `at` makes of what it repeats. */
static uint64_t copies_made_by(const char *at)
{
    if (*at != '{')
        return *at == '+' ? 2 : 1;
    char *end;
    uint64_t least = strtoull(at + 1, &end, 10),
             most = *end == ',' ? strtoull(end + 1, NULL, 10) : 0;
    return min_u64(max_u64(least, most), COPIES_MAX) + 1;
}

static bool translate(struct buf *out, const char *text)
{
    bool in_set = false;
    uint64_t copies = 1;
    for (const char *at = text; *at && copies <= COPIES_MAX; at++) {
        if (*at == '\\') {
            if (!add_escape(out, *++at, in_set))
                return false;
            continue;
        }
        buf_char(out, *at);
        if (in_set || *at == '[') {
            in_set = *at != ']';
        } else if (starts_with(at, "(?:")) {
            at += 2;
        } else if (starts_with(at, "(?")) {
            return false;
        } else if (strchr("*+?}", *at) && at[1] == '?') {
            /* Whether a repetition is lazy does not change whether the whole matches. */
            copies *= copies_made_by(at++);
        } else {
            copies *= copies_made_by(at);
        }
    }
    return copies <= COPIES_MAX;
}

bool module_pattern_init(struct module_pattern *pattern, const char *text)
{
    *pattern = (struct module_pattern){text};
    if (!strpbrk(text, "\\^$*+?()[]{}|"))
        return true;
    AUTO_BUF struct buf posix = {0};
    buf_str(&posix, "^(.*\\.)?(");
    bool is_known = strlen(text) <= LENGTH_MAX && translate(&posix, text);
    buf_str(&posix, ")$");
    if (!buf_ok(&posix) || !(pattern->compiled = mem_alloc(sizeof *pattern->compiled)))
        return false;
    if (is_known && regcomp(pattern->compiled, posix.data, REG_EXTENDED | REG_NOSUB) == 0)
        return true;
    free(pattern->compiled);
    return FAIL(ENOTSUP, "stfs cannot follow the alpha_pattern \"%.200s\"; name the modules there",
                text);
}

bool module_pattern_matches(const struct module_pattern *pattern, const char *module)
{
    if (pattern->compiled)
        return regexec(pattern->compiled, module, 0, NULL, 0) == 0;
    size_t length = strlen(pattern->text), module_length = strlen(module);
    if (length > module_length)
        return false;
    const char *tail = module + module_length - length;
    for (size_t i = 0; i < length; i++)
        if (pattern->text[i] != tail[i] && pattern->text[i] != '.')
            return false;
    return tail == module || tail[-1] == '.';
}

void module_pattern_free(struct module_pattern *pattern)
{
    if (pattern->compiled)
        regfree(pattern->compiled);
    free(pattern->compiled);
}
