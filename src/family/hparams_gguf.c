#include "family/hparams_gguf.h"

#include <math.h>
#include <stdio.h>

#include "arch/patterns.h"
#include "family/keys.h"
#include "family/rope.h"
#include "model/typed.h"

#define TOKEN_TYPES_KEY "tokenizer.ggml.token_type_count"
#define LINEAR_LAYERS_KEY "attention.recurrent_layers"
/* They are judged elsewhere, or the tensors' shapes tell the same. */
#define HARMLESS_KEYS ROPE_KEYS " block_count " DRAFT_LAYERS_KEY " vocab_size " LINEAR_LAYERS_KEY

static bool write_layered(const struct hparams *hp, const struct setting_rule *rule,
                          struct model *gguf)
{
    struct value_list list = {rule->id == HP_IS_LOCAL ? VALUE_BOOL : VALUE_I32};
    bool differs = list.type == VALUE_BOOL;
    for (size_t layer = 1; layer < hparam(hp, HP_LAYERS); layer++)
        differs |= hparam_in_layer(hp, rule->id, layer) != hparam(hp, rule->id);
    if (!differs)
        return key_set_count(gguf, rule->key, hparam(hp, rule->id));
    const char *name = key_name(gguf, rule->key);
    for (size_t layer = 0; name && layer < hparam(hp, HP_LAYERS); layer++)
        list_add_integer(&list, (int64_t)hparam_in_layer(hp, rule->id, layer));
    return name && metadata_set_list(&gguf->metadata, name, &list, &gguf->arena);
}

static bool write_encoder_keys(const struct hparams *hp, struct model *gguf)
{
    const char *causal = key_name(gguf, "attention.causal");
    return causal && metadata_set_bool(&gguf->metadata, causal, false) &&
           metadata_set_integer(&gguf->metadata, TOKEN_TYPES_KEY, VALUE_U32,
                                (int64_t)hparam(hp, HP_TOKEN_TYPES), &gguf->arena);
}

bool hparams_write_keys(const struct hparams *hp, struct model *gguf)
{
    const struct model_family *family = hp->family;
    if (!metadata_set(&gguf->metadata, GGUF_ARCHITECTURE_KEY, family->architecture))
        return false;
    RULE_EACH (rule, family->settings) {
        if (!rule->key || hparam_is_switch(rule->id))
            continue;
        if (!(hparam_is_real(rule->id) ? key_set_real(gguf, rule->key, hp->values[rule->id])
                                       : write_layered(hp, rule, gguf)))
            return false;
    }
    if (family->period_key && !key_set_count(gguf, family->period_key, hparams_period(hp)))
        return false;
    if (family->traits & TRAIT_ENCODER && !write_encoder_keys(hp, gguf))
        return false;
    return (!hp->pooling || key_set_count(gguf, "pooling_type", hp->pooling)) &&
           rope_write_keys(hp, gguf);
}

static bool has_experts(const struct model_family *family)
{
    RULE_EACH (rule, family->settings)
        if (rule->id == HP_EXPERTS)
            return true;
    return false;
}

static bool find_family(struct hparams *hp, const struct metadata *keys)
{
    const char *name = metadata_text(keys, GGUF_ARCHITECTURE_KEY),
               *kind = metadata_text(keys, FILE_KIND_KEY);
    if (kind && !str_eq(kind, "model"))
        return FAIL(EINVAL, "its " FILE_KIND_KEY " is \"%.50s\", so it is no whole model", kind);
    for (hp->family = model_families; name && hp->family->architecture; hp->family++)
        if (str_eq(hp->family->architecture, name) &&
            (has_experts(hp->family) || key_number(keys, "expert_count", 0) == 0))
            return true;
    return FAIL(EINVAL, "stfs has no table for the architecture \"%.100s\"", name ? name : "");
}

static double rows_of(const struct model *gguf, const char *name)
{
    const struct tensor *tensor = model_find(gguf, name);
    return tensor && tensor->spec.rank == 2 ? (double)tensor->spec.shape[0] : tensor != NULL;
}

static bool read_settings(struct hparams *hp, const struct model *gguf)
{
    const struct metadata *keys = &gguf->metadata;
    if (!hparam_set(hp, HP_VOCABULARY, rows_of(gguf, "token_embd.weight"), "its vocabulary") ||
        !hparam_set(hp, HP_TOKEN_TYPES, rows_of(gguf, "token_types.weight"), "its token types"))
        return false;
    RULE_EACH (rule, hp->family->settings) {
        if (!rule->key || rule->id >= HP_STORED || hp->values[rule->id] != 0)
            continue;
        double value = hparam_is_switch(rule->id) ? model_find(gguf, rule->key) != NULL
                                                  : key_number(keys, rule->key, 0);
        if (rule->id == HP_LAYERS)
            value -= key_number(keys, DRAFT_LAYERS_KEY, 0);
        if (!hparam_set(hp, rule->id, value, rule->key))
            return false;
        if (value == 0 && rule->absence == NEEDED && !hparam_is_switch(rule->id))
            return FAIL(EINVAL, "it has no %s.%s", hp->family->architecture, rule->key);
    }
    return true;
}

/* Gemma 4's full layers can take their keys for their values. */
static bool keys_are_values(const struct hparams *hp, const struct model *gguf)
{
    char name[64];
    size_t layer = 0;
    while (layer + 1 < hparam(hp, HP_LAYERS) && hp->is_local[layer])
        layer++;
    snprintf(name, sizeof name, "blk.%zu.attn_v.weight", layer);
    return hparam(hp, HP_FULL_HEAD) && !model_find(gguf, name);
}

/* A key that is left out stands for 0, and a single number for that of every layer. */
static bool pairs_agree(const struct pair *found, const struct pair *expected, size_t layers)
{
    if (expected && str_eq(found->value, expected->value))
        return true;
    for (size_t layer = 0; layer < layers; layer++)
        if (pair_in_layer(found, layer) != (expected ? pair_in_layer(expected, layer) : 0))
            return false;
    return true;
}

/* What was read must give the file's keys back, or something in them has been missed. */
static bool check_understood(const struct hparams *hp, const struct metadata *keys)
{
    AUTO_MODEL struct model again = {0};
    const char *prefix = hparams_write_keys(hp, &again) ? key_name(&again, "") : NULL;
    if (!prefix)
        return false;
    const struct {
        const char *key;
        enum hparam id;
    } implied[] = {{"attention.head_count_kv", HP_KV_HEADS},
                   {"attention.key_length", HP_HEAD},
                   {"attention.value_length", HP_HEAD}};
    for (size_t i = 0; i < COUNT_OF(implied); i++)
        if (!key_find(&again.metadata, implied[i].key) &&
            !key_set_count(&again, implied[i].key, hparam(hp, implied[i].id)))
            return false;
    VEC_EACH (pair, &keys->pairs)
        if (starts_with(pair->key, prefix) &&
            !matches_any(HARMLESS_KEYS, pair->key + strlen(prefix)) &&
            !pairs_agree(pair, metadata_find(&again.metadata, pair->key), hparam(hp, HP_LAYERS)))
            return FAIL(EINVAL, "its key %.200s is %.100s, which stfs cannot put into config.json",
                        pair->key, pair->value);
    return true;
}

bool hparams_read_gguf(struct hparams *hp, const struct model *gguf)
{
    const struct metadata *keys = &gguf->metadata;
    if (!find_family(hp, keys) || !read_settings(hp, gguf))
        return false;
    const struct model_family *family = hp->family;
    if (family->period_key) {
        double period = key_number(keys, family->period_key, family->period);
        hparams_set_period(hp, period >= 1 && period <= INT32_MAX ? (uint64_t)period : 0);
    }
    for (size_t layer = 0; hparam(hp, HP_LINEAR_HEADS) && layer < hparam(hp, HP_LAYERS); layer++)
        hp->is_local[layer] =
            key_in_layer(keys, LINEAR_LAYERS_KEY, layer, hp->is_local[layer]) == 1;
    double pooling = key_number(keys, "pooling_type", 0);
    hp->pooling = pooling > 0 && pooling < POOLINGS ? (enum pooling)pooling : POOLING_NONE;
    if ((family->extras && !family->extras->read_keys(hp, keys)) || !hparams_complete(hp))
        return false;
    hp->values[HP_UNTIED] = model_find(gguf, "output.weight") != NULL;
    hp->values[HP_KEYS_ARE_VALUES] = keys_are_values(hp, gguf);
    hp->values[HP_QUERY_SCALAR] = (double)hparams_query_scalar(hp);
    return rope_read_gguf(hp, gguf) && check_understood(hp, keys) &&
           (!family->extras || family->extras->check(hp));
}
