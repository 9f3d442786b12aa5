#include "format/component.h"

struct component component_at(const struct source *source, size_t position)
{
    return source_is_pipeline(source) ? source->components.items[position]
                                      : (struct component){"", source};
}

uint32_t component_named(const struct source *source, const char *folder, size_t length)
{
    return source ? model_component_named(&source->model, folder, length) : NOT_FOUND;
}

uint32_t component_of(const struct source *source, const char *name)
{
    if (!source_is_pipeline(source))
        return 0;
    const char *slash = strchr(name, '/');
    return slash ? component_named(source, name, (size_t)(slash - name)) : NOT_FOUND;
}

size_t component_prefix_length(const struct source *source, const char *name)
{
    return source ? model_prefix_length(&source->model, name) : 0;
}

bool component_check_member(const struct source *source, const char *name)
{
    if (component_of(source, name) != NOT_FOUND)
        return true;
    AUTO_BUF struct buf list = {0};
    VEC_EACH (component, &source->components)
        buf_printf(&list, "%s%s", list.length ? ", " : "", component->prefix);
    if (!buf_ok(&list))
        return false;
    return FAIL(EINVAL, "\"%.200s\" is in no component of the pipeline; put it in one of %s", name,
                list.data);
}

bool component_set_entry(struct metadata *whole, const char *prefix, struct pair entry,
                         struct arena *arena)
{
    if (!*prefix)
        return metadata_put(whole, entry);
    const char *key = arena_printf(arena, "%s%s", prefix, entry.key);
    const char *value = arena_printf(arena, "%s%s", prefix, entry.value);
    return key && value && metadata_put(whole, (struct pair){key, value, entry.type});
}

bool component_take_entries(struct metadata *own, const struct metadata *whole, const char *prefix)
{
    size_t length = strlen(prefix);
    VEC_EACH (pair, &whole->pairs) {
        if (!starts_with(pair->key, prefix))
            continue;
        struct pair entry = *pair;
        entry.key += length;
        entry.value += length;
        if (!metadata_put(own, entry))
            return false;
    }
    return true;
}
