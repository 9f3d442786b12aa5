#include "family/keys.h"

#include <math.h>
#include <stdio.h>

#include "model/typed.h"

const struct pair *key_find(const struct metadata *keys, const char *key)
{
    char name[256];
    const char *architecture = metadata_text(keys, GGUF_ARCHITECTURE_KEY);
    snprintf(name, sizeof name, "%.100s.%s", architecture ? architecture : "", key);
    return metadata_find(keys, name);
}

double pair_in_layer(const struct pair *pair, size_t layer)
{
    double value = NAN;
    if (pair->type == METADATA_TEXT || pair->type == METADATA_OTHER)
        return NAN;
    struct json json = value_open(pair);
    if (pair->type != METADATA_LIST)
        return value_parse_real(&json, &value) ? value : NAN;
    json_enter(&json, '[');
    for (size_t i = 0; i <= layer; i++)
        if (!json_element(&json) || !value_parse_real(&json, &value))
            return NAN;
    return value;
}

double key_in_layer(const struct metadata *keys, const char *key, size_t layer, double otherwise)
{
    const struct pair *pair = key_find(keys, key);
    return pair ? pair_in_layer(pair, layer) : otherwise;
}

const char *key_name(struct model *gguf, const char *key)
{
    return arena_printf(&gguf->arena, "%s.%s", metadata_get(&gguf->metadata, GGUF_ARCHITECTURE_KEY),
                        key);
}

bool key_set_count(struct model *gguf, const char *key, uint64_t count)
{
    const char *name = key_name(gguf, key);
    if (count > UINT32_MAX)
        return FAIL(EINVAL, "its %s would not fit in 32 bits", key);
    return name &&
           metadata_set_integer(&gguf->metadata, name, VALUE_U32, (int64_t)count, &gguf->arena);
}

bool key_set_real(struct model *gguf, const char *key, double value)
{
    const char *name = key_name(gguf, key);
    return name && metadata_set_f32(&gguf->metadata, name, (float)value, &gguf->arena);
}
