/* An adapter's settings as JSON: PEFT's and MLX's adapter_config.json, or diffusers' metadata. */
#pragma once

#include "adapter/extras.h"
#include "arch/config.h"
#include "arch/module_patterns.h"

#define ADAPTER_CONFIG_FILE "adapter_config.json"
#define ADAPTER_CONFIG_KEY "lora_adapter_metadata"

struct lora_settings {
    const char *component; /* diffusers has settings for each; "" if these are for all */
    double alpha, rank;    /* the rank is 0 if none is stated */
    double mlx_scale;
    bool has_alpha, has_mlx_scale;
    bool is_peft, rslora, dora, fan_in_fan_out, keeps_ties;
    struct module_patterns alphas, ranks;
    struct module_patterns targets; /* each with the value 1 */
    bool may_target_all;            /* one of those cannot be followed */
};

/* All zeros is an empty one. */
struct adapter_config {
    VEC(struct lora_settings) settings;
    VEC(struct setting_entry) members; /* those that bear on the adapter's change */
    struct adapter_extras extras;
    const char *obstacle;    /* the first cause for which it cannot be merged, or NULL */
    struct matcher *matcher; /* for all of its lists */
    bool is_lycoris;         /* PEFT's LoHa or LoKr */
    struct arena arena;
};

/* Fills an empty one. Fails with EINVAL if the text is malformed. */
MUST_CHECK bool adapter_config_read(struct adapter_config *config, const char *text, size_t length);
void adapter_config_free(struct adapter_config *config);

/* Those of exactly this component, which are added if need be. Keeps `component`. */
MUST_CHECK struct lora_settings *adapter_config_settings(struct adapter_config *config,
                                                         const char *component);
/* The settings that hold for a module, or NULL. */
const struct lora_settings *adapter_config_find(const struct adapter_config *config,
                                                const char *module);
/* What one of their lists gives a module, or `otherwise`. */
double settings_look_up(const struct lora_settings *settings, const struct module_patterns *list,
                        const char *module, double otherwise);
/* Fails with ENOTSUP if a look-up was cut short, so that its answer means nothing. */
MUST_CHECK bool adapter_config_check_matching(const struct adapter_config *config);
