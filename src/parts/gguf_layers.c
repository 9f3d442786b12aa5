#include "parts/gguf_layers.h"

#include "base/text.h"
#include "format/gguf/gguf.h"
#include "format/gguf/numbering.h"
#include "format/gguf/settings.h"
#include "model/typed.h"

struct following {
    const struct restacking *restacking;
    const struct metadata *keys; /* TARGET's */
    struct model_config *config;
};

static const struct metadata *keys_of(const struct restacking *restacking, size_t source)
{
    return &restacking->sources[source]->plan->metadata;
}

/* Another model may have one value for all of its layers. */
static bool read_entries(const struct restacking *restacking, size_t source, const char *key,
                         span_list *entries)
{
    const struct stack_source *from = restacking->sources[source];
    const struct pair *pair = metadata_find(&from->plan->metadata, key);
    if (pair && pair->type == METADATA_LIST && !gguf_elements(pair, entries))
        return false;
    while (pair && pair->type != METADATA_LIST && entries->count < from->stack->count)
        if (!VEC_PUSH(entries, (struct json_span){pair->value, strlen(pair->value)}))
            return false;
    return entries->count == from->stack->count ||
           REFUSE("%s has no %.200s for each of its layers", from->plan->source->path, key);
}

static void add_entry(struct buf *json, struct json_span entry)
{
    buf_char(json, json->length ? ',' : '[');
    buf_add(json, entry.at, entry.length);
}

static bool follow_list(struct following *following, const struct pair *list)
{
    const struct restacking *restacking = following->restacking;
    AUTO_BUF struct buf json = {0};
    AUTO_VEC span_list own = {0}, others = {0};
    size_t loaded = 0;
    if (!read_entries(restacking, 0, list->key, &own))
        return false;
    VEC_EACH (pick, &restacking->picks) {
        if (pick->source && pick->source != loaded) {
            others.count = 0;
            if (!read_entries(restacking, loaded = pick->source, list->key, &others))
                return false;
        }
        const span_list *entries = pick->source ? &others : &own;
        assert(pick->layer < entries->count);
        add_entry(&json, entries->items[pick->layer]);
    }
    for (size_t extra = restacking->sources[0]->counts.own; extra < own.count; extra++)
        add_entry(&json, own.items[extra]);
    buf_char(&json, ']');
    return buf_ok(&json) && model_config_set(following->config, "", list->key, json.data);
}

static bool follow_run(struct following *following, const struct pair *pair,
                       const struct gguf_run *run)
{
    const struct restacking *restacking = following->restacking;
    uint64_t length = 0, count = restacking->picks.count;
    for (uint64_t i = 0; i < count; i++) {
        struct pick pick = restacking->picks.items[run->is_last ? count - 1 - i : i];
        uint64_t layers = restacking->sources[pick.source]->counts.own;
        uint64_t distance = run->is_last ? layers - 1 - pick.layer : pick.layer;
        if (distance >= gguf_setting_count(keys_of(restacking, pick.source), run->name))
            continue;
        if (length++ != i || (run->is_last && length == count))
            return REFUSE(
                "%s is %s, and no value of it would give each layer the kind that it has; "
                "keep the layers that it counts together, at their end",
                pair->key, pair->value);
    }
    return model_config_set_number(following->config, "", pair->key, length);
}

static bool keeps_numbers(const struct restacking *restacking)
{
    VEC_EACH (pick, &restacking->picks)
        if (pick->layer != (uint64_t)(pick - restacking->picks.items))
            return false;
    return true;
}

static bool may_name_layers(const char *name, const struct pair *pair)
{
    return strstr(name, "layer") && !strstr(name, "layer_norm") && !strstr(name, "per_layer") &&
           !has_word("0 1 false", pair->value);
}

static bool follow_key(struct following *following, const struct pair *pair)
{
    const struct restacking *restacking = following->restacking;
    const struct stack_source *target = restacking->sources[0];
    const char *name = gguf_setting_name(following->keys, pair->key);
    uint64_t length;
    if (gguf_may_list_layers(following->keys, pair) &&
        metadata_list_length(following->keys, pair->key, &length) && length == target->stack->count)
        return follow_list(following, pair);
    if (!name || str_eq(name, GGUF_EXTRA_LAYERS))
        return true;
    if (str_eq(name, GGUF_LAYER_COUNT))
        return model_config_set_number(following->config, "", pair->key,
                                       restacking->picks.count + target->stack->count -
                                           target->counts.own);
    for (const struct gguf_run *run = gguf_runs; run->name; run++)
        if (str_eq(name, run->name) && pair->type == METADATA_NUMBER)
            return follow_run(following, pair, run);
    return !may_name_layers(name, pair) || keeps_numbers(restacking) ||
           REFUSE("%.200s may speak of single layers, and stfs does not know how; only the last "
                  "layers can go",
                  pair->key);
}

static bool check_period(const struct restacking *restacking)
{
    struct gguf_numbering numbering = gguf_numbering_of(keys_of(restacking, 0));
    VEC_EACH (pick, &restacking->picks) {
        uint64_t place = (uint64_t)(pick - restacking->picks.items);
        if (!gguf_numbers_are_alike(numbering, place, pick->layer))
            return REFUSE("llama.cpp gives one layer in %" PRIu64
                          " another kind of attention, by its number, so layer %" PRIu64
                          " cannot become layer %" PRIu64 "; move the layers in whole periods",
                          numbering.period, pick->layer, place);
    }
    return true;
}

static bool check_sources(const struct restacking *restacking)
{
    const struct stack_source *target = restacking->sources[0];
    const struct metadata *keys = keys_of(restacking, 0);
    const struct pair *count = gguf_setting(keys, GGUF_LAYER_COUNT);
    if (!count || !str_eq(target->stack->name, GGUF_LAYER_STACK))
        return REFUSE(
            "stfs knows no key that counts the layers of %.200s*, so none could follow them",
            target->stack->name);
    if (gguf_setting_count(keys, GGUF_LAYER_COUNT) != target->stack->count)
        return REFUSE("%s is %.40s, but the tensors have %" PRIu64 " layers; mend that first",
                      count->key, count->value, target->stack->count);
    for (size_t i = 1; i < restacking->source_count; i++)
        if (!metadata_has(keys_of(restacking, i), *metadata_find(keys, GGUF_ARCHITECTURE_KEY)))
            return REFUSE("%s is no GGUF model of TARGET's architecture",
                          restacking->sources[i]->other->path);
    return true;
}

bool gguf_layers_follow(const struct restacking *restacking, struct edited_files *files)
{
    struct stack_source *target = restacking->sources[0];
    struct following following = {restacking, keys_of(restacking, 0), &target->config};
    if (!model_config_of_gguf(&target->config, target->plan) || !check_sources(restacking) ||
        !check_period(restacking))
        return false;
    VEC_EACH (pair, &following.keys->pairs)
        if (!follow_key(&following, pair))
            return false;
    return model_config_store(&target->config, files);
}

const char *gguf_layers_compare(const struct restacking *restacking, size_t source)
{
    const struct metadata *keys = keys_of(restacking, 0);
    VEC_EACH (pair, &keys->pairs) {
        const char *name = gguf_setting_name(keys, pair->key);
        const struct pair *its = metadata_find(keys_of(restacking, source), pair->key);
        if (!name || !its || gguf_may_list_layers(keys, pair) ||
            has_word(GGUF_LAYER_COUNT " context_length vocab_size", name))
            continue;
        bool is_run = false;
        for (const struct gguf_run *run = gguf_runs; run->name; run++)
            is_run |= str_eq(name, run->name);
        if (!is_run && !str_eq(pair->value, its->value))
            return pair->key;
    }
    return NULL;
}
