/* Which exact type a GGUF key gets when its value comes as JSON, which has none. */
#pragma once

#include "model/metadata.h"

/*
 * Gives a pair the type that it names, or else that of `before`, the key as the source has it. A
 * new key gets the one that llama.cpp asks for, or the usual one for such a value. Fails with
 * EINVAL if the value does not fit.
 */
MUST_CHECK bool gguf_give_type(struct pair *pair, const struct pair *before, struct arena *arena);

/* Whether a pair would get another type than its own in that way. */
bool gguf_must_name_type(const struct pair *pair, const struct pair *before);
/* Whether a value is {"type": NAME, "value": VALUE}. */
bool gguf_names_type(struct json_span value);
/* Whether that key holds a string, as far as `before` or its name tells. */
bool gguf_holds_string(const char *key, const struct pair *before);
