#include "arch/module_patterns.h"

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

static bool add_expression(struct module_patterns *patterns, const char *text, uint32_t position)
{
    AUTO_BUF struct buf posix = {0};
    buf_str(&posix, "^(.*\\.)?(");
    bool is_known = strlen(text) <= LENGTH_MAX && translate(&posix, text);
    buf_str(&posix, ")$");
    if (!buf_ok(&posix) || !VEC_RESERVE(&patterns->expressions, 1))
        return false;
    regex_t *compiled = mem_alloc(sizeof *compiled);
    if (!compiled)
        return false;
    if (!is_known || regcomp(compiled, posix.data, REG_EXTENDED | REG_NOSUB) != 0) {
        free(compiled);
        return FAIL(ENOTSUP, "stfs cannot follow \"%.200s\"; name the modules there", text);
    }
    patterns->expressions.items[patterns->expressions.count++] =
        (struct module_expression){compiled, position};
    return true;
}

bool module_patterns_add(struct module_patterns *patterns, const char *text, double value)
{
    uint32_t position = (uint32_t)patterns->values.count;
    bool is_anchored = *text == '^';
    if (!VEC_PUSH(&patterns->values, value))
        return false;
    if (strpbrk(text + is_anchored, "\\^$*+?()[]{}|"))
        return add_expression(patterns, text, position);
    return map_add(is_anchored ? &patterns->paths : &patterns->tails, text + is_anchored, position,
                   NULL);
}

double module_patterns_find(const struct module_patterns *patterns, const char *module,
                            double otherwise)
{
    uint64_t first = map_get(&patterns->paths, module);
    for (const char *tail = module; *tail; tail += *tail == '.') {
        first = min_u64(first, map_get(&patterns->tails, tail));
        tail = strchrnul(tail, '.');
    }
    VEC_EACH (expression, &patterns->expressions)
        if (expression->position < first && regexec(expression->compiled, module, 0, NULL, 0) == 0)
            first = expression->position;
    return first == NOT_FOUND ? otherwise : patterns->values.items[first];
}

void module_patterns_free(struct module_patterns *patterns)
{
    VEC_EACH (expression, &patterns->expressions) {
        regfree(expression->compiled);
        free(expression->compiled);
    }
    free(patterns->expressions.items);
    free(patterns->values.items);
    map_free(&patterns->tails);
    map_free(&patterns->paths);
}
