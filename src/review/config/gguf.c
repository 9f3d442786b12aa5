#include "review/config/gguf.h"

#include "arch/patterns.h"
#include "base/text.h"
#include "draft/roles.h"
#include "format/gguf/gguf.h"

static bool warn_of_lost_key(struct fit *fit, const char *key)
{
    return fit_warn(
        fit, "llama.cpp would refuse the model or run another without %s; put that back", key);
}

/* llama.cpp takes a default for most settings, and then runs another model. */
static bool check_lost_keys(struct fit *fit)
{
    static const char *const keys[] = {GGUF_ARCHITECTURE_KEY, "tokenizer.ggml.model",
                                       GGUF_TOKENS_KEY,       "tokenizer.ggml.merges",
                                       "tokenizer.ggml.pre",  "tokenizer.ggml.token_type"};
    const struct metadata *before = gguf_keys_at(fit, BEFORE), *after = gguf_keys_at(fit, AFTER);
    /* Each kind of tokenizer needs other keys. */
    size_t needed = gguf_key_has_changed(fit, keys[1]) ? 2 : COUNT_OF(keys);
    for (size_t i = 0; i < needed; i++)
        if (metadata_find(before, keys[i]) && !metadata_find(after, keys[i]))
            return warn_of_lost_key(fit, keys[i]);
    VEC_EACH (pair, &before->pairs) {
        const char *name = gguf_setting_name(before, pair->key);
        if (!name || gguf_setting(after, name) ||
            matches_any("vocab_size rope.scaling.* " GGUF_EXTRA_LAYERS, name))
            continue;
        const char *key =
            arena_printf(&fit->outline.arena, "%.100s.%.100s", gguf_architecture(after), name);
        return key && warn_of_lost_key(fit, key);
    }
    return true;
}

static bool is_run_as_weight(const struct dtype *dtype)
{
    return dtype->kind == KIND_FLOAT ? dtype->bits <= 32
                                     : dtype->kind == KIND_OPAQUE || dtype_has_blocks(dtype);
}

static bool check_dtypes(struct fit *fit)
{
    VEC_EACH (place, &fit->outline.places) {
        const struct spec *before = place->spec[BEFORE], *after = place->spec[AFTER];
        if (!fit->is_strict || !before || !after)
            continue;
        if (before->dtype->id == DTYPE_F32 && after->dtype->id != DTYPE_F32 &&
            gguf_must_be_f32(place->name, after))
            return fit_warn_at(
                fit, place->name,
                "llama.cpp runs such a tensor only as F32, and it is %s; cast it back",
                after->dtype->name);
        if (is_run_as_weight(before->dtype) && !is_run_as_weight(after->dtype))
            return fit_warn_at(fit, place->name, "llama.cpp runs no weight as %s; cast it back",
                               after->dtype->name);
    }
    return true;
}

static bool check_head(struct fit *fit)
{
    if (!fit->is_strict || !gguf_spec_at(fit, BEFORE, GGUF_HEAD) ||
        gguf_spec_at(fit, AFTER, GGUF_HEAD))
        return true;
    return fit_warn_at(fit, GGUF_HEAD,
                       "llama.cpp would take token_embd.weight in its place; put it back, unless "
                       "the two have the same values");
}

/* What is left of a name without its layer. */
static const char *kind_of(const char *name)
{
    const char *digits = starts_with(name, GGUF_LAYER_STACK) ? find_number(name) : NULL;
    return digits ? strchr(digits, '.') : name;
}

/* stfs cannot tell which tensors an architecture may have, but for those that the source shows. */
static bool check_new_names(struct fit *fit)
{
    AUTO_MAP struct map known = {0};
    if (!fit->is_strict || fit_has_warned(fit))
        return true;
    VEC_EACH (place, &fit->outline.places)
        if (place->spec[BEFORE] && !map_add(&known, kind_of(place->name), 0, NULL))
            return false;
    bool is_always_tied =
        has_word("gemma gemma2 command-r cohere2 bert", gguf_architecture(&fit->plan->metadata));
    VEC_EACH (place, &fit->outline.places) {
        if (map_get(&known, kind_of(place->name)) != NOT_FOUND ||
            has_word("token_embd.weight output_norm.weight", place->name) ||
            (str_eq(place->name, GGUF_HEAD) && !is_always_tied))
            continue;
        return fit_warn_at(fit, place->name,
                           "it is new, and llama.cpp loads no model with a tensor that its "
                           "architecture does not have; remove it, unless you know that it has");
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
                                        fit_tensors,     fit_gguf_sizes, check_dtypes,
                                        check_head,      check_new_names};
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
