#include "adapter/extras.h"

#include "arch/config.h"

/* Each name is held against each tensor. */
enum { NAMES_MAX = 4096 };

static bool read_text(struct json *json, struct arena *arena, const char **text)
{
    struct json_span string;
    if (json_peek(json) != '"')
        return json_skip(json, NULL);
    return json_string(json, &string) && (*text = json_decode(string, arena));
}

static bool read_names(struct json *json, const char *key, struct arena *arena, string_list *names)
{
    if (json_peek(json) != '[')
        return json_peek(json) == 'n' ? json_skip(json, NULL)
                                      : json_fail(json, "%s should be a list", key);
    for (json_enter(json, '['); json_element(json);) {
        const char *name = NULL;
        if (names->count == NAMES_MAX)
            return json_fail(json, "%s has over %d names", key, NAMES_MAX);
        if (!read_text(json, arena, &name) || (name && *name && !VEC_PUSH(names, name)))
            return false;
    }
    return !json->failed;
}

static bool read_ids(struct adapter_extras *extras, struct json *json, const char *module)
{
    if (extras->tokens.count == NAMES_MAX)
        return json_fail(json, "it has over %d lists of tokens", NAMES_MAX);
    if (!module || !VEC_PUSH(&extras->tokens, (struct token_list){module}))
        return false;
    struct token_list *list = &extras->tokens.items[extras->tokens.count - 1];
    uint64_t id;
    for (json_enter(json, '['); json_element(json);)
        if (!json_u64(json, &id) || !VEC_PUSH(&list->ids, id))
            return false;
    return !json->failed;
}

static bool read_tokens(struct adapter_extras *extras, struct json *json, struct arena *arena)
{
    struct json_span module;
    if (json_peek(json) == 'n')
        return json_skip(json, NULL);
    if (json_peek(json) != '{')
        return read_ids(extras, json, "");
    for (json_enter(json, '{'); json_member(json, &module);)
        if (!read_ids(extras, json, json_decode(module, arena)))
            return false;
    return !json->failed;
}

static bool read_class(struct adapter_extras *extras, struct json *json, struct arena *arena)
{
    struct json_span key;
    if (json_peek(json) != '{')
        return json_skip(json, NULL);
    for (json_enter(json, '{'); json_member(json, &key);)
        if (!(json_is(key, "base_model_class") ? read_text(json, arena, &extras->class_name)
                                               : json_skip(json, NULL)))
            return false;
    return !json->failed;
}

/* Unsloth states no version, but it puts unsloth_fixed into the auto_mapping of what it saves. */
static bool speaks_of_unsloth(const char *key, struct json ahead)
{
    struct json_span value;
    return strstr(key, "unsloth") || (json_skip(&ahead, &value) &&
                                      memmem(value.at, value.length, "unsloth", strlen("unsloth")));
}

bool extras_read(struct adapter_extras *extras, const char *key, struct json *json,
                 struct arena *arena, bool *is_taken)
{
    extras->is_by_unsloth |= speaks_of_unsloth(key, *json);
    *is_taken = true;
    if (str_eq(key, "target_parameters"))
        return read_names(json, key, arena, &extras->parameters);
    if (str_eq(key, "modules_to_save") && json_peek(json) == '[')
        return extras->lists_saved = read_names(json, key, arena, &extras->saved);
    if (str_eq(key, "trainable_token_indices") || str_eq(key, "token_indices"))
        return read_tokens(extras, json, arena);
    if (str_eq(key, "auto_mapping"))
        return read_class(extras, json, arena);
    if (str_eq(key, "task_type"))
        return read_text(json, arena, &extras->task);
    if (str_eq(key, "base_model_name_or_path"))
        return read_text(json, arena, &extras->base_name);
    if (str_eq(key, "peft_version"))
        return read_text(json, arena, &extras->version);
    if (str_eq(key, "lora_B_layout"))
        return read_text(json, arena, &extras->expert_order);
    *is_taken = false;
    return true;
}

void extras_free(struct adapter_extras *extras)
{
    VEC_EACH (list, &extras->tokens)
        free(list->ids.items);
    free(extras->tokens.items);
    free(extras->parameters.items);
    free(extras->saved.items);
}

/* PEFT compares the end of a module's name as plain text, so "classifier" takes "pre_classifier".
 */
bool extras_save(const struct adapter_extras *extras, const char *name)
{
    VEC_EACH (module, &extras->saved)
        for (const char *at = name; (at = strstr(at, *module)); at++)
            if (at[strlen(*module)] == '.')
                return true;
    return false;
}

const struct token_list *extras_tokens_of(const struct adapter_extras *extras, const char *module)
{
    VEC_EACH (list, &extras->tokens)
        if (ends_with(module, list->module))
            return list;
    return extras->tokens.count ? extras->tokens.items : NULL;
}
