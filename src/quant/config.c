#include "quant/config.h"

#include <ctype.h>

#include "arch/config_dtype.h"
#include "arch/keys.h"
#include "quant/group.h"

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

/* Leaves `*object` without data if there is no such file. */
static bool read_file(struct quant_config *config, const struct model *model, const char *name,
                      struct settings *settings, struct json_span *object)
{
    char path[PATH_MAX];
    struct config_files files = config->files;
    bool has_path = files.read ? path_format(path, "%s%s", files.prefix, name)
                               : path_sibling(path, model->path, name);
    if (!has_path || !VEC_PUSH(&config->texts, (struct buf){0}))
        return false;
    struct buf *text = &config->texts.items[config->texts.count - 1];
    if (!(files.read ? files.read(files.context, path, text) : config_slurp(path, text)))
        return false;
    *object = config_span(text);
    return settings_read(settings, *object) || FAIL_IN("%s", path);
}

static bool add_weight_settings(struct quant_config *config, struct map *seen,
                                const struct setting_entry *entry)
{
    struct arena *arena = &config->settings.arena;
    AUTO_SETTINGS struct settings group = {0};
    if (!settings_read(&group, entry->value))
        return false;
    struct json_span object = settings_object(&group, "weights");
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
    if (!settings_read(&groups, settings_object(&config->settings, "config_groups")))
        return false;
    VEC_EACH (entry, &groups.entries)
        if (!add_weight_settings(config, &seen, entry))
            return false;
    return true;
}

static bool find_method(struct settings_place *place)
{
    struct settings *settings = &place->settings;
    struct json_span named = settings_get(settings, "quant_method");
    if (!named.at || *named.at != '"') {
        /* Such configs are older than the key. */
        if (settings_has(settings, "load_in_4bit") || settings_has(settings, "load_in_8bit"))
            place->method = "bitsandbytes";
        else if (settings_has(settings, "quant_algo"))
            place->method = "modelopt";
        return true;
    }
    char *method = json_decode(named, &settings->arena);
    for (char *at = method; at && *at; at++)
        *at = (char)tolower((unsigned char)*at);
    place->method = method;
    return method;
}

/* `place` has the method that is implied, if any. */
static bool add_place(struct quant_config *config, struct json_span object,
                      struct settings_place place)
{
    if (!object.at)
        return true;
    if (!VEC_PUSH(&config->others, place))
        return false;
    struct settings_place *added = &config->others.items[config->others.count - 1];
    return (settings_read(&added->settings, object) && find_method(added)) ||
           FAIL_IN("%s", place.name);
}

static bool add_usual_places(struct quant_config *config)
{
    const struct settings *model = &config->model;
    struct settings_place place = {CONFIG_FILE};
    /* MLX repeats its settings under the usual key, without naming a method. */
    return add_place(config, settings_object(model, "quantization"),
                     (struct settings_place){CONFIG_FILE, "mlx"}) &&
           add_place(config, settings_object(model, SETTINGS_KEY), place) &&
           add_place(config, settings_object(&config->text_model, SETTINGS_KEY), place) &&
           add_place(config, settings_object(model, "compression_config"), place);
}

static bool add_side_file(struct quant_config *config, const struct model *model,
                          const struct side_file *file)
{
    AUTO_SETTINGS struct settings whole = {0};
    struct json_span object;
    if (!read_file(config, model, file->name, &whole, &object))
        return false;
    if (file->key && settings_object(&whole, file->key).at)
        object = settings_object(&whole, file->key);
    return add_place(config, object, (struct settings_place){file->name, file->method});
}

/* A model of several parts may have the settings in the config of any one. */
static bool add_nested_places(struct quant_config *config)
{
    VEC_EACH (entry, &config->model.entries) {
        AUTO_SETTINGS struct settings part = {0};
        if (*entry->value.at != '{' || !ends_with(entry->key, "_config") ||
            str_eq(entry->key, TEXT_KEY))
            continue;
        if (!settings_read(&part, entry->value) ||
            !add_place(config, settings_object(&part, SETTINGS_KEY),
                       (struct settings_place){CONFIG_FILE}))
            return false;
    }
    return true;
}

static bool has_tensor_ending(const struct model *model, const char *ending)
{
    VEC_EACH (tensor, &model->tensors)
        if (ends_with(tensor->name, ending))
            return true;
    return false;
}

/* Mistral's folders hold two copies of the weights, and this file is for its own. */
static bool add_params(struct quant_config *config, const struct model *model)
{
    AUTO_SETTINGS struct settings whole = {0};
    struct json_span object;
    if (!has_tensor_ending(model, "qscale_weight"))
        return true;
    return read_file(config, model, PARAMS_FILE, &whole, &object) &&
           add_place(config, settings_object(&whole, "quantization"),
                     (struct settings_place){PARAMS_FILE, "mistral"}) &&
           add_place(config, settings_object(&whole, SETTINGS_KEY),
                     (struct settings_place){PARAMS_FILE});
}

static bool add_header(struct quant_config *config, const struct model *model)
{
    const char *text = metadata_get(&model->metadata, SETTINGS_KEY);
    if (!text || *text != '{')
        return true;
    struct settings_place place = {"the metadata's " SETTINGS_KEY, .is_in_header = true};
    return add_place(config, (struct json_span){text, strlen(text)}, place);
}

static bool take_place(struct quant_config *config, struct settings_place *place)
{
    config->method = place->method;
    config->settings = place->settings;
    config->is_in_header = place->is_in_header;
    *place = (struct settings_place){0};
    if (!config->method)
        return settings_refuse(&config->settings, "quant_method");
    return read_weight_settings(config);
}

static bool read_comfy_layers(struct quant_config *config, const struct model *model)
{
    const char *text = metadata_get(&model->metadata, COMFY_METADATA_KEY);
    AUTO_SETTINGS struct settings whole = {0};
    config->method = "comfy";
    if (text && !settings_read(&whole, (struct json_span){text, strlen(text)}))
        return FAIL_IN(COMFY_METADATA_KEY);
    return settings_read(&config->settings, settings_object(&whole, "layers"));
}

bool quant_config_read(struct quant_config *config, const struct model *model, bool unrefined)
{
    struct json_span object;
    bool is_comfy = metadata_get(&model->metadata, COMFY_METADATA_KEY) ||
                    has_tensor_ending(model, "comfy_quant");
    if (!read_file(config, model, CONFIG_FILE, &config->model, &object) ||
        !settings_read(&config->text_model, settings_object(&config->model, TEXT_KEY)) ||
        !add_usual_places(config))
        return false;
    for (size_t i = 0; i < COUNT_OF(side_files); i++)
        if (!add_side_file(config, model, &side_files[i]))
            return false;
    size_t usual = config->others.count;
    if (!unrefined &&
        !(add_nested_places(config) && add_params(config, model) && add_header(config, model)))
        return false;
    if (is_comfy)
        return read_comfy_layers(config, model);
    VEC_EACH (place, &config->others)
        if (usual || place->method)
            return take_place(config, place);
    return true;
}

void quant_config_free(struct quant_config *config)
{
    VEC_EACH (weights, &config->weights)
        settings_free(&weights->settings);
    free(config->weights.items);
    settings_free(&config->settings);
    settings_free(&config->model);
    settings_free(&config->text_model);
    VEC_EACH (place, &config->others)
        settings_free(&place->settings);
    free(config->others.items);
    VEC_EACH (text, &config->texts)
        buf_free(text);
    free(config->texts.items);
}

const struct dtype *quant_config_dtype(const struct quant_config *config)
{
    const struct settings *places[] = {&config->model, &config->text_model};
    for (size_t place = 0; place < COUNT_OF(places); place++)
        for (size_t key = 0; key < DTYPE_KEYS; key++)
            for (const struct dtype *dtype = dtypes; dtype < dtypes + DTYPE_COUNT; dtype++)
                if (is_dense_dtype(dtype) &&
                    settings_is(places[place], dtype_keys[key], dtype->alias))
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

bool quant_config_is_model_file(const char *name)
{
    return str_eq(name, CONFIG_FILE) || str_eq(name, PARAMS_FILE);
}

const char *quant_config_file(size_t position)
{
    static const char *const model_files[] = {CONFIG_FILE, PARAMS_FILE};
    if (position < COUNT_OF(side_files))
        return side_files[position].name;
    position -= COUNT_OF(side_files);
    return position < COUNT_OF(model_files) ? model_files[position] : NULL;
}

bool quant_config_is_key(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(quantisation_keys); i++)
        if (str_eq(key, quantisation_keys[i]))
            return true;
    return false;
}

static enum setting_fate strip(const void *context, struct setting_entry setting, bool is_top,
                               struct buf *value)
{
    (void)context, (void)is_top, (void)value;
    if (quant_config_is_key(setting.key))
        return SETTING_GOES;
    return ends_with(setting.key, "_config") ? SETTING_IS_ENTERED : SETTING_STAYS;
}

bool quant_config_strip(struct buf *new, const struct buf *old)
{
    return config_edit(new, old, (struct config_editor){strip});
}
