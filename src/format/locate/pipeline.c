#include "format/locate/pipeline.h"

#include "arch/config.h"

/* Finding a name's component is a search through all of them. */
enum { COMPONENT_LIMIT = 100 };

/* A component is ["library", "Class"], and one that is switched off is [null, null]. */
static bool describes_component(struct json_span value)
{
    struct json json = json_open(value.at, value.length);
    if (json_peek(&json) != '[' || !json_enter(&json, '[') || !json_element(&json))
        return false;
    return json_peek(&json) == '"';
}

static bool can_name_a_folder(const char *name)
{
    for (const char *at = name; *at; at++)
        if ((unsigned char)*at < ' ' || strchr("/%\x7f", *at))
            return false;
    return *name && *name != '.' && strlen(name) <= NAME_MAX;
}

static bool add_name(struct listing *components, struct json_span key)
{
    const char *name = json_decode(key, &components->arena);
    if (!name)
        return false;
    if (*name == '_') /* the pipeline's own settings */
        return true;
    if (!can_name_a_folder(name))
        return FAIL(EINVAL, "the component \"%.200s\" is not a plain folder beside it", name);
    VEC_EACH (earlier, &components->names)
        if (str_eq(*earlier, name))
            return true;
    if (components->names.count == COMPONENT_LIMIT)
        return FAIL(EINVAL, "it has more components than the limit of %d", COMPONENT_LIMIT);
    return VEC_PUSH(&components->names, name);
}

bool pipeline_parse(const struct buf *text, struct listing *components)
{
    struct json json = config_open(config_span(text));
    struct json_span key, value;
    for (json_enter(&json, '{'); json_member(&json, &key) && json_skip(&json, &value);)
        if (describes_component(value) && !add_name(components, key))
            return false;
    VEC_SORT(&components->names, compare_strings);
    return json_finish(&json);
}

bool pipeline_list(const char *index, struct listing *components)
{
    AUTO_BUF struct buf text = {0};
    if (!io_slurp(index, CONFIG_LIMIT, &text))
        return false;
    if (pipeline_parse(&text, components))
        return true;
    error_append("mend the file, or name the folder of one component");
    return FAIL_IN("%s", index);
}
