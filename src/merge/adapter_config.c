#include "merge/adapter_config.h"

#include <math.h>
#include <strings.h>

/* PEFT's, for a config that has none. */
#define DEFAULT_ALPHA 8

/* Settings that must be off. */
static const struct {
    const char *key, *cause;
} refusals[] = {
    {"alora_invocation_tokens", "aLoRA acts only after those tokens, so it is no plain sum"},
    {"use_qalora", "QALoRA pools its input, so it is no plain sum"},
    {"arrow_config", "Arrow routes between adapters, so it is no plain sum"},
    {"use_bdlora", "BD-LoRA's factors are block-diagonal, so it is no plain sum"},
    {"kasa_config", "KaSA rewrites the base, so it is no plain sum"},
    {"layer_replication", "it adds layers to the base, so it is no plain sum"},
    {"target_parameters", "the layout of such factors depends on the architecture"},
    {"trainable_token_indices", "it replaces single rows, so it is no plain sum"},
};

static bool is_text(struct json_span value, const char *text)
{
    return value.length == strlen(text) && memcmp(value.at, text, value.length) == 0;
}

static bool read_is_on(struct json *json, bool *is_on)
{
    struct json_span value;
    if (!json_skip(json, &value))
        return false;
    bool is_container = *value.at == '[' || *value.at == '{';
    bool is_empty = is_container && strspn(value.at + 1, " \t\r\n") + 2 == value.length;
    *is_on = !is_empty && !is_text(value, "null") && !is_text(value, "false");
    return true;
}

static bool read_flag(struct json *json, const char *key, bool *flag)
{
    char first = json_peek(json);
    if (first && !strchr("tfn", first))
        return json_fail(json, "%s should be true or false", key);
    return read_is_on(json, flag);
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

static bool read_alpha_rules(struct json *json, struct lora_settings *settings, struct arena *arena)
{
    struct json_span key;
    if (json_peek(json) == 'n')
        return json_skip(json, NULL);
    for (json_enter(json, '{'); json_member(json, &key);) {
        struct alpha_rule rule;
        const char *text = json_decode(key, arena);
        if (!text || !read_real(json, "an alpha", &rule.alpha))
            return false;
        if (!VEC_RESERVE(&settings->alpha_rules, 1) || !module_pattern_init(&rule.pattern, text))
            return false;
        settings->alpha_rules.items[settings->alpha_rules.count++] = rule;
    }
    return !json->failed;
}

static bool read_mlx_parameters(struct json *json, struct lora_settings *settings)
{
    struct json_span key;
    for (json_enter(json, '{'); json_member(json, &key);) {
        bool is_scale = json_is(key, "scale");
        settings->has_mlx_scale |= is_scale;
        if (!(is_scale ? read_real(json, "scale", &settings->mlx_scale) : json_skip(json, NULL)))
            return false;
    }
    return !json->failed;
}

static bool check_type(struct json *json, struct arena *arena)
{
    const char *type = read_text(json, arena);
    if (type && strcasecmp(type, "LORA") != 0)
        return FAIL(ENOTSUP, "its peft_type is %.40s, and only LORA and DoRA can be merged", type);
    return type;
}

/* The other ways to start a training take the first factors out of the base's weights. */
static bool check_start(struct json *json, struct arena *arena)
{
    static const char *const harmless[] = {"gaussian", "eva", "orthogonal", "mica"};
    if (json_peek(json) != '"')
        return json_skip(json, NULL);
    const char *start = read_text(json, arena);
    if (!start)
        return false;
    for (size_t i = 0; i < COUNT_OF(harmless); i++)
        if (strcasecmp(start, harmless[i]) == 0)
            return true;
    return FAIL(ENOTSUP,
                "init_lora_weights is %.40s, which may have rewritten the base, so it is no plain "
                "sum; let PEFT convert it to an ordinary LoRA",
                start);
}

static bool read_setting(struct json *json, const char *key, struct lora_settings *settings,
                         struct arena *arena)
{
    bool is_on;
    for (size_t i = 0; i < COUNT_OF(refusals); i++) {
        if (!str_eq(key, refusals[i].key))
            continue;
        if (!read_is_on(json, &is_on))
            return false;
        return !is_on || FAIL(ENOTSUP, "it has %s: %s", key, refusals[i].cause);
    }
    if (str_eq(key, "peft_type")) {
        settings->is_peft = check_type(json, arena);
        return settings->is_peft;
    }
    if (str_eq(key, "init_lora_weights"))
        return check_start(json, arena);
    if (str_eq(key, "lora_alpha"))
        return settings->has_alpha = read_real(json, key, &settings->alpha);
    if (str_eq(key, "alpha_pattern"))
        return read_alpha_rules(json, settings, arena);
    if (str_eq(key, "use_rslora"))
        return read_flag(json, key, &settings->rslora);
    if (str_eq(key, "use_dora"))
        return read_flag(json, key, &settings->dora);
    if (str_eq(key, "fan_in_fan_out"))
        return read_flag(json, key, &settings->fan_in_fan_out);
    if (str_eq(key, "lora_parameters"))
        return read_mlx_parameters(json, settings);
    /* Ranks are among these: each factor's shape tells its own. */
    return json_skip(json, NULL);
}

static struct lora_settings *settings_of(struct adapter_config *config, const char *component)
{
    enum { COMPONENTS_MAX = 64 };
    VEC_EACH (settings, &config->settings)
        if (str_eq(settings->component, component))
            return settings;
    if (config->settings.count == COMPONENTS_MAX) {
        error_set(EINVAL, "it has settings for over %d components", COMPONENTS_MAX);
        return NULL;
    }
    if (!VEC_PUSH(&config->settings, (struct lora_settings){component, DEFAULT_ALPHA}))
        return NULL;
    return &config->settings.items[config->settings.count - 1];
}

bool adapter_config_read(struct adapter_config *config, const char *text, size_t length)
{
    struct json json = json_open_typed(text, length);
    struct json_span span;
    for (json_enter(&json, '{'); json_member(&json, &span);) {
        char *key = json_decode(span, &config->arena);
        if (!key)
            return false;
        /* diffusers writes "unet.lora_alpha". */
        char *dot = strrchr(key, '.');
        if (dot)
            *dot = '\0';
        struct lora_settings *settings = settings_of(config, dot ? key : "");
        if (!settings || !read_setting(&json, dot ? dot + 1 : key, settings, &config->arena))
            return false;
    }
    return json_finish(&json);
}

void adapter_config_free(struct adapter_config *config)
{
    VEC_EACH (settings, &config->settings) {
        VEC_EACH (rule, &settings->alpha_rules)
            module_pattern_free(&rule->pattern);
        free(settings->alpha_rules.items);
    }
    free(config->settings.items);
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

double settings_alpha(const struct lora_settings *settings, const char *module)
{
    if (*settings->component)
        module += strlen(settings->component) + 1;
    VEC_EACH (rule, &settings->alpha_rules)
        if (module_pattern_matches(&rule->pattern, module))
            return rule->alpha;
    return settings->alpha;
}
