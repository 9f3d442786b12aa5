/* A GGUF has no config. Its own keys stand for that, and llama.cpp expects each tensor. */
#pragma once

#include "format/gguf/settings.h"
#include "review/config/fit.h"

/* Runs the checks that apply to it, on a fit that has only its review and its plan. */
MUST_CHECK fit_check fit_gguf;
MUST_CHECK fit_check fit_gguf_layers, fit_gguf_sizes;

static inline const struct metadata *gguf_keys_at(const struct fit *fit, enum moment moment)
{
    return moment == BEFORE ? &fit->plan->source->model.metadata : &fit->plan->metadata;
}

static inline bool gguf_key_has_changed(const struct fit *fit, const char *key)
{
    const struct pair *after = metadata_find(gguf_keys_at(fit, AFTER), key);
    return after ? !metadata_has(gguf_keys_at(fit, BEFORE), *after)
                 : metadata_find(gguf_keys_at(fit, BEFORE), key) != NULL;
}

/* NULL if there is no such tensor at that moment. */
static inline const struct spec *gguf_spec_at(const struct fit *fit, enum moment moment,
                                              const char *name)
{
    const struct tensor *before = source_find(fit->plan->source, name);
    const struct planned *after = plan_find(fit->plan, name);
    return moment == BEFORE ? (before ? &before->spec : NULL) : after ? after->spec : NULL;
}

/* That of the layers, or NULL. */
static inline struct stack *gguf_stack(const struct fit *fit)
{
    uint32_t position = map_get(&fit->outline.stack_by_name, GGUF_LAYER_STACK);
    return position == NOT_FOUND ? NULL : &fit->outline.stacks.items[position];
}

static inline uint64_t gguf_layers_at(const struct fit *fit, enum moment moment)
{
    return gguf_stack(fit) ? gguf_stack(fit)->numbers[moment].count : 0;
}
