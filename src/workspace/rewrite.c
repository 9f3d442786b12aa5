#include "workspace/rewrite.h"

#include <ctype.h>

/* The C library writes out each repetition, and goes down its stack for each group. */
enum { GROUPS_MAX = 10, REPETITIONS_MAX = 1000, EXPRESSION_MAX = 4096, NESTING_MAX = 32 };

struct translation {
    const char *at;
    struct buf *out;
    uint64_t repetitions;
    unsigned nesting;
    bool after_repetition;
};

static bool add_escape(struct translation *self)
{
    char c = *self->at++;
    if (!c)
        return FAIL(EINVAL, "it ends with a backslash");
    if (c == 'd' || c == 'D')
        buf_str(self->out, c == 'd' ? "[0-9]" : "[^0-9]");
    else if (strchr("<>`'", c))
        buf_char(self->out, c);
    else if (!isalnum((unsigned char)c) || strchr("wWsSbB", c))
        buf_printf(self->out, "\\%c", c);
    else
        return FAIL(EINVAL, "\\%c is not supported there", c);
    return true;
}

/* POSIX takes a backslash in brackets as itself, which nobody means. */
static bool add_escape_in_set(struct translation *self)
{
    char c = *self->at++;
    if (c == 'd' || c == 'w')
        buf_str(self->out, c == 'd' ? "0-9" : "[:alnum:]_");
    else if (ispunct((unsigned char)c))
        buf_printf(self->out, "[.%c.]", c);
    else
        return FAIL(EINVAL, "in brackets, a backslash goes only before d, w or punctuation");
    return true;
}

static bool add_set(struct translation *self)
{
    const char *start = self->at - 1;
    self->at += *self->at == '^';
    self->at += *self->at == ']';
    buf_add(self->out, start, (size_t)(self->at - start));
    while (*self->at && *self->at != ']') {
        const char *class_end = starts_with(self->at, "[:") ? strstr(self->at, ":]") : NULL;
        const char *next = class_end ? class_end + 2 : self->at + 1;
        start = self->at;
        self->at = next;
        if (*start != '\\')
            buf_add(self->out, start, (size_t)(next - start));
        else if (!add_escape_in_set(self))
            return false;
    }
    return true;
}

/* The cursor stands just behind the { of a repetition. */
static bool count_repetitions(struct translation *self)
{
    char *end;
    uint64_t most = strtoull(self->at, &end, 10);
    if (*end == ',')
        most = max_u64(most, strtoull(end + 1, NULL, 10));
    if (mul_u64(self->repetitions, max_u64(most, 1), &self->repetitions) &&
        self->repetitions <= REPETITIONS_MAX)
        return true;
    return FAIL(EINVAL, "its counts in braces are too large; use + or *");
}

static bool add_operator(struct translation *self, char c)
{
    if (strchr("*+?{", c) && self->after_repetition)
        return FAIL(EINVAL, "a repetition cannot be lazy or repeated; for .*? write [^.]* or such");
    if (c == '(' && *self->at == '?')
        return FAIL(EINVAL, "(?...) is not supported; use a plain group");
    if (c == '(' && ++self->nesting > NESTING_MAX)
        return FAIL(EINVAL, "its groups are nested too deeply");
    self->nesting -= c == ')' && self->nesting;
    buf_char(self->out, c);
    return c != '{' || count_repetitions(self);
}

static bool translate(const char *expression, struct buf *out)
{
    struct translation self = {expression, out, 1};
    if (strlen(expression) > EXPRESSION_MAX)
        return FAIL(EINVAL, "it is longer than %d bytes", EXPRESSION_MAX);
    for (char c; (c = *self.at++); self.after_repetition = strchr("*+?}", c))
        if (!(c == '\\' ? add_escape(&self) : c == '[' ? add_set(&self) : add_operator(&self, c)))
            return false;
    return buf_ok(out);
}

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
    AUTO_BUF struct buf posix = {0};
    if (!translate(expression, &posix))
        return FAIL_IN("REGEX");
    int code = regcomp(&rewrite->regex, posix.data, REG_EXTENDED);
    if (code) {
        char cause[128];
        regerror(code, &rewrite->regex, cause, sizeof cause);
        return FAIL(EINVAL, "REGEX is no regular expression: %s", cause);
    }
    rewrite->compiled = true;
    rewrite->replacement = replacement;
    return check_replacement(replacement, rewrite->regex.re_nsub) || FAIL_IN("REPLACEMENT");
}

void rewrite_free(struct rewrite *rewrite)
{
    if (rewrite->compiled)
        regfree(&rewrite->regex);
}

bool rewrite_name(const struct rewrite *rewrite, const char *name, const char **result,
                  struct arena *arena)
{
    AUTO_BUF struct buf out = {0};
    regmatch_t groups[GROUPS_MAX];
    int code = regexec(&rewrite->regex, name, GROUPS_MAX, groups, 0);
    *result = NULL;
    if (code)
        return code == REG_NOMATCH || FAIL_CODE(ENOMEM);
    buf_add(&out, name, (size_t)groups[0].rm_so);
    for (const char *text = rewrite->replacement; *text;) {
        int group = take_group(&text);
        if (group < 0) {
            text += *text == '\\';
            buf_char(&out, *text++);
        } else if (groups[group].rm_so >= 0) {
            buf_add(&out, name + groups[group].rm_so,
                    (size_t)(groups[group].rm_eo - groups[group].rm_so));
        }
    }
    buf_str(&out, name + groups[0].rm_eo);
    return buf_ok(&out) && (*result = arena_strdup(arena, out.data));
}
