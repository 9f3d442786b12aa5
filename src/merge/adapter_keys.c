/* Sorting an adapter's tensors into patches, by their names. */
#include "arch/components.h"
#include "arch/names.h"
#include "merge/lycoris.h"
#include "merge/parameters.h"

#define TOKENS_ENDING ".trainable_tokens_delta"

static bool add_part(struct adapter *adapter, struct patch patch, enum patch_part part,
                     const struct tensor *tensor)
{
    uint32_t known;
    const char *identity = arena_printf(&adapter->arena, "%d %s %s", (int)patch.kind,
                                        patch.component ? patch.component : "", patch.name);
    if (!identity || !VEC_RESERVE(&adapter->patches, 1))
        return false;
    if (!map_add(&adapter->by_name, identity, adapter->patches.count, &known))
        return false;
    if (known == NOT_FOUND) {
        known = (uint32_t)adapter->patches.count++;
        adapter->patches.items[known] = patch;
    }
    struct patch *whole = &adapter->patches.items[known];
    if (whole->parts[part])
        return FAIL(EINVAL, "\"%s\" and \"%s\" are the same part of one layer; remove one",
                    whole->parts[part]->name, tensor->name);
    for (enum patch_part other = 0; part_is_factor(part) && other < PATCH_PARTS; other++)
        if (whole->parts[other] && part_is_factor(other) && whole->form != patch.form)
            return FAIL(EINVAL, "\"%s\" and \"%s\" are of two kinds of adapter; remove one",
                        whole->parts[other]->name, tensor->name);
    whole->form = part_is_factor(part) ? patch.form : whole->form;
    whole->parts[part] = tensor;
    if (part == PART_DOWN || part == PART_FULL) {
        whole->layout = patch.layout;
        whole->key = tensor->name;
    }
    return true;
}

static bool add_factor(struct adapter *adapter, const struct tensor *tensor,
                       const struct ending *ending)
{
    struct patch patch = {ending->adds_to ? PATCH_ADD : PATCH_LOW_RANK, ending->layout,
                          tensor->name};
    patch.form = ending->form;
    patch.takes_module_scale = ends_with(tensor->name, ".lora_B.bias");
    bool has_parameters = adapter->config.extras.parameters.count;
    size_t cut = strlen(ending->text), depth = 0;
    if (has_parameters)
        cut += wrappers_length(tensor->name, strlen(tensor->name) - cut, &depth);
    if (!(patch.module = key_module(tensor->name, cut, &adapter->arena)) ||
        (has_parameters && !patch_find_parameter(adapter, &patch, depth)))
        return false;
    const char *path = patch.module;
    patch.component = take_kohya_component(&path);
    patch.name = arena_printf(&adapter->arena, "%s%c%s", path, patch.component ? '_' : '.',
                              ending->adds_to   ? ending->adds_to
                              : patch.parameter ? patch.parameter
                                                : "weight");
    return patch.name && add_part(adapter, patch, ending->part, tensor);
}

/* PEFT gives an embedding's tokens to a head that is tied to it, but not the other way round. */
static bool add_tokens(struct adapter *adapter, const struct tensor *tensor)
{
    size_t cut = strlen(ends_with(tensor->name, ".token_adapter" TOKENS_ENDING)
                            ? ".token_adapter" TOKENS_ENDING
                            : TOKENS_ENDING);
    struct patch patch = {PATCH_TOKENS, .key = tensor->name};
    if (!(patch.module = key_module(tensor->name, cut, &adapter->arena)) ||
        !(patch.name = arena_printf(&adapter->arena, "%s.weight", patch.module)))
        return false;
    patch.is_shared = !name_is(patch.name, IS_HEAD);
    return add_part(adapter, patch, PART_WHOLE, tensor);
}

/*
 * After a resize, PEFT saves a module's wrapper too: the weights from before the training, and the
 * trained ones once more. `*key` becomes the plain key of trained ones, or NULL if they add
 * nothing.
 */
static bool unwrap_saved(struct adapter *adapter, const char **key)
{
    static const char *const wrappers[] = {".modules_to_save.default.", ".modules_to_save."};
    if (strstr(*key, ".original_module."))
        *key = NULL;
    for (size_t i = 0; *key && i < COUNT_OF(wrappers); i++) {
        const char *at = strstr(*key, wrappers[i]);
        if (!at)
            continue;
        *key = arena_printf(&adapter->arena, "%.*s.%s", (int)(at - *key), *key,
                            at + strlen(wrappers[i]));
        if (!*key)
            return false;
        *key = source_find(adapter->source, *key) ? NULL : *key;
    }
    return true;
}

static bool add_whole(struct adapter *adapter, const struct tensor *tensor)
{
    const char *key = tensor->name;
    if (!unwrap_saved(adapter, &key))
        return false;
    if (!key)
        return true;
    struct patch patch = {PATCH_REPLACE, .key = tensor->name};
    patch.is_shared = strstr(key, ".base_layer.");
    patch.name = patch.module = key_module(key, 0, &adapter->arena);
    if (!patch.name)
        return false;
    /* PEFT loads an embedding that is in no saved module into the model's own. */
    bool is_embedding = name_is(patch.name, IS_EMBEDDING) ||
                        (name_is(patch.name, IS_TOKEN_TABLE) && !name_is(patch.name, IS_HEAD));
    patch.is_shared |= is_embedding && adapter->config.extras.lists_saved &&
                       !extras_save(&adapter->config.extras, patch.name);
    return add_part(adapter, patch, PART_WHOLE, tensor);
}

static bool add_tensor(struct adapter *adapter, const struct tensor *tensor)
{
    const struct ending *lycoris = key_lycoris_ending(tensor->name);
    const struct ending *ending = lycoris ? lycoris : key_ending(tensor->name);
    const struct stranger *stranger = lycoris ? NULL : key_stranger(tensor->name);
    bool has_tokens = ends_with(tensor->name, TOKENS_ENDING);
    if (stranger && !has_tokens)
        return FAIL(ENOTSUP,
                    "\"%s\" belongs to %s, and only LoRA, DoRA, LoHa and LoKr can be merged",
                    tensor->name, stranger->kind);
    if (key_serves_training(tensor->name))
        return true;
    if (!spec_count(&tensor->spec) && (ending || key_has_peft_prefix(tensor->name)))
        return FAIL(ENOTSUP,
                    "\"%s\" is empty, as when DeepSpeed's ZeRO-3 saves without gathering; save the "
                    "adapter again, or recover it with zero_to_fp32.py",
                    tensor->name);
    if (has_tokens)
        return add_tokens(adapter, tensor);
    if (ending)
        return add_factor(adapter, tensor, ending);
    if (!key_has_peft_prefix(tensor->name) || strstr(tensor->name, ".lora_"))
        return FAIL(ENOTSUP,
                    "\"%s\" is no part of a LoRA that stfs knows; to merge a whole model, leave "
                    "out --lora",
                    tensor->name);
    return add_whole(adapter, tensor);
}

bool adapter_sort_tensors(struct adapter *adapter)
{
    VEC_EACH (tensor, &adapter->source->model.tensors)
        if (!add_tensor(adapter, tensor))
            return false;
    return adapter->patches.count || FAIL(EINVAL, "it has no tensors");
}
