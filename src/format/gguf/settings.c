#include "format/gguf/settings.h"

#include <stdio.h>

#include "base/text.h"
#include "format/gguf/gguf.h"
#include "model/typed.h"

const char *gguf_architecture(const struct metadata *metadata)
{
    const char *name = metadata_text(metadata, GGUF_ARCHITECTURE_KEY);
    return name ? name : "";
}

const char *gguf_setting_name(const struct metadata *metadata, const char *key)
{
    const char *architecture = gguf_architecture(metadata);
    size_t length = strlen(architecture);
    return length && starts_with(key, architecture) && key[length] == '.' ? key + length + 1 : NULL;
}

const struct pair *gguf_setting(const struct metadata *metadata, const char *name)
{
    char key[256];
    int length = snprintf(key, sizeof key, "%s.%s", gguf_architecture(metadata), name);
    return (size_t)length < sizeof key && *gguf_architecture(metadata)
               ? metadata_find(metadata, key)
               : NULL;
}

uint64_t gguf_setting_count(const struct metadata *metadata, const char *name)
{
    const struct pair *pair = gguf_setting(metadata, name);
    uint64_t count;
    return pair && metadata_count(metadata, pair->key, &count) ? count : 0;
}

bool gguf_elements(const struct pair *list, span_list *elements)
{
    struct json json = value_open(list);
    struct json_span element;
    for (json_enter(&json, '['); json_element(&json) && json_skip(&json, &element);)
        if (!VEC_PUSH(elements, element))
            return false;
    return !json.failed;
}

bool gguf_may_list_layers(const struct metadata *metadata, const struct pair *pair)
{
    const char *name = gguf_setting_name(metadata, pair->key);
    if (pair->type != METADATA_LIST || pair->exact == VALUE_STRING)
        return false;
    return name ? !str_eq(name, "rope.dimension_sections") : starts_with(pair->key, "xielu.");
}

const struct gguf_run gguf_runs[] = {
    {"leading_dense_block_count"},
    {GGUF_EXTRA_LAYERS, true},
    {"attention.shared_kv_layers", true},
    {NULL},
};

bool gguf_must_be_f32(const char *name, const struct spec *spec)
{
    return spec->rank < 2 || !ends_with(name, ".weight") || ends_with(name, "_norm.weight") ||
           ends_with(name, "ssm_conv1d.weight");
}
