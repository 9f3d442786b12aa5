/* A GGUF's count of layers, and whatever else its keys say of each layer. */
#include "format/gguf/numbering.h"
#include "model/typed.h"
#include "review/config/gguf.h"

static uint64_t stated_layers(const struct fit *fit, enum moment moment)
{
    return gguf_setting_count(gguf_keys_at(fit, moment), GGUF_LAYER_COUNT);
}

static bool check_count(struct fit *fit)
{
    const struct pair *count = gguf_setting(&fit->plan->metadata, GGUF_LAYER_COUNT);
    uint64_t layers = gguf_layers_at(fit, AFTER);
    if (!count || stated_layers(fit, BEFORE) != gguf_layers_at(fit, BEFORE))
        return true;
    if (stated_layers(fit, AFTER) != layers)
        return fit_warn(fit,
                        "%s is %s, but the tensors have %" PRIu64 " layer%s; change one of them",
                        count->key, count->value, layers, plural(layers));
    if (gguf_numbering_of(gguf_keys_at(fit, BEFORE)).has_telling_depth ==
        gguf_numbering_of(gguf_keys_at(fit, AFTER)).has_telling_depth)
        return true;
    return fit_warn(fit,
                    "llama.cpp tells from %s how to build this architecture, and would now build "
                    "it in another way; choose another number of layers",
                    count->key);
}

static uint64_t layer_of(const char *name)
{
    const char *digits = starts_with(name, GGUF_LAYER_STACK) ? find_number(name) : NULL;
    return digits ? strtoull(digits, NULL, 10) : UINT64_MAX;
}

/*
 * For each layer, the number that its bytes had, or UINT64_MAX if they are new. A copy counts as
 * an edit of the layer whose name it takes, so the outline does not tell this.
 */
static uint64_t *find_origins(const struct fit *fit)
{
    uint64_t layers = gguf_layers_at(fit, AFTER);
    uint64_t *origins = mem_zeroed((size_t)layers, sizeof *origins);
    if (!origins)
        return NULL;
    memset(origins, 0xFF, (size_t)layers * sizeof *origins);
    VEC_EACH (tensor, &fit->plan->tensors) {
        const struct tensor *from = planned_is_renamed(tensor) ? tensor->was : tensor->unedited;
        uint64_t layer = layer_of(tensor->name);
        if (from && layer < layers && origins[layer] == UINT64_MAX)
            origins[layer] = layer_of(from->name);
    }
    return origins;
}

static bool spans_are_equal(struct json_span a, struct json_span b)
{
    return a.length == b.length && memcmp(a.at, b.at, a.length) == 0;
}

static bool check_list(struct fit *fit, const struct pair *list, const uint64_t *origins)
{
    AUTO_VEC span_list entries = {0};
    uint64_t layers = stated_layers(fit, AFTER), had = 0;
    bool was_list = metadata_list_length(gguf_keys_at(fit, BEFORE), list->key, &had);
    bool is_of_layers = was_list ? had == stated_layers(fit, BEFORE)
                                 : metadata_find(gguf_keys_at(fit, BEFORE), list->key) != NULL;
    if (!is_of_layers)
        return true;
    if (!gguf_elements(list, &entries))
        return false;
    if (entries.count != layers)
        return fit_warn(
            fit, "%s has %zu entries, but there are %" PRIu64 " layers; give it one for each",
            list->key, entries.count, layers);
    if (gguf_key_has_changed(fit, list->key) || layers != gguf_layers_at(fit, AFTER))
        return true;
    for (uint64_t layer = 0; layer < layers; layer++) {
        uint64_t origin = origins[layer];
        if (origin < layers && !spans_are_equal(entries.items[layer], entries.items[origin]))
            return fit_warn(fit,
                            "layer %" PRIu64 " has become layer %" PRIu64
                            ", but its entry in %s has not moved with it; reorder that list",
                            origin, layer, list->key);
    }
    return true;
}

static bool is_in_run(const struct fit *fit, enum moment moment, const struct gguf_run *run,
                      uint64_t layer)
{
    uint64_t length = gguf_setting_count(gguf_keys_at(fit, moment), run->name);
    return (run->is_last ? gguf_layers_at(fit, moment) - 1 - layer : layer) < length;
}

static bool check_kinds(struct fit *fit, const uint64_t *origins)
{
    struct gguf_numbering numbering = gguf_numbering_of(gguf_keys_at(fit, AFTER));
    uint64_t period = numbering.period;
    uint64_t old_period = gguf_numbering_of(gguf_keys_at(fit, BEFORE)).period;
    uint64_t layers = gguf_layers_at(fit, AFTER), old_layers = gguf_layers_at(fit, BEFORE);
    for (uint64_t layer = 0; layer < layers; layer++) {
        uint64_t origin = origins[layer];
        if (origin >= old_layers || (origin == layer && layers == old_layers))
            continue;
        for (const struct gguf_run *run = gguf_runs; run->name; run++)
            if (is_in_run(fit, BEFORE, run, origin) != is_in_run(fit, AFTER, run, layer))
                return fit_warn(fit,
                                "by %s, layer %" PRIu64 " would be of another kind than it was as "
                                "layer %" PRIu64 "; change that key",
                                run->name, layer, origin);
        if (period == old_period && !gguf_numbers_are_alike(numbering, layer, origin))
            return fit_warn(
                fit,
                "llama.cpp gives one layer in %" PRIu64 " another kind of attention, by "
                "its number, so layer %" PRIu64 " would change its kind as layer %" PRIu64
                "; move layers in whole groups of %" PRIu64,
                period, origin, layer, period);
    }
    return true;
}

static bool check_known(struct fit *fit, const uint64_t *origins)
{
    uint64_t layers = gguf_layers_at(fit, AFTER);
    bool have_moved = layers != gguf_layers_at(fit, BEFORE);
    for (uint64_t layer = 0; layer < layers; layer++)
        have_moved |= origins[layer] != layer && origins[layer] != UINT64_MAX;
    if (!have_moved || fit_has_warned(fit) || gguf_numbering_of(&fit->plan->metadata).is_known)
        return true;
    return fit_warn(fit,
                    "llama.cpp may run a layer of %.60s by its number or by the count of layers, "
                    "in ways that stfs does not know; try the model from .as/model first",
                    gguf_architecture(&fit->plan->metadata));
}

bool fit_gguf_layers(struct fit *fit)
{
    const struct metadata *keys = &fit->plan->metadata;
    if (!fit->is_strict || !gguf_stack(fit))
        return true;
    AUTO_FREE uint64_t *origins = find_origins(fit);
    if (!origins || !check_count(fit))
        return false;
    VEC_EACH (pair, &keys->pairs)
        if (gguf_may_list_layers(keys, pair) && gguf_setting(keys, GGUF_LAYER_COUNT) &&
            !check_list(fit, pair, origins))
            return false;
    return fit_has_warned(fit) || (check_kinds(fit, origins) && check_known(fit, origins));
}
