/*
 * What transformers 5 calls a stored tensor once it has loaded it. An adapter must use that name,
 * since PEFT passes over any other.
 */
#pragma once

#include "arch/config.h"

/* What a config says of how its model is loaded. All zeros leaves each name as it is. */
struct loader {
    const char *type, *class_name; /* each is NULL if it is not stated */
    const char *unknown;           /* a type or class that stfs has no rules for, or NULL */
};

MUST_CHECK bool loader_read(struct loader *loader, const struct settings *config,
                            struct arena *arena);
/* Whether its class predicts the next token. */
bool loader_is_causal(const struct loader *loader);

/* Appends the name. Returns false, and records no error, for a tensor that the loader splits. */
bool buf_loaded_name(struct buf *out, const char *stored, const struct loader *loader);
