#include "arch/module_patterns.h"

#include "base/buf.h"

#define OPERATORS "\\^$*+?()[]{}|"

/* Tools that escape a name for a pattern still mean just that name. Other dots are as in a name. */
static bool spell_name(struct buf *name, const char *text)
{
    bool is_escaped = strpbrk(text, OPERATORS);
    for (; *text && !str_eq(text, "$"); text++) {
        if (*text == '\\' && text[1] && strchr(".-_", text[1]))
            text++;
        else if (strchr(OPERATORS, *text) || (is_escaped && *text == '.'))
            return false;
        buf_char(name, *text);
    }
    return true;
}

static bool add_expression(struct module_patterns *patterns, const char *text, uint32_t position)
{
    AUTO_BUF struct buf whole = {0};
    bool is_for_whole_path = *text == '^' && !strchr(text, '|');
    buf_printf(&whole, "^(?:%s(?:%s)$)", is_for_whole_path ? "" : "(?:.*\\.)?", text);
    const struct regex *regex =
        buf_ok(&whole) ? regex_compile(patterns->matcher, whole.data, REGEX_PYTHON) : NULL;
    if (regex)
        return VEC_PUSH(&patterns->expressions, (struct module_expression){regex, position});
    if (last_error()->code == ENOMEM)
        return false;
    last_error()->code = ENOTSUP;
    error_prefix("stfs cannot follow \"%.200s\"", text);
    return FAIL_HINT("name the modules there");
}

bool module_patterns_add(struct module_patterns *patterns, struct matcher *matcher,
                         const char *text, double value)
{
    AUTO_BUF struct buf name = {0};
    uint32_t position = (uint32_t)patterns->values.count;
    bool is_anchored = *text == '^';
    patterns->matcher = matcher;
    if (!VEC_PUSH(&patterns->values, value))
        return false;
    if (!spell_name(&name, text + is_anchored))
        return add_expression(patterns, text, position);
    const char *kept = buf_ok(&name) ? arena_strdup(&patterns->arena, name.data) : NULL;
    return kept && map_add(is_anchored ? &patterns->paths : &patterns->tails, kept, position, NULL);
}

double module_patterns_find(const struct module_patterns *patterns, const char *module,
                            double otherwise)
{
    uint64_t first = map_get(&patterns->paths, module);
    for (const char *tail = module; *tail; tail += *tail == '.') {
        first = min_u64(first, map_get(&patterns->tails, tail));
        tail = strchrnul(tail, '.');
    }
    VEC_EACH (expression, &patterns->expressions) {
        if (expression->position > first || !matcher_ok(patterns->matcher))
            break;
        if (regex_search(expression->regex, module, NULL))
            first = expression->position;
    }
    return first == NOT_FOUND ? otherwise : patterns->values.items[first];
}

void module_patterns_free(struct module_patterns *patterns)
{
    free(patterns->expressions.items);
    free(patterns->values.items);
    map_free(&patterns->tails);
    map_free(&patterns->paths);
    arena_free(&patterns->arena);
}
