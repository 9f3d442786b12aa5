#include "quant/config_write.h"

#include <stdio.h>

#include "arch/config_set.h"
#include "arch/linears.h"
#include "arch/names.h"
#include "base/json_writer.h"
#include "base/text.h"

#define MLX_KEY "quantization"

struct rewriting {
    const struct quant_config *config;
    struct module_states *states;
    bool is_for_vllm;
    struct buf new_text;
    struct settings new; /* those of the target, if any */
    struct buf out;      /* the object that is being written */
};

static void rewriting_free(struct rewriting *rewriting)
{
    buf_free(&rewriting->new_text);
    settings_free(&rewriting->new);
    buf_free(&rewriting->out);
}

static void put_entry(struct buf *out, const char *key, struct json_span value)
{
    json_put_text(out, NULL, key);
    buf_str(out, ": ");
    buf_add(out, value.at, value.length);
}

/* Spaces separate the keys that it leaves out. */
static void put_others(struct buf *out, const struct settings *settings, const char *skipped)
{
    VEC_EACH (entry, &settings->entries)
        if (!has_word(skipped, entry->key))
            put_entry(out, entry->key, entry->value);
}

static bool is_same_value(struct json_span a, struct json_span b)
{
    AUTO_BUF struct buf one = {0}, other = {0};
    if (!a.at || !b.at)
        return a.at == b.at;
    buf_json_compact(&one, a, false);
    buf_json_compact(&other, b, false);
    return buf_ok(&one) && buf_ok(&other) && str_eq(one.data, other.data);
}

/* The first of the keys, which a NULL ends, in which the two differ; or NULL. */
static const char *find_difference(const struct settings *a, const struct settings *b,
                                   const char *const *keys)
{
    while (*keys && is_same_value(settings_get(a, *keys), settings_get(b, *keys)))
        keys++;
    return *keys;
}

static bool refuse_settings(const char *key)
{
    return REFUSE("stfs cannot change a part of this model, because of \"%s\" in its config; "
                  "dequantise all of it, and quantise that",
                  key);
}

static bool put_dense_list(struct rewriting *rewriting, const char *key, const char *mark)
{
    json_begin_list(&rewriting->out, key);
    if (!states_put_dense_names(&rewriting->out, rewriting->states) ||
        (mark && !states_put_patterns(&rewriting->out, rewriting->states, NULL, mark)))
        return false;
    json_end_list(&rewriting->out);
    return true;
}

/* For a method that has one set of settings for all modules. */
static bool put_only_settings(struct rewriting *rewriting, const char *const *must_agree,
                              const char *lists)
{
    const struct settings *old = &rewriting->config->settings;
    bool has_both = old->entries.count && rewriting->new.entries.count;
    const char *differs = has_both ? find_difference(old, &rewriting->new, must_agree) : NULL;
    put_others(&rewriting->out, old->entries.count ? old : &rewriting->new, lists);
    VEC_EACH (module, &rewriting->states->modules)
        module->group = module->group ? OLD_GROUP : NULL;
    return differs ? refuse_settings(differs) : states_check(rewriting->states, true);
}

static bool rewrite_fp8(struct rewriting *rewriting)
{
    static const char *const keys[] = {"weight_block_size",      "activation_scheme",   "scale_fmt",
                                       "weight_scale_semantics", "weight_scale_method", NULL};
    if (settings_has(&rewriting->config->settings, "modules_to_convert"))
        return refuse_settings("modules_to_convert");
    /* The first list is for transformers, and the second for vLLM. */
    return put_only_settings(rewriting, keys, "modules_to_not_convert ignored_layers") &&
           put_dense_list(rewriting, "modules_to_not_convert", "") &&
           put_dense_list(rewriting, "ignored_layers", NULL);
}

static bool rewrite_bnb(struct rewriting *rewriting)
{
    static const char *const keys[] = {"load_in_4bit", "bnb_4bit_quant_type",
                                       "bnb_4bit_quant_storage", NULL};
    return put_only_settings(rewriting, keys, "llm_int8_skip_modules") &&
           put_dense_list(rewriting, "llm_int8_skip_modules", "");
}

static bool rewrite_mlx(struct rewriting *rewriting)
{
    static const char *const keys[] = {"group_size", "bits", "mode", NULL};
    const struct settings *old = &rewriting->config->settings;
    const struct settings *usual = old->entries.count ? old : &rewriting->new;
    bool is_unusual = find_difference(usual, &rewriting->new, keys);
    VEC_EACH (entry, &usual->entries)
        if (!strchr("{tf", *entry->value.at) || str_eq(entry->key, "skip_vision"))
            put_entry(&rewriting->out, entry->key, entry->value);
    VEC_EACH (module, &rewriting->states->modules) {
        struct json_span own = {"false", strlen("false")};
        if (module->group && str_eq(module->group, NEW_GROUP))
            own = is_unusual ? config_span(&rewriting->new_text) : (struct json_span){0};
        else if (module->group)
            own = settings_get(old, module->name);
        if (own.at)
            put_entry(&rewriting->out, module->name, own);
    }
    return true;
}

/* The `config_groups` of compressed-tensors that still have a module. */
struct config_groups {
    VEC(struct config_group {
        const char *key;
        struct settings settings;
        struct json_span format;
    })
    list;
    struct map by_key;
    char new_key[32];
};

static void groups_free(struct config_groups *groups)
{
    VEC_EACH (group, &groups->list)
        settings_free(&group->settings);
    free(groups->list.items);
    map_free(&groups->by_key);
}

static bool add_group(struct config_groups *groups, const char *key, struct json_span object,
                      const struct settings *whole)
{
    if (!map_add(&groups->by_key, key, groups->list.count, NULL) ||
        !VEC_PUSH(&groups->list, (struct config_group){key}))
        return false;
    struct config_group *group = &groups->list.items[groups->list.count - 1];
    if (!settings_read(&group->settings, object))
        return false;
    group->format =
        settings_get(settings_has(&group->settings, "format") ? &group->settings : whole, "format");
    return (group->format.at && *group->format.at == '"') || refuse_settings("format");
}

/* New modules join a group that has their settings, or else get one of their own. */
static const char *place_new_modules(struct rewriting *rewriting, struct config_groups *groups)
{
    static const char *const keys[] = {"weights", "input_activations", "output_activations", NULL};
    VEC_EACH (group, &groups->list)
        if (!find_difference(&group->settings, &rewriting->new, keys))
            return group->key;
    size_t number = 0;
    do
        snprintf(groups->new_key, sizeof groups->new_key, "group_%zu", number++);
    while (map_get(&groups->by_key, groups->new_key) != NOT_FOUND);
    bool is_added =
        add_group(groups, groups->new_key, config_span(&rewriting->new_text), &rewriting->new);
    return is_added ? groups->new_key : NULL;
}

/* Gives each module the key of its group. */
static bool find_groups(struct rewriting *rewriting, struct config_groups *groups)
{
    const struct settings *whole = &rewriting->config->settings;
    AUTO_SETTINGS struct settings old = {0};
    if (!settings_read(&old, settings_object(whole, "config_groups")))
        return false;
    /* Groups that differ only in their activations cannot be told apart by their weights. */
    if (old.entries.count != rewriting->config->weights.count)
        return refuse_settings("config_groups");
    VEC_EACH (module, &rewriting->states->modules) {
        if (!module->group || str_eq(module->group, NEW_GROUP) ||
            map_get(&groups->by_key, module->group) != NOT_FOUND)
            continue;
        if (str_eq(module->group, OLD_GROUP))
            return refuse_settings("config_groups");
        if (!add_group(groups, module->group, settings_get(&old, module->group), whole))
            return false;
    }
    const char *key = rewriting->new.entries.count ? place_new_modules(rewriting, groups) : "";
    VEC_EACH (module, &rewriting->states->modules)
        if (key && module->group && str_eq(module->group, NEW_GROUP))
            module->group = key;
    return key;
}

/* vLLM would give a joined layer to "Linear" before it looks at the names of its parts. */
static bool put_group(struct rewriting *rewriting, const struct config_group *group, bool is_alone)
{
    struct buf *out = &rewriting->out;
    json_put_text(out, NULL, group->key);
    buf_str(out, ": {");
    json_begin_list(out, "targets");
    if (is_alone)
        json_put_text(out, NULL, "Linear");
    else if (!states_put_patterns(out, rewriting->states, group->key, "re:"))
        return false;
    json_end_list(out);
    put_entry(out, "format", group->format);
    put_others(out, &group->settings, "targets format");
    json_end_object(out);
    return true;
}

/* transformers decodes all experts by one group, and only FP8 lets dense ones pass. */
static bool check_experts(const struct rewriting *rewriting, const struct config_groups *groups)
{
    const struct module_state *dense = NULL, *quantised = NULL;
    VEC_EACH (module, &rewriting->states->modules) {
        if (rewriting->is_for_vllm || !find_expert_number(module->name) || find_tower(module->name))
            continue;
        if (module->group && quantised && !str_eq(module->group, quantised->group))
            return REFUSE("transformers needs the experts \"%.300s\" and \"%.300s\" in one scheme; "
                          "quantize --vllm does without that",
                          quantised->name, module->name);
        *(module->group ? &quantised : &dense) = module;
    }
    uint32_t position = quantised ? map_get(&groups->by_key, quantised->group) : 0;
    if (!dense || position >= groups->list.count ||
        json_is(groups->list.items[position].format, "float-quantized"))
        return true;
    return REFUSE("transformers cannot load dense experts such as \"%.300s\" beside packed codes; "
                  "quantise them too, choose fp8, or quantize with --vllm",
                  dense->name);
}

static bool rewrite_compressed(struct rewriting *rewriting)
{
    CLEANUP(groups_free) struct config_groups groups = {0};
    struct buf *out = &rewriting->out;
    if (!find_groups(rewriting, &groups) || !states_check(rewriting->states, true) ||
        !check_experts(rewriting, &groups))
        return false;
    if (!groups.list.items)
        return refuse_settings("config_groups");
    struct json_span format = groups.list.items[0].format;
    VEC_EACH (group, &groups.list)
        if (!is_same_value(group->format, groups.list.items[0].format))
            format = (struct json_span){"\"mixed-precision\"", strlen("\"mixed-precision\"")};
    json_put_text(out, "quant_method", "compressed-tensors");
    json_put_text(out, "quantization_status", "compressed");
    put_entry(out, "format", format);
    put_others(out, &rewriting->config->settings,
               "quant_method quantization_status format config_groups ignore");
    json_begin_object(out, "config_groups");
    VEC_EACH (group, &groups.list)
        if (!put_group(rewriting, group, groups.list.count == 1))
            return false;
    json_end_object(out);
    return put_dense_list(rewriting, "ignore", "re:");
}

/* Settings in any other place would be left behind. */
static bool check_place(const struct quant_config *config, const char *key)
{
    if (config->method && !settings_has(&config->model, key))
        return refuse_settings(SETTINGS_KEY);
    VEC_EACH (place, &config->others)
        if (place->name && !(str_eq(key, MLX_KEY) && str_eq(place->name, CONFIG_FILE)))
            return REFUSE("stfs cannot change a part of a model whose settings are repeated in %s; "
                          "dequantise all of it, and quantise that",
                          place->name);
    return true;
}

bool config_write(struct buf *text, const struct quant_config *config, struct module_states *states,
                  struct target_choice choice)
{
    static const struct method {
        const char *name;
        bool (*rewrite)(struct rewriting *rewriting);
    } methods[] = {{"compressed-tensors", rewrite_compressed},
                   {"fp8", rewrite_fp8},
                   {"bitsandbytes", rewrite_bnb},
                   {"mlx", rewrite_mlx},
                   {NULL}};
    CLEANUP(rewriting_free) struct rewriting rewriting = {config, states, choice.is_for_vllm};
    const char *name = choice.target ? choice.target->method : config->method;
    const struct method *method = methods;
    while (method->name && !str_eq(method->name, name))
        method++;
    bool is_mlx = method->rewrite == rewrite_mlx;
    if (!method->name)
        return refuse_settings("quant_method");
    if (!check_place(config, is_mlx ? MLX_KEY : SETTINGS_KEY))
        return false;
    json_begin_object(&rewriting.new_text, NULL);
    if (choice.target)
        choice.target->add_settings(&rewriting.new_text, choice);
    json_end_object(&rewriting.new_text);
    if (!buf_ok(&rewriting.new_text) ||
        !settings_read(&rewriting.new, config_span(&rewriting.new_text)))
        return false;
    json_begin_object(&rewriting.out, NULL);
    if (!method->rewrite(&rewriting))
        return false;
    json_end_object(&rewriting.out);
    buf_add(text, quant_config_text(config)->data, quant_config_text(config)->length);
    if (!buf_ok(&rewriting.out) || !buf_ok(text))
        return false;
    return ((!is_mlx || config_set(text, "", MLX_KEY, rewriting.out.data)) &&
            config_set(text, "", SETTINGS_KEY, rewriting.out.data)) ||
           FAIL_IN(CONFIG_FILE);
}
