#include "adapter/config.h"

#include <math.h>
#include <strings.h>

#include "arch/adapter_fields.h"

/* PEFT's, for a config that has none. */
#define DEFAULT_ALPHA 8

/* The value of one member, which the cursor is at. */
struct reading {
    struct adapter_config *config;
    struct lora_settings *settings;
    struct json *json;
    const char *key;
};

static bool read_flag(struct json *json, const char *key, bool *flag)
{
    char first = json_peek(json);
    if (first && !strchr("tfn", first))
        return json_fail(json, "%s should be true or false", key);
    *flag = first == 't';
    return json_skip(json, NULL);
}

static bool read_real(struct json *json, const char *key, double *number)
{
    char first = json_peek(json);
    struct json_span value;
    if (first && !strchr("-0123456789", first))
        return json_fail(json, "%s should be a number", key);
    if (!json_skip(json, &value))
        return false;
    *number = strtod(value.at, NULL);
    return isfinite((float)*number) || json_fail(json, "%s is too large", key);
}

static const char *read_text(struct json *json, struct arena *arena)
{
    struct json_span string;
    return json_string(json, &string) ? json_decode(string, arena) : NULL;
}

/* The last error keeps the adapter from being merged, but the rest of it can still be read. */
static bool keep_obstacle(struct adapter_config *config)
{
    if (!config->obstacle)
        config->obstacle = arena_strdup(&config->arena, last_error()->message);
    return config->obstacle;
}

static bool read_numbers(const struct reading *reading, struct module_patterns *list,
                         bool is_needed)
{
    struct json *json = reading->json;
    struct json_span key;
    if (json_peek(json) == 'n')
        return json_skip(json, NULL);
    for (json_enter(json, '{'); json_member(json, &key);) {
        double value = 0;
        const char *text = json_decode(key, &reading->config->arena);
        if (!text || !read_real(json, is_needed ? "an alpha" : "a rank", &value))
            return false;
        if (module_patterns_add(list, reading->config->matcher, text, value))
            continue;
        if (last_error()->code != ENOTSUP)
            return false;
        error_prefix("%s", reading->key);
        if (is_needed && !keep_obstacle(reading->config))
            return false;
    }
    return !json->failed;
}

/* A pattern that stfs cannot follow may mean any module. */
static bool read_module(const struct reading *reading, struct module_patterns *list)
{
    if (json_peek(reading->json) != '"')
        return json_skip(reading->json, NULL);
    const char *text = read_text(reading->json, &reading->config->arena);
    if (!text)
        return false;
    if (module_patterns_add(list, reading->config->matcher, text, 1))
        return true;
    reading->settings->may_target_all = true;
    return last_error()->code == ENOTSUP;
}

static bool read_modules(const struct reading *reading, struct module_patterns *list)
{
    if (json_peek(reading->json) != '[')
        return read_module(reading, list);
    for (json_enter(reading->json, '['); json_element(reading->json);)
        if (!read_module(reading, list))
            return false;
    return !reading->json->failed;
}

static bool read_type(const struct reading *reading)
{
    const char *type = read_text(reading->json, &reading->config->arena);
    reading->settings->is_peft |= str_eq(reading->key, "peft_type");
    if (!type || reading->config->is_lycoris || strcasecmp(type, "LORA") == 0 ||
        str_eq(type, "TRAINABLE_TOKENS") || strcasecmp(type, "DORA") == 0)
        return type;
    error_set(ENOTSUP, "its %s is %.40s, and only LORA, DoRA, LOHA and LOKR can be merged",
              reading->key, type);
    return keep_obstacle(reading->config);
}

static bool read_start(const struct reading *reading)
{
    if (json_peek(reading->json) != '"')
        return json_skip(reading->json, NULL);
    const char *start = read_text(reading->json, &reading->config->arena);
    if (!start || start_is_harmless(start))
        return start;
    error_set(ENOTSUP,
              "init_lora_weights is %.40s, which may have rewritten the base, so it is no plain "
              "sum; let PEFT convert it to an ordinary LoRA",
              start);
    return keep_obstacle(reading->config);
}

/* Any other key must be harmless, or off. */
static bool read_other(const struct reading *reading)
{
    struct json_span value;
    if (!json_skip(reading->json, &value))
        return false;
    if (!config_value_is_on(value) || field_is_harmless(reading->key))
        return true;
    const char *cause = field_obstacle(reading->key);
    error_set(ENOTSUP, "it has %.100s: %s", reading->key,
              cause ? cause
                    : "stfs does not know what that does to the adapter's change; if it does "
                      "nothing to it, remove it from the config");
    return keep_obstacle(reading->config);
}

static bool read_mlx_parameters(struct reading reading)
{
    struct lora_settings *settings = reading.settings;
    struct json *json = reading.json;
    struct json_span key;
    for (json_enter(json, '{'); json_member(json, &key);) {
        if (!(reading.key = json_decode(key, &reading.config->arena)))
            return false;
        bool ok;
        if (json_is(key, "scale"))
            ok = settings->has_mlx_scale = read_real(json, "scale", &settings->mlx_scale);
        else if (json_is(key, "rank"))
            ok = read_real(json, "rank", &settings->rank);
        else if (json_is(key, "alpha") || json_is(key, "keys"))
            ok = json_skip(json, NULL);
        else
            ok = read_other(&reading);
        if (!ok)
            return false;
    }
    return !json->failed;
}

static bool read_setting(const struct reading *reading)
{
    struct lora_settings *settings = reading->settings;
    struct json *json = reading->json;
    const char *key = reading->key;
    bool is_extra;
    bool ok = extras_read(&reading->config->extras, key, json, &reading->config->arena, &is_extra);
    if (!ok || is_extra)
        return ok;
    if (str_eq(key, "peft_type") || str_eq(key, "fine_tune_type"))
        return read_type(reading);
    if (str_eq(key, "init_lora_weights"))
        return read_start(reading);
    if (str_eq(key, reading->config->is_lycoris ? "alpha" : "lora_alpha"))
        return settings->has_alpha = read_real(json, key, &settings->alpha);
    if (str_eq(key, "r"))
        return is_digit(json_peek(json)) ? read_real(json, key, &settings->rank)
                                         : json_skip(json, NULL);
    if (str_eq(key, "alpha_pattern"))
        return read_numbers(reading, &settings->alphas, true);
    if (str_eq(key, "rank_pattern"))
        return read_numbers(reading, &settings->ranks, false);
    if (str_eq(key, "target_modules"))
        return read_modules(reading, &settings->targets);
    if (str_eq(key, "use_rslora"))
        return read_flag(json, key, &settings->rslora);
    if (str_eq(key, "use_dora"))
        return read_flag(json, key, &settings->dora);
    if (str_eq(key, "fan_in_fan_out"))
        return read_flag(json, key, &settings->fan_in_fan_out);
    if (str_eq(key, "ensure_weight_tying"))
        return read_flag(json, key, &settings->keeps_ties);
    if (str_eq(key, "lora_parameters"))
        return read_mlx_parameters(*reading);
    return field_is_told_by_tensors(key) ? json_skip(json, NULL) : read_other(reading);
}

struct lora_settings *adapter_config_settings(struct adapter_config *config, const char *component)
{
    enum { COMPONENTS_MAX = 64 };
    VEC_EACH (settings, &config->settings)
        if (str_eq(settings->component, component))
            return settings;
    if (config->settings.count == COMPONENTS_MAX)
        return FAIL_NULL(EINVAL, "it has settings for over %d components", COMPONENTS_MAX);
    if (!VEC_PUSH(&config->settings, (struct lora_settings){component, DEFAULT_ALPHA}))
        return NULL;
    return &config->settings.items[config->settings.count - 1];
}

/* `json` is a copy of the cursor, at the member's value. */
static bool list_member(struct adapter_config *config, const char *key, struct json json,
                        bool wants_all)
{
    struct setting_entry member = {key};
    if (!json_skip(&json, &member.value))
        return false;
    return !config_value_is_on(member.value) || (field_is_harmless(key) && !wants_all) ||
           VEC_PUSH(&config->members, member);
}

bool adapter_config_read(struct adapter_config *config, const char *text, size_t length)
{
    if (!(text = arena_copy(&config->arena, text, length)) || !(config->matcher = matcher_new()))
        return false;
    AUTO_SETTINGS struct settings top = {0};
    /* The type may follow the keys whose meaning it decides. */
    config->is_lycoris =
        settings_read(&top, (struct json_span){text, length}) &&
        (settings_is(&top, "peft_type", "LOHA") || settings_is(&top, "peft_type", "LOKR"));
    /* The layout of experts' factors goes by whatever tells who wrote them. */
    bool has_experts = settings_has(&top, "target_parameters");
    struct json json = config_open((struct json_span){text, length});
    struct json_span span;
    for (json_enter(&json, '{'); json_member(&json, &span);) {
        const char *key = json_decode(span, &config->arena);
        if (!key || !list_member(config, key, json, has_experts))
            return false;
        /* diffusers writes "unet.lora_alpha". */
        const char *dot = strrchr(key, '.');
        const char *component = dot ? arena_copy(&config->arena, key, (size_t)(dot - key)) : "";
        struct lora_settings *settings =
            component ? adapter_config_settings(config, component) : NULL;
        if (!settings ||
            !read_setting(&(struct reading){config, settings, &json, dot ? dot + 1 : key}))
            return false;
    }
    return json_finish(&json);
}

void adapter_config_free(struct adapter_config *config)
{
    VEC_EACH (settings, &config->settings) {
        module_patterns_free(&settings->alphas);
        module_patterns_free(&settings->ranks);
        module_patterns_free(&settings->targets);
    }
    extras_free(&config->extras);
    matcher_free(config->matcher);
    free(config->settings.items);
    free(config->members.items);
    arena_free(&config->arena);
    *config = (struct adapter_config){0};
}

const struct lora_settings *adapter_config_find(const struct adapter_config *config,
                                                const char *module)
{
    const struct lora_settings *general = NULL;
    VEC_EACH (settings, &config->settings) {
        const char *component = settings->component;
        if (!*component)
            general = settings;
        else if (starts_with(module, component) && module[strlen(component)] == '.')
            return settings;
    }
    return general;
}

double settings_look_up(const struct lora_settings *settings, const struct module_patterns *list,
                        const char *module, double otherwise)
{
    if (*settings->component)
        module += strlen(settings->component) + 1;
    return module_patterns_find(list, module, otherwise);
}

bool adapter_config_check_matching(const struct adapter_config *config)
{
    if (matcher_ok(config->matcher))
        return true;
    error_prefix("stfs cannot follow its alpha_pattern, rank_pattern or target_modules");
    return FAIL_HINT("name the modules there");
}
