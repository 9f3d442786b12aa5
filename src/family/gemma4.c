#include "family/gemma4.h"

#include "base/text.h"
#include "family/keys.h"

#define OVERRIDES "per_layer_config"
#define FULL_KV_HEADS "num_global_key_value_heads"

/* transformers once named the sizes of the full layers, and now lists them for each layer. */
static bool read_overrides(struct hparams *hp, struct json_span object)
{
    AUTO_SETTINGS struct settings layers = {0};
    struct json_span of_layer[FAMILY_LAYERS_MAX] = {0};
    if (!settings_read(&layers, object))
        return false;
    VEC_EACH (entry, &layers.entries) {
        uint64_t layer;
        if (!parse_u64(entry->key, &layer) || layer >= hparam(hp, HP_LAYERS))
            return FAIL(EINVAL, "it has no layer \"%.50s\"", entry->key);
        of_layer[layer] = entry->value;
    }
    /* The last layer is a full one, and sets the sizes for all of those. */
    for (size_t layer = hparam(hp, HP_LAYERS), is_last = true; layer--; is_last = false) {
        AUTO_CONFIG_READER struct config_reader own = {0};
        if (!settings_read(&own.own, of_layer[layer]))
            return false;
        double head = config_number(&own, "head_dim", hp->values[HP_HEAD]);
        double heads = config_number(&own, "num_key_value_heads", hp->values[HP_KV_HEADS]);
        if (!config_finish(&own, "") ||
            (is_last && !(hparam_set(hp, HP_FULL_HEAD, head, "head_dim") &&
                          hparam_set(hp, HP_FULL_KV_HEADS, heads, "num_key_value_heads"))))
            return false;
        if (head != (double)hparam_in_layer(hp, HP_LAYER_HEAD, layer) ||
            heads != (double)hparam_in_layer(hp, HP_LAYER_KV_HEADS, layer))
            return FAIL(EINVAL, "layer %zu differs from the others of its type", layer);
    }
    return true;
}

static bool read_config(struct hparams *hp, struct config_reader *config)
{
    hp->is_local[hparam(hp, HP_LAYERS) - 1] = false; /* as transformers has it */
    if (!config_switch(config, "enable_moe_block", false))
        hp->values[HP_EXPERTS] = hp->values[HP_EXPERTS_USED] = hp->values[HP_EXPERT_FFN] = 0;
    double heads = config_number(config, FULL_KV_HEADS, 0);
    struct json_span overrides = config_take(config, OVERRIDES);
    if (overrides.at)
        return read_overrides(hp, *overrides.at == 'n' ? (struct json_span){0} : overrides) ||
               FAIL_IN("\"" OVERRIDES "\"");
    return !hparam(hp, HP_KEYS_ARE_VALUES) ||
           hparam_set(hp, HP_FULL_KV_HEADS, heads, "\"" FULL_KV_HEADS "\"");
}

static bool read_keys(struct hparams *hp, const struct metadata *keys)
{
    const char *ffn = "feed_forward_length", *heads = "attention.head_count_kv";
    size_t last = hparam(hp, HP_LAYERS) - 1;
    for (size_t layer = last + 1; layer--;) {
        hp->is_local[layer] = key_in_layer(keys, "attention.sliding_window_pattern", layer, 0) == 1;
        enum hparam id = hp->is_local[layer] ? HP_KV_HEADS : HP_FULL_KV_HEADS;
        if (!hparam_set(hp, id, key_in_layer(keys, heads, layer, 0), heads))
            return false;
    }
    if (hp->is_local[last])
        return FAIL(EINVAL, "its last layer has a window, which transformers would take away");
    hp->values[HP_DOUBLE_FFN] = key_in_layer(keys, ffn, last, 0) != key_number(keys, ffn, 0);
    return hparam_set(hp, HP_FFN, key_number(keys, ffn, 0), ffn);
}

static void write_config(const struct hparams *hp, struct buf *config)
{
    config_put_switch(config, "enable_moe_block", hparam(hp, HP_EXPERTS));
    config_put_count(config, "vocab_size_per_layer_input", hparam(hp, HP_VOCABULARY));
    config_put_count(config, FULL_KV_HEADS, hparam(hp, HP_FULL_KV_HEADS));
}

/* llama.cpp takes the shared keys from the last two layers that have their own. */
static bool check(const struct hparams *hp)
{
    uint64_t layers = hparam(hp, HP_LAYERS), shared = hparam(hp, HP_SHARED_LAYERS);
    if (hparam(hp, HP_EXPERTS) && !(hparam(hp, HP_EXPERTS_USED) && hparam(hp, HP_EXPERT_FFN)))
        return FAIL(EINVAL, "its experts need \"top_k_experts\" and \"moe_intermediate_size\"");
    if (!shared || (shared + 2 <= layers && hp->is_local[layers - shared - 2] &&
                    !hp->is_local[layers - shared - 1]))
        return true;
    return FAIL(EINVAL, "llama.cpp needs a sliding layer and then a full one just before those of "
                        "\"num_kv_shared_layers\"");
}

const struct family_extras gemma4_extras = {read_config, read_keys, write_config, check};
