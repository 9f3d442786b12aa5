/* An adapter's settings: PEFT's and MLX's adapter_config.json, or diffusers' metadata. */
#pragma once

#include "base/json.h"
#include "format/module_pattern.h"

struct alpha_rule {
    struct module_pattern pattern;
    double alpha;
};

struct lora_settings {
    const char *component; /* diffusers has settings for each; "" if these are for all */
    double alpha, mlx_scale;
    bool has_alpha, has_mlx_scale;
    bool is_peft, rslora, dora, fan_in_fan_out;
    VEC(struct alpha_rule) alpha_rules;
};

/* All zeros is an empty one. */
struct adapter_config {
    VEC(struct lora_settings) settings;
    struct arena arena;
};

/* Fails with ENOTSUP, naming the setting, if the adapter is no plain sum. */
MUST_CHECK bool adapter_config_read(struct adapter_config *config, const char *text, size_t length);
void adapter_config_free(struct adapter_config *config);

/* The settings that hold for a module, or NULL. */
const struct lora_settings *adapter_config_find(const struct adapter_config *config,
                                                const char *module);
/* The alpha that they give it. */
double settings_alpha(const struct lora_settings *settings, const char *module);
