#include "draft/metadata_file.h"

#include <stdio.h>

struct metadata_path metadata_path(const struct source *source, size_t component)
{
    struct metadata_path path;
    snprintf(path.text, sizeof path.text, "%s" METADATA_FILE,
             component_at(source, component).prefix);
    return path;
}

bool metadata_is_untouched(const struct face *face, const struct source *source, size_t component)
{
    if (face->nature != NATURE_METADATA || face->bytes)
        return false;
    return face_metadata(face, source) == &component_at(source, component).source->model.metadata;
}

/* A vocabulary mostly comes back as it was shown, and then need not be parsed. */
static bool skip_same_list(struct json *json, const struct pair *before)
{
    if (!before || before->type != METADATA_LIST || json_peek(json) != '[')
        return false;
    size_t length = strlen(before->value);
    if (length > (size_t)(json->end - json->at) || memcmp(json->at, before->value, length) != 0)
        return false;
    json->at += length;
    return true;
}

static bool read_typed(struct json *json, const struct source *source, struct metadata *metadata,
                       struct arena *arena)
{
    struct json_span name, value;
    json->takes_nonfinite = true;
    for (json_enter(json, '{'); json_member(json, &name);) {
        struct pair pair = {json_decode(name, arena)};
        if (!pair.key)
            return false;
        const struct pair *before = metadata_find(&source->model.metadata, pair.key);
        if (skip_same_list(json, before))
            pair = *before;
        else if (!json_skip(json, &value) || !pair_of_json(&pair, pair.key, value, arena) ||
                 !source->container->give_type(&pair, before, arena))
            return false;
        if (!metadata_put(metadata, pair))
            return false;
    }
    return json_finish(json);
}

static bool read_own(const struct face *face, struct source *source, struct metadata *metadata,
                     struct arena *arena, string_list *converted)
{
    AUTO_BUF struct buf text = {0};
    if (face->kind != FACE_FILE)
        return FAIL(EINVAL, "it must be a regular file");
    if (!face_read_text(face, source, &text))
        return false;
    struct json json = json_open_typed(text.data, text.length);
    AUTO_VEC string_list ignored = {0};
    if (!converted)
        converted = &ignored;
    if (source->container->give_type)
        return read_typed(&json, source, metadata, arena);
    return metadata_read(metadata, &json, arena, converted) && json_finish(&json);
}

bool metadata_file_read(const struct face *face, struct source *source, size_t component,
                        struct metadata *metadata, struct arena *arena, string_list *converted)
{
    if (!source_is_pipeline(source))
        return read_own(face, source, metadata, arena, converted);
    CLEANUP(metadata_free) struct metadata own = {0};
    if (!read_own(face, source, &own, arena, converted))
        return false;
    VEC_EACH (pair, &own.pairs)
        if (!component_set_entry(metadata, component_at(source, component).prefix, *pair, arena))
            return false;
    return true;
}
