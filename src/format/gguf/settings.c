#include "format/gguf/settings.h"

#include <stdio.h>

#include "base/text.h"
#include "format/gguf/gguf.h"
#include "model/typed.h"

static const char *architecture_of(const struct metadata *metadata)
{
    const char *name = metadata_text(metadata, GGUF_ARCHITECTURE_KEY);
    return name ? name : "";
}

const char *gguf_setting_name(const struct metadata *metadata, const char *key)
{
    const char *architecture = architecture_of(metadata);
    size_t length = strlen(architecture);
    return length && starts_with(key, architecture) && key[length] == '.' ? key + length + 1 : NULL;
}

const struct pair *gguf_setting(const struct metadata *metadata, const char *name)
{
    char key[256];
    int length = snprintf(key, sizeof key, "%s.%s", architecture_of(metadata), name);
    return (size_t)length < sizeof key && *architecture_of(metadata) ? metadata_find(metadata, key)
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

uint64_t gguf_layer_period(const struct metadata *metadata)
{
    static const char *const keys[] = {"attention.sliding_window_pattern",
                                       "full_attention_interval"};
    /* llama.cpp has these in its code. */
    static const struct {
        const char *architectures;
        uint64_t period;
        bool needs_window;
    } fixed[] = {
        {"gemma2 gpt-oss", 2},
        {"llama4 smollm3 qwen3next qwen35 qwen35moe", 4},
        {"cohere2 olmo2 exaone4 exaone-moe afmoe smallthinker", 4, true},
        {"gemma3n", 5},
        {"gemma3 gemma-embedding", 6, true},
        {"modern-bert", 3, true},
    };
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        if (gguf_setting(metadata, keys[i]))
            return gguf_setting_count(metadata, keys[i]);
    for (size_t i = 0; i < COUNT_OF(fixed); i++)
        if (has_word(fixed[i].architectures, architecture_of(metadata)) &&
            (!fixed[i].needs_window || gguf_setting_count(metadata, "attention.sliding_window")))
            return fixed[i].period;
    return 0;
}

bool gguf_has_telling_depth(const struct metadata *metadata)
{
    const char *architecture = architecture_of(metadata);
    uint64_t layers = gguf_setting_count(metadata, GGUF_LAYER_COUNT);
    return (str_eq(architecture, "gemma2") && layers == 46) ||
           (str_eq(architecture, "gemma3") && layers == 62);
}

bool gguf_must_be_f32(const char *name, const struct spec *spec)
{
    return spec->rank < 2 || !ends_with(name, ".weight") || ends_with(name, "_norm.weight") ||
           ends_with(name, "ssm_conv1d.weight");
}
