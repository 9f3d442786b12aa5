#include "format/quant/config.h"

#include <ctype.h>

#include "format/config.h"
#include "format/quant/dense.h"

/* Where makers put their settings if config.json has none. */
static const struct side_file {
    const char *name, *key, *method;
} side_files[] = {
    {"hf_quant_config.json", "quantization", "modelopt"},
    {"quantize_config.json", NULL, "gptq"},
    {"quant_config.json", NULL, "awq"},
};

/* The keys of config.json and of its text_config that speak of the quantisation. */
static const char *const quantisation_keys[] = {"quantization_config", "compression_config",
                                                "quantization", "expert_dtype"};

static struct json_span span_of(const struct buf *text)
{
    return (struct json_span){text->data, text->length};
}

/* Leaves `text` without data if there is no such file. */
static bool read_file(const struct source *source, const char *name, struct buf *text,
                      struct settings *settings)
{
    char path[PATH_MAX];
    if (!path_sibling(path, source->path, name))
        return false;
    if (!path_exists(path))
        return true;
    if (!io_slurp(path, CONFIG_LIMIT, text) || !buf_ok(text))
        return false;
    config_mask_nonfinite(text);
    return settings_read(settings, span_of(text)) || FAIL_IN("%s", path);
}

static struct json_span object_at(const struct settings *settings, const char *key)
{
    struct json_span value = settings_get(settings, key);
    return settings_has(settings, key) && *value.at == '{' ? value : (struct json_span){0};
}

static bool add_weight_settings(struct quant_config *config, struct map *seen,
                                const struct setting_entry *entry)
{
    struct arena *arena = &config->settings.arena;
    AUTO_SETTINGS struct settings group = {0};
    if (!settings_read(&group, entry->value))
        return false;
    struct json_span object = object_at(&group, "weights");
    if (!object.at)
        return true;
    struct weight_settings weights = {arena_strdup(arena, entry->key)};
    const char *text = arena_copy(arena, object.at, object.length);
    uint32_t earlier;
    if (!weights.group || !text || !map_add(seen, text, 0, &earlier))
        return false;
    if (earlier != NOT_FOUND)
        return true;
    if (!VEC_PUSH(&config->weights, weights))
        return false;
    return settings_read(&config->weights.items[config->weights.count - 1].settings, object);
}

/* Once, since a config may list every module of its model, or give each a group. */
static bool read_weight_settings(struct quant_config *config)
{
    AUTO_SETTINGS struct settings groups = {0};
    AUTO_MAP struct map seen = {0};
    if (!settings_read(&groups, object_at(&config->settings, "config_groups")))
        return false;
    VEC_EACH (entry, &groups.entries)
        if (!add_weight_settings(config, &seen, entry))
            return false;
    return true;
}

static bool take_settings(struct quant_config *config, struct json_span object, const char *implied)
{
    struct settings *settings = &config->settings;
    if (!settings_read(settings, object) || !read_weight_settings(config))
        return false;
    struct json_span named = settings_get(settings, "quant_method");
    if (!named.at || *named.at != '"') {
        /* Such configs are older than the key. */
        if (settings_has(settings, "load_in_4bit") || settings_has(settings, "load_in_8bit"))
            implied = "bitsandbytes";
        else if (settings_has(settings, "quant_algo"))
            implied = "modelopt";
        config->method = implied;
        return implied || settings_refuse(settings, "quant_method");
    }
    char *method = json_decode(named, &settings->arena);
    for (char *at = method; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    config->method = method;
    return method;
}

static bool read_side_files(struct quant_config *config, const struct source *source)
{
    for (const struct side_file *file = side_files; file < side_files + COUNT_OF(side_files);
         file++) {
        AUTO_SETTINGS struct settings whole = {0};
        if (!read_file(source, file->name, &config->side_text, &whole))
            return false;
        if (!config->side_text.data)
            continue;
        struct json_span inner = file->key ? object_at(&whole, file->key) : (struct json_span){0};
        return take_settings(config, inner.at ? inner : span_of(&config->side_text), file->method);
    }
    return true;
}

static bool has_comfy_markers(const struct source *source)
{
    VEC_EACH (tensor, &source->tensors)
        if (ends_with(tensor->name, "comfy_quant"))
            return true;
    return metadata_get(&source->metadata, COMFY_METADATA_KEY);
}

static bool read_comfy_layers(struct quant_config *config, const struct source *source)
{
    const char *text = metadata_get(&source->metadata, COMFY_METADATA_KEY);
    AUTO_SETTINGS struct settings whole = {0};
    config->method = "comfy";
    if (text && !settings_read(&whole, (struct json_span){text, strlen(text)}))
        return FAIL_IN(COMFY_METADATA_KEY);
    return settings_read(&config->settings, object_at(&whole, "layers"));
}

bool quant_config_read(struct quant_config *config, const struct source *source)
{
    const struct settings *model = &config->model;
    if (!read_file(source, CONFIG_FILE, &config->text, &config->model) ||
        !settings_read(&config->text_model, object_at(model, "text_config")))
        return false;
    if (has_comfy_markers(source))
        return read_comfy_layers(config, source);
    /* MLX repeats its settings under the usual key, without naming a method. */
    if (object_at(model, "quantization").at)
        return take_settings(config, object_at(model, "quantization"), "mlx");
    const struct json_span places[] = {object_at(model, "quantization_config"),
                                       object_at(&config->text_model, "quantization_config"),
                                       object_at(model, "compression_config")};
    for (size_t i = 0; i < COUNT_OF(places); i++)
        if (places[i].at)
            return take_settings(config, places[i], NULL);
    return read_side_files(config, source);
}

void quant_config_free(struct quant_config *config)
{
    VEC_EACH (weights, &config->weights)
        settings_free(&weights->settings);
    free(config->weights.items);
    settings_free(&config->settings);
    settings_free(&config->model);
    settings_free(&config->text_model);
    buf_free(&config->text);
    buf_free(&config->side_text);
}

const struct dtype *quant_config_dtype(const struct quant_config *config)
{
    const struct settings *places[] = {&config->model, &config->text_model};
    static const char *const keys[] = {"dtype", "torch_dtype"};
    for (size_t place = 0; place < COUNT_OF(places); place++)
        for (size_t key = 0; key < COUNT_OF(keys); key++)
            for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++)
                if (is_dense_dtype(dtype) && settings_is(places[place], keys[key], dtype->alias))
                    return dtype;
    return &dtypes[DTYPE_BF16];
}

bool quant_config_is_side_file(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(side_files); i++)
        if (str_eq(name, side_files[i].name))
            return true;
    return false;
}

static bool is_quantisation_key(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(quantisation_keys); i++)
        if (str_eq(key, quantisation_keys[i]))
            return true;
    return false;
}

/* The structure is read from the masked text, and the bytes are taken from the real one. */
struct stripping {
    const char *masked, *real;
    struct buf out;
};

static void keep(struct stripping *stripping, const char *from, const char *to)
{
    buf_add(&stripping->out, stripping->real + (from - stripping->masked), (size_t)(to - from));
}

static bool strip_object(struct stripping *stripping, struct json_span object)
{
    struct json json = json_open_typed(object.at, object.length);
    AUTO_ARENA struct arena arena = {0};
    struct json_span key, value;
    const char *done = object.at;
    bool any_kept = false;
    for (json_enter(&json, '{'); json_member(&json, &key) && json_skip(&json, &value);) {
        const char *name = json_decode(key, &arena);
        if (!name)
            return false;
        /* The opening always stays, and a comma only between two members that stay. */
        bool stays = !is_quantisation_key(name);
        if (done == object.at || (stays && any_kept))
            keep(stripping, done, key.at);
        done = value.at + value.length;
        any_kept |= stays;
        bool descends = *value.at == '{' && ends_with(name, "_config");
        if (stays)
            keep(stripping, key.at, descends ? value.at : done);
        if (stays && descends && !strip_object(stripping, value))
            return false;
    }
    keep(stripping, done, object.at + object.length);
    return json_finish(&json);
}

bool quant_config_strip(struct buf *text)
{
    AUTO_BUF struct buf masked = {0};
    buf_add(&masked, text->data, text->length);
    if (!buf_ok(&masked))
        return false;
    config_mask_nonfinite(&masked);
    struct stripping stripping = {masked.data, text->data};
    bool stripped = strip_object(&stripping, span_of(&masked)) && buf_ok(&stripping.out);
    buf_free(stripped ? text : &stripping.out);
    if (stripped)
        *text = stripping.out;
    return stripped;
}
