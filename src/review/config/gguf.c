#include "review/config/gguf.h"

#include "base/text.h"
#include "draft/roles.h"
#include "format/gguf/gguf.h"

static bool warn_of_lost_key(struct fit *fit, const char *key)
{
    return fit_warn(fit, "llama.cpp would not load the model as it is without %s; put that back",
                    key);
}

static bool check_lost_keys(struct fit *fit)
{
    static const char *const keys[] = {GGUF_ARCHITECTURE_KEY, "tokenizer.ggml.model",
                                       GGUF_TOKENS_KEY, "tokenizer.ggml.merges"};
    static const char *const settings[] = {
        GGUF_LAYER_COUNT,       "context_length",
        "embedding_length",     "feed_forward_length",
        "attention.head_count", "attention.layer_norm_epsilon",
        "expert_count",         "attention.layer_norm_rms_epsilon",
        "expert_used_count"};
    const struct metadata *before = gguf_keys_at(fit, BEFORE), *after = gguf_keys_at(fit, AFTER);
    /* Each kind of tokenizer needs other keys. */
    size_t needed = gguf_key_has_changed(fit, keys[1]) ? 2 : COUNT_OF(keys);
    for (size_t i = 0; i < needed; i++)
        if (metadata_find(before, keys[i]) && !metadata_find(after, keys[i]))
            return warn_of_lost_key(fit, keys[i]);
    for (size_t i = 0; i < COUNT_OF(settings); i++) {
        if (!gguf_setting(before, settings[i]) || gguf_setting(after, settings[i]))
            continue;
        const char *key = arena_printf(&fit->outline.arena, "%.100s.%s",
                                       metadata_get(after, GGUF_ARCHITECTURE_KEY), settings[i]);
        return key && warn_of_lost_key(fit, key);
    }
    return true;
}

static bool check_vectors(struct fit *fit)
{
    VEC_EACH (place, &fit->outline.places) {
        const struct spec *before = place->spec[BEFORE], *after = place->spec[AFTER];
        if (!fit->is_strict || !before || !after || before->dtype->id != DTYPE_F32 ||
            after->dtype->id == DTYPE_F32 || !gguf_must_be_f32(place->name, after))
            continue;
        return fit_warn_at(fit, place->name,
                           "llama.cpp runs such a tensor only as F32, and it is %s; cast it back",
                           after->dtype->name);
    }
    return true;
}

/* stfs cannot tell which tensors an architecture may have, as it can tell which it needs. */
static bool note_new_names(struct fit *fit)
{
    VEC_EACH (place, &fit->outline.places) {
        bool is_in_new_layer = place->outer != NOT_FOUND && fit->has_new_placement;
        if (!fit->is_strict || fit_has_warned(fit) || place->spec[BEFORE] || is_in_new_layer ||
            str_eq(place->name, "output.weight"))
            continue;
        return plan_notice(fit->plan,
                           "%s is new, and llama.cpp loads no model with a tensor that its "
                           "architecture does not have",
                           place->name);
    }
    return true;
}

static bool moves_layers(const struct fit *fit)
{
    VEC_EACH (member, &fit->outline.members)
        if (member->exists[AFTER] &&
            member->origin != (size_t)(member - fit->outline.members.items))
            return true;
    /* A layer of another kind has taken the place of one. */
    VEC_EACH (tensor, &fit->plan->tensors)
        if (!tensor->was && fit->plan->removed.count)
            return true;
    return gguf_layers_at(fit, BEFORE) != gguf_layers_at(fit, AFTER);
}

bool fit_gguf(struct fit *fit)
{
    static fit_check *const checks[] = {check_lost_keys, fit_gaps,       fit_gguf_layers,
                                        fit_tensors,     fit_gguf_sizes, check_vectors,
                                        note_new_names};
    const struct metadata *before = gguf_keys_at(fit, BEFORE);
    const char *type = metadata_get(before, "general.type");
    fit->shown_as = METADATA_FILE;
    fit->is_adapter |= type && has_word("adapter imatrix", type);
    if (!outline_build(&fit->outline, fit->plan, "", NULL, fit->recoded.dense))
        return false;
    fit->is_strict = !fit->is_adapter && gguf_setting_count(before, GGUF_LAYER_COUNT);
    fit->is_rebuilt = gguf_key_has_changed(fit, GGUF_ARCHITECTURE_KEY);
    fit->has_new_placement = moves_layers(fit);
    if (gguf_stack(fit))
        gguf_stack(fit)->is_counted = fit->is_strict;
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (!checks[i](fit))
            return false;
    return true;
}
