/* The sizes that a GGUF's keys state, held against each other and against its tensors. */
#include <fnmatch.h>
#include <stdio.h>

#include "base/text.h"
#include "format/gguf/settings.h"
#include "model/typed.h"
#include "review/config/gguf.h"

enum measure { SETTING, LENGTH, HEADS, FIRST_AXIS, LAST_AXIS };

struct quantity {
    enum measure measure;
    const char *name; /* of a setting, a key or a tensor. HEADS is a setting times a head's size. */
};

#define TOKENS LENGTH, GGUF_TOKENS_KEY
#define WIDTH SETTING, "embedding_length"
#define INNER SETTING, "feed_forward_length"
#define EXPERTS SETTING, "expert_count"

/* The two sides are equal in a model that has both. One that never was is not blamed. */
static const struct relation {
    struct quantity one, other;
    bool is_in_layers; /* `other` names a tensor of each layer */
} relations[] = {
    {{TOKENS}, {FIRST_AXIS, "token_embd.weight"}},
    {{TOKENS}, {FIRST_AXIS, "output.weight"}},
    {{TOKENS}, {LENGTH, "tokenizer.ggml.scores"}},
    {{TOKENS}, {LENGTH, "tokenizer.ggml.token_type"}},
    {{SETTING, "vocab_size"}, {FIRST_AXIS, "token_embd.weight"}},
    {{FIRST_AXIS, "token_embd.weight"}, {FIRST_AXIS, "output.weight"}},
    {{WIDTH}, {LAST_AXIS, "token_embd.weight"}},
    {{WIDTH}, {LAST_AXIS, "output.weight"}},
    {{SETTING, "context_length"}, {FIRST_AXIS, "position_embd.weight"}},
    {{WIDTH}, {LAST_AXIS, "attn_norm.weight"}, true},
    {{WIDTH}, {FIRST_AXIS, "ffn_down.weight"}, true},
    {{INNER}, {LAST_AXIS, "ffn_down.weight"}, true},
    {{INNER}, {FIRST_AXIS, "ffn_up.weight"}, true},
    {{INNER}, {FIRST_AXIS, "ffn_gate.weight"}, true},
    {{EXPERTS}, {FIRST_AXIS, "ffn_gate_inp.weight"}, true},
    {{EXPERTS}, {FIRST_AXIS, "ffn_gate_exps.weight"}, true},
    {{EXPERTS}, {FIRST_AXIS, "ffn_up_exps.weight"}, true},
    {{EXPERTS}, {FIRST_AXIS, "ffn_down_exps.weight"}, true},
    {{SETTING, "expert_feed_forward_length"}, {LAST_AXIS, "ffn_down_exps.weight"}, true},
    {{HEADS, "attention.head_count"}, {FIRST_AXIS, "attn_q.weight"}, true},
    {{HEADS, "attention.head_count"}, {LAST_AXIS, "attn_output.weight"}, true},
    {{HEADS, "attention.head_count_kv"}, {FIRST_AXIS, "attn_k.weight"}, true},
    {{HEADS, "attention.head_count_kv"}, {FIRST_AXIS, "attn_v.weight"}, true},
};

/* A quantity as it was found: one number, one for each layer, or none. */
struct finding {
    VEC(uint64_t) values;
    bool is_list;
    char text[256]; /* such as "output.weight" */
};

static uint64_t size_of_head(const struct metadata *keys)
{
    uint64_t stated = gguf_setting_count(keys, "attention.key_length");
    uint64_t heads = gguf_setting_count(keys, "attention.head_count");
    return stated || !heads ? stated : gguf_setting_count(keys, "embedding_length") / heads;
}

static bool find_setting(const struct metadata *keys, struct quantity quantity,
                         struct finding *found)
{
    const struct pair *pair = gguf_setting(keys, quantity.name);
    uint64_t factor = quantity.measure == HEADS ? size_of_head(keys) : 1, value;
    if (!pair || !factor || pair->type == METADATA_TEXT)
        return true;
    snprintf(found->text, sizeof found->text, "%s%s", pair->key,
             quantity.measure == HEADS ? " times the size of a head" : "");
    found->is_list = pair->type == METADATA_LIST;
    struct json json = value_open(pair);
    for (bool more = !found->is_list || (json_enter(&json, '[') && json_element(&json));
         more && json_u64(&json, &value); more = found->is_list && json_element(&json))
        if (!VEC_PUSH(&found->values, mul_u64(value, factor, &value) ? value : UINT64_MAX))
            return false;
    return true;
}

static bool find(const struct fit *fit, enum moment moment, struct quantity quantity,
                 struct finding *found)
{
    const struct metadata *keys = gguf_keys_at(fit, moment);
    uint64_t value;
    found->values.count = 0;
    if (quantity.measure == SETTING || quantity.measure == HEADS)
        return find_setting(keys, quantity, found);
    if (quantity.measure == LENGTH) {
        snprintf(found->text, sizeof found->text, "the length of %s", quantity.name);
        return !metadata_list_length(keys, quantity.name, &value) ||
               VEC_PUSH(&found->values, value);
    }
    const struct spec *spec = gguf_spec_at(fit, moment, quantity.name);
    bool is_first = quantity.measure == FIRST_AXIS;
    snprintf(found->text, sizeof found->text, "the %s axis of %s", is_first ? "first" : "last",
             quantity.name);
    return !spec || !spec->rank ||
           VEC_PUSH(&found->values, spec->shape[is_first ? 0 : spec->rank - 1]);
}

/* Leaves `clash` empty if the relation holds at that moment, or there is nothing to compare. */
static bool find_clash(const struct fit *fit, const struct relation *relation, enum moment moment,
                       struct buf *clash)
{
    AUTO_VEC struct finding one = {0}, other = {0};
    uint64_t layers = relation->is_in_layers ? gguf_layers_at(fit, moment) : 1;
    if (!find(fit, moment, relation->one, &one))
        return false;
    for (uint64_t layer = 0; layer < layers && !clash->length; layer++) {
        char name[128];
        struct quantity quantity = relation->other;
        size_t entry = one.is_list ? (size_t)layer : 0;
        if (entry >= one.values.count)
            break;
        snprintf(name, sizeof name, GGUF_LAYER_STACK "%" PRIu64 ".%s", layer, quantity.name);
        quantity.name = relation->is_in_layers ? name : quantity.name;
        if (!find(fit, moment, quantity, &other))
            return false;
        if (other.values.count && other.values.items[0] != one.values.items[entry])
            buf_printf(clash, "%s is %" PRIu64 ", but %s is %" PRIu64, one.text,
                       one.values.items[entry], other.text, other.values.items[0]);
    }
    return buf_ok(clash);
}

/* Counting a vocabulary takes longer than all the rest. */
static bool is_as_before(const struct fit *fit, struct quantity quantity)
{
    if (quantity.measure == LENGTH)
        return !gguf_key_has_changed(fit, quantity.name);
    const struct spec *before = gguf_spec_at(fit, BEFORE, quantity.name);
    const struct spec *after = gguf_spec_at(fit, AFTER, quantity.name);
    return quantity.measure >= FIRST_AXIS && (!after || (before && spec_same_shape(before, after)));
}

static bool check_relation(struct fit *fit, const struct relation *relation)
{
    AUTO_BUF struct buf before = {0}, after = {0};
    if (!relation->is_in_layers && is_as_before(fit, relation->one) &&
        is_as_before(fit, relation->other))
        return true;
    if (!find_clash(fit, relation, AFTER, &after) ||
        (after.length && !find_clash(fit, relation, BEFORE, &before)))
        return false;
    return !after.length || before.length || fit_warn(fit, "%s; change one of them", after.data);
}

/* The greatest u32 stands for no token. */
static bool names_no_token(const struct metadata *keys, const char *key, uint64_t *id,
                           uint64_t *tokens)
{
    return metadata_count(keys, key, id) && *id != UINT32_MAX &&
           metadata_list_length(keys, GGUF_TOKENS_KEY, tokens) && *id >= *tokens;
}

static bool check_token_ids(struct fit *fit)
{
    enum { IDS_MAX = 64 };
    size_t checked = 0;
    bool has_new_tokens = gguf_key_has_changed(fit, GGUF_TOKENS_KEY);
    VEC_EACH (pair, &fit->plan->metadata.pairs) {
        uint64_t id, tokens, old_id, old_tokens;
        if (fnmatch("tokenizer.ggml.*_token_id", pair->key, 0) != 0 ||
            !(has_new_tokens || gguf_key_has_changed(fit, pair->key)) || checked++ >= IDS_MAX)
            continue;
        if (names_no_token(gguf_keys_at(fit, AFTER), pair->key, &id, &tokens) &&
            !names_no_token(gguf_keys_at(fit, BEFORE), pair->key, &old_id, &old_tokens))
            return fit_warn(
                fit, "%s is %" PRIu64 ", but there are %" PRIu64 " tokens; change one of them",
                pair->key, id, tokens);
    }
    return true;
}

static bool changes_a_size(const struct fit *fit)
{
    const struct metadata *keys = &fit->plan->metadata;
    VEC_EACH (pair, &keys->pairs) {
        const char *name = gguf_setting_name(keys, pair->key);
        if (name && !str_eq(name, GGUF_LAYER_COUNT) && gguf_key_has_changed(fit, pair->key))
            return true;
    }
    return gguf_key_has_changed(fit, GGUF_TOKENS_KEY);
}

/* llama.cpp works out every shape from the keys, also where stfs does not know how. */
static bool check_other_shapes(struct fit *fit)
{
    if (!fit->is_strict || fit_has_warned(fit) || changes_a_size(fit))
        return true;
    VEC_EACH (place, &fit->outline.places)
        if (place->spec[BEFORE] && place->spec[AFTER] &&
            !spec_same_shape(place->spec[BEFORE], place->spec[AFTER]))
            return fit_warn_at(
                fit, place->name,
                "it was %s and is %s, but no key has changed with it, so llama.cpp "
                "would not load the model; give it its shape back, or change the keys",
                spec_label(place->spec[BEFORE]).text, spec_label(place->spec[AFTER]).text);
    return true;
}

bool fit_gguf_sizes(struct fit *fit)
{
    for (size_t i = 0; i < COUNT_OF(relations) && !fit->is_adapter; i++)
        if (!check_relation(fit, &relations[i]))
            return false;
    return check_token_ids(fit) && check_other_shapes(fit);
}
