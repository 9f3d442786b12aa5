#include "ops/template.h"

#include "tensor/selector.h"

enum { PLACEHOLDER_LENGTH = sizeof PLACEHOLDER - 1 };

const struct planned *plan_find_tied(const struct plan *plan, const char *name)
{
    const char *tensor = metadata_get(&plan->ties, name);
    return plan_find(plan, tensor ? tensor : name);
}

bool template_find_part(struct named_part *part, const struct plan *plan, const char *text,
                        struct arena *arena)
{
    char *name = arena_strdup(arena, text);
    if (!name)
        return false;
    *part = (struct named_part){name};
    while (!(part->tensor = plan_find_tied(plan, name))) {
        char *mark = strrchr(name, SELECTOR_MARK);
        if (!mark)
            break;
        *mark = '\0';
        part->selector = text + (mark - name) + 1;
    }
    return true;
}

static void add_filled(struct buf *out, const char *template, const char *text, size_t length)
{
    for (const char *at; (at = strstr(template, PLACEHOLDER)); template = at + PLACEHOLDER_LENGTH) {
        buf_add(out, template, (size_t)(at - template));
        buf_add(out, text, length);
    }
    buf_str(out, template);
}

const char *template_fill(const char *template, const char *text, struct arena *arena)
{
    AUTO_BUF struct buf filled = {0};
    if (!text)
        return template;
    add_filled(&filled, template, text, strlen(text));
    return buf_ok(&filled) ? arena_strdup(arena, filled.data) : NULL;
}

/* Every {} stands for the same text, so the lengths alone tell which text it could be. */
static bool match_name(const char *pattern, const char *name, string_list *texts,
                       struct arena *arena)
{
    size_t start = (size_t)(strstr(pattern, PLACEHOLDER) - pattern), places = 1;
    for (const char *at = pattern + start; (at = strstr(at + PLACEHOLDER_LENGTH, PLACEHOLDER));)
        places++;
    size_t fixed = strlen(pattern) - places * PLACEHOLDER_LENGTH;
    if (strlen(name) < fixed)
        return true;
    size_t length = (strlen(name) - fixed) / places;
    AUTO_BUF struct buf filled = {0};
    add_filled(&filled, pattern, name + start, length);
    if (!buf_ok(&filled))
        return false;
    if (!str_eq(filled.data, name))
        return true;
    const char *text = arena_copy(arena, name + start, length);
    return text && VEC_PUSH(texts, text);
}

static bool match_names(const char *pattern, const struct plan *plan, string_list *texts,
                        struct arena *arena)
{
    VEC_EACH (tensor, &plan->tensors)
        if (!match_name(pattern, tensor->name, texts, arena))
            return false;
    /* A tie follows its tensor, so it must not be changed a second time beside it. */
    if (texts->count)
        return true;
    VEC_EACH (tie, &plan->ties.pairs)
        if (!match_name(pattern, tie->key, texts, arena))
            return false;
    return true;
}

bool template_match(const char *template, const struct plan *plan, string_list *texts,
                    struct arena *arena)
{
    char *pattern = arena_strdup(arena, template);
    if (!pattern)
        return false;
    while (!texts->count && strstr(pattern, PLACEHOLDER)) {
        if (!match_names(pattern, plan, texts, arena))
            return false;
        char *mark = strrchr(pattern, SELECTOR_MARK);
        if (!mark)
            break;
        *mark = '\0';
    }
    return true;
}
