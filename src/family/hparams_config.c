#include "family/hparams_config.h"

#include <math.h>

#include "base/text.h"
#include "family/rope.h"
#include "quant/config.h"

#define TIE_SETTING "tie_word_embeddings"
/* What tells how a model was trained, stored or run, and what only concerns pictures and sounds. */
#define HARMLESS                                                                               \
    "_* architectures model_type model_name name_or_path dtype torch_dtype transformers* "     \
    "unsloth_* *_token_id *_token_ids *_token_index pad_token tokenizer_* padding_side "       \
    "model_max_length max_model_len max_seq_len* max_sequence_length use_cache "               \
    "cache_implementation attn_implementation use_flash_att* *dropout* *_pdrop "               \
    "initializer_range pretraining_tp gradient_checkpointing router_aux_loss_coef "            \
    "router_jitter_noise output_attentions output_hidden_states output_past output_scores "    \
    "output_logits output_router_logits return_dict* torchscript use_bfloat16 "                \
    "chunk_size_feed_forward id2label label2id num_labels problem_type finetuning_task "       \
    "task_specific_params keys_to_ignore_at_inference prefix max_length min_length do_sample " \
    "early_stopping num_beams num_beam_groups temperature top_k top_p typical_p *_penalty "    \
    "*no_repeat_ngram_size num_return_sequences *suppress_tokens bad_words_ids text_config "   \
    "language_model_only vision_* audio_config mm_tokens_per_image projector_hidden_act "      \
    "multimodal_projector_bias spatial_merge_size"

static const char *first_text(struct settings *settings, const char *key)
{
    struct json_span value = settings_get(settings, key);
    if (!value.at)
        return NULL;
    struct json json = config_open(value);
    if (*value.at == '[' && !(json_enter(&json, '[') && json_element(&json)))
        return NULL;
    return json_string(&json, &value) ? json_decode(value, &settings->arena) : NULL;
}

static bool find_family(struct hparams *hp, struct settings *top)
{
    const char *type = first_text(top, "model_type"), *class = first_text(top, "architectures");
    if (!type && !class)
        return FAIL(EINVAL, "it has neither \"model_type\" nor \"architectures\"");
    for (hp->family = model_families; hp->family->architecture; hp->family++)
        if ((!type || has_word(hp->family->model_types, type)) &&
            (!class || has_word(hp->family->classes, class)))
            return true;
    AUTO_BUF struct buf known = {0};
    for (const struct model_family *family = model_families; family->architecture; family++)
        buf_printf(&known, "%s%.*s", known.length ? ", " : "", (int)strcspn(family->classes, " "),
                   family->classes);
    return buf_ok(&known) &&
           FAIL(EINVAL,
                "stfs has no table for the architecture %.100s (\"model_type\": %.100s); it "
                "converts %s",
                class ? class : type, type ? type : "none", known.data);
}

static bool read_setting(struct hparams *hp, struct config_reader *config,
                         const struct setting_rule *rule, const char **given_by)
{
    double value = hparam_is_switch(rule->id) ? config_switch(config, rule->setting, false)
                                              : config_number(config, rule->setting, NAN);
    if (isnan(value))
        return !config->failed;
    if (given_by[rule->id] && value != hp->values[rule->id])
        return FAIL(EINVAL, "GGUF has one number for \"%s\" and \"%s\", which differ",
                    given_by[rule->id], rule->setting);
    given_by[rule->id] = rule->setting;
    return hparam_set(hp, rule->id, value, rule->setting);
}

static bool read_settings(struct hparams *hp, struct config_reader *config)
{
    const char *given_by[HP_STORED] = {0};
    RULE_EACH (rule, hp->family->settings)
        if (rule->setting && !read_setting(hp, config, rule, given_by))
            return false;
    RULE_EACH (rule, hp->family->settings)
        if (rule->setting && rule->absence == NEEDED && !hparam_is_switch(rule->id) &&
            hp->values[rule->id] == 0)
            return FAIL(EINVAL, "llama.cpp needs a value above 0 for \"%s\"", rule->setting);
    return true;
}

static bool read_layer_types(struct hparams *hp, struct config_reader *config)
{
    const struct model_family *family = hp->family;
    double period = family->period_setting
                        ? config_number(config, family->period_setting, family->period)
                        : family->period;
    if (family->local_type)
        hparams_set_period(hp, period >= 1 && period <= INT32_MAX ? (uint64_t)period : 0);
    struct json_span list = config_take(config, "layer_types"), type;
    if (!config_value_is_on(list))
        return true;
    struct json json = config_open(list);
    size_t count = 0;
    for (json_enter(&json, '['); json_element(&json) && json_string(&json, &type); count++) {
        bool is_local = family->local_type && json_is(type, family->local_type);
        bool is_cut = family->traits & TRAIT_NO_WINDOW && json_is(type, "sliding_attention");
        if (!is_local && !is_cut && !json_is(type, "full_attention"))
            return FAIL(EINVAL, "\"layer_types\" has %.*s, which llama.cpp lacks for this model",
                        (int)min_u64(type.length, 100), type.at);
        if (count < FAMILY_LAYERS_MAX)
            hp->is_local[count] = is_local;
    }
    return (json_finish(&json) && count == hparam(hp, HP_LAYERS)) ||
           FAIL(EINVAL, "\"layer_types\" should have a text for each layer");
}

static bool values_agree(struct json_span a, struct json_span b)
{
    if (is_digit(*a.at) && is_digit(*b.at))
        return strtod(a.at, NULL) == strtod(b.at, NULL);
    return a.length == b.length && memcmp(a.at, b.at, a.length) == 0;
}

static bool check_fixed(struct config_reader *config, const struct settings *fixed)
{
    VEC_EACH (entry, &fixed->entries) {
        struct json_span value = config_take(config, entry->key), allowed;
        struct json json = config_open(entry->value);
        bool fits = !value.at;
        for (json_enter(&json, '['); !fits && json_element(&json) && json_skip(&json, &allowed);)
            fits = values_agree(value, allowed);
        if (!fits)
            return FAIL(EINVAL, "\"%s\" is %.*s, which GGUF cannot express; llama.cpp has %.*s",
                        entry->key, (int)min_u64(value.length, 100), value.at,
                        (int)entry->value.length - 2, entry->value.at + 1);
    }
    return true;
}

/* What GGUF can hold, but llama.cpp would compute in another way. */
static bool check_followed(const struct hparams *hp)
{
    const struct model_family *family = hp->family;
    uint64_t scalar = hparam(hp, HP_QUERY_SCALAR);
    if (scalar && scalar != hparams_query_scalar(hp))
        return FAIL(EINVAL,
                    "\"query_pre_attn_scalar\" is %" PRIu64 ", which GGUF cannot express: for a "
                    "model of these sizes and this many layers, llama.cpp takes %" PRIu64,
                    scalar, hparams_query_scalar(hp));
    if (family->traits & TRAIT_SQUARE && hparam(hp, HP_QUERIES) != hparam(hp, HP_WIDTH))
        return FAIL(EINVAL, "llama.cpp needs \"head_dim\" to be the width divided by the heads");
    if (family->period_key && !hparams_period(hp))
        return FAIL(EINVAL, "its \"layer_types\" do not repeat evenly, which GGUF cannot express; "
                            "add or drop layers in whole periods");
    return rope_check(hp) && (!family->extras || family->extras->check(hp));
}

static bool check_understood(const struct hparams *hp, struct config_reader *config,
                             const struct settings *top)
{
    AUTO_SETTINGS struct settings fixed = {0};
    AUTO_BUF struct buf harmless = {0};
    buf_printf(&harmless, HARMLESS " %s", hp->family->harmless ? hp->family->harmless : "");
    bool is_decoder = !(hp->family->traits & TRAIT_ENCODER);
    if (config_switch(config, "is_causal", is_decoder) != is_decoder)
        return FAIL(EINVAL, "llama.cpp cannot follow its \"is_causal\"");
    if (is_decoder)
        config_take(config, "is_decoder");
    return buf_ok(&harmless) && settings_read(&fixed, span_of_text(hp->family->fixed)) &&
           check_fixed(config, &fixed) && config_finish(config, harmless.data) &&
           config_check_rest(config, top, harmless.data) && check_followed(hp);
}

static bool check_dense(const struct settings *settings)
{
    VEC_EACH (entry, &settings->entries)
        if (quant_config_is_key(entry->key) && config_value_is_on(entry->value))
            return FAIL(EINVAL, "\"%s\" says that the model is quantised; add -o dequantize",
                        entry->key);
    return true;
}

/* A wrapper such as Mistral 3 can hold any language model. */
static bool check_inner_type(const struct model_family *family, struct settings *own)
{
    const char *type = first_text(own, "model_type");
    return !type || has_word(family->model_types, type) ||
           FAIL(EINVAL, "stfs has no table for the \"model_type\" %.100s of its \"text_config\"",
                type);
}

bool hparams_read_config(struct hparams *hp, const struct buf *text, enum config_use use)
{
    AUTO_SETTINGS struct settings top = {0};
    AUTO_CONFIG_READER struct config_reader config = {0};
    if (!settings_read(&top, config_span(text)) || !find_family(hp, &top))
        return false;
    const struct model_family *family = hp->family;
    struct json_span nested = settings_object(&top, "text_config");
    if (!settings_read(&config.own, nested.at ? nested : config_span(text)) ||
        !settings_read(&config.defaults, span_of_text(family->defaults)) ||
        !check_inner_type(family, &config.own))
        return false;
    if (use != CONFIG_OF_BASE && !(check_dense(&top) && check_dense(&config.own)))
        return false;
    bool is_tied = config_switch(&config, TIE_SETTING, false);
    if (settings_get(&top, TIE_SETTING).at)
        is_tied = settings_has(&top, TIE_SETTING);
    hp->values[HP_UNTIED] = !is_tied;
    if (!read_settings(hp, &config) || !read_layer_types(hp, &config) ||
        (family->extras && !family->extras->read_config(hp, &config)) || !hparams_complete(hp) ||
        (use != CONFIG_OF_BASE && !rope_read_config(hp, &config)))
        return false;
    return use == CONFIG_TO_CONVERT ? check_understood(hp, &config, &top) : !config.failed;
}

static void write_setting(const struct hparams *hp, const struct setting_rule *rule,
                          struct buf *config)
{
    double value = hp->values[rule->id];
    config_put_key(config, rule->setting);
    if (value == 0 && rule->absence == OR_NULL)
        buf_str(config, "null");
    else if (hparam_is_switch(rule->id))
        buf_str(config, value != 0 ? "true" : "false");
    else if (hparam_is_real(rule->id))
        buf_config_real(config, value);
    else
        buf_u64(config, (uint64_t)value);
}

static void write_layer_types(const struct hparams *hp, struct buf *config)
{
    config_put_key(config, "layer_types");
    for (size_t layer = 0; layer < hparam(hp, HP_LAYERS); layer++)
        buf_printf(config, "%s\"%s\"", layer ? ", " : "[",
                   hp->is_local[layer] ? hp->family->local_type : "full_attention");
    buf_char(config, ']');
}

bool hparams_write_config(const struct hparams *hp, struct buf *config)
{
    const struct model_family *family = hp->family;
    AUTO_SETTINGS struct settings fixed = {0};
    AUTO_MAP struct map written = {0};
    config_put_key(config, "architectures");
    buf_printf(config, "[\"%.*s\"]", (int)strcspn(family->classes, " "), family->classes);
    config_put_key(config, "model_type");
    buf_printf(config, "\"%.*s\"", (int)strcspn(family->model_types, " "), family->model_types);
    RULE_EACH (rule, family->settings) {
        uint32_t earlier = 0;
        if (rule->setting && !map_add(&written, rule->setting, 0, &earlier))
            return false;
        if (earlier == NOT_FOUND)
            write_setting(hp, rule, config);
    }
    if (!settings_read(&fixed, span_of_text(family->fixed)))
        return false;
    VEC_EACH (entry, &fixed.entries) {
        config_put_key(config, entry->key);
        buf_add(config, entry->value.at + 1, strcspn(entry->value.at + 1, ",]"));
    }
    config_put_switch(config, TIE_SETTING, !hparam(hp, HP_UNTIED));
    if (family->local_type)
        write_layer_types(hp, config);
    if (family->extras)
        family->extras->write_config(hp, config);
    rope_write_config(hp, config);
    return true;
}
