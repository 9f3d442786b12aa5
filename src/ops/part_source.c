#include "ops/part_source.h"

#include "ops/request.h"
#include "ops/template.h"

static bool names_own(const struct plan *own, const char *text, bool *is_own)
{
    AUTO_ARENA struct arena arena = {0};
    AUTO_VEC string_list matches = {0};
    struct named_part part;
    if (!template_find_part(&part, own, text, &arena) ||
        !template_match(text, own, &matches, &arena))
        return false;
    *is_own = part.tensor || matches.count;
    return true;
}

bool part_source_find(struct part_source *found, struct other_models *others,
                      const struct plan *own, const char *text, const char *model)
{
    const char *mark = strstr(text, SOURCE_MARK);
    bool is_own = !mark || !*model;
    *found = (struct part_source){own, NULL, text};
    if (!is_own && !names_own(own, text, &is_own))
        return false;
    if (is_own)
        return true;
    found->text = mark + strlen(SOURCE_MARK);
    if (str_eq(model, OWN_MODEL))
        return true;
    if (!part_model_is_path(model)) {
        error_set(EINVAL, "%.200s: %s", text, model + strlen(NO_MODEL));
        return FAIL_AS(ERROR_SOURCE);
    }
    if (!(found->other = other_models_open(others, model)))
        return false;
    found->plan = &found->other->plan;
    return true;
}

struct expr *part_source_bytes(struct part_source source, const struct planned *tensor)
{
    return source.other ? other_model_bytes(source.other, tensor)
                        : planned_expr(source.plan, tensor);
}

const char *part_source_notes(struct part_source source, const struct planned *tensor)
{
    return source.other ? NOTES_UNCHECKED : tensor->notes;
}

bool part_source_refuse(struct part_source source, const char *name)
{
    if (source.other)
        return REFUSE("%s has no tensor \"%.200s\"; `stfs ls` lists them", source.other->path,
                      name);
    return REFUSE("there is no tensor \"%.200s\"; `stfs ls` lists them", name);
}
