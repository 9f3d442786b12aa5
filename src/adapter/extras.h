/* What PEFT's config says of the parts that are no plain LoRA, and of the model that was trained.
 */
#pragma once

#include "base/json.h"

struct token_list {
    const char *module; /* the end of its name; "" stands for the embedding */
    VEC(uint64_t) ids;
};

/* All zeros says nothing. The texts are NULL if they are not stated. */
struct adapter_extras {
    string_list parameters; /* target_parameters */
    string_list saved;      /* modules_to_save */
    VEC(struct token_list) tokens;
    const char *task, *class_name, *base_name, *version;
    const char *expert_order; /* as Unsloth records it */
    bool is_by_unsloth;
    bool lists_saved; /* even if that list is empty */
};

/* Sees each member, with the cursor at its value, and reads past it if it sets `*is_taken`. */
MUST_CHECK bool extras_read(struct adapter_extras *extras, const char *key, struct json *json,
                            struct arena *arena, bool *is_taken);
void extras_free(struct adapter_extras *extras);

/* Whether the tensor lies in one of the modules_to_save. */
bool extras_save(const struct adapter_extras *extras, const char *name);
/* The list that names the module, or else the first, which a tied module follows; or NULL. */
const struct token_list *extras_tokens_of(const struct adapter_extras *extras, const char *module);
