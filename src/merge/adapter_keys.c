/* Sorting an adapter's tensors into patches, by their names. */
#include "arch/components.h"
#include "merge/adapter.h"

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
    whole->parts[part] = tensor;
    if (part == PART_DOWN) {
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
    patch.takes_module_scale = ends_with(tensor->name, ".lora_B.bias");
    if (!(patch.module = key_module(tensor->name, strlen(ending->text), &adapter->arena)))
        return false;
    const char *path = patch.module;
    patch.component = take_kohya_component(&path);
    patch.name = arena_printf(&adapter->arena, "%s%c%s", path, patch.component ? '_' : '.',
                              ending->adds_to ? ending->adds_to : "weight");
    return patch.name && add_part(adapter, patch, ending->part, tensor);
}

static bool add_tensor(struct adapter *adapter, const struct tensor *tensor)
{
    const struct ending *ending = key_ending(tensor->name);
    const struct stranger *stranger = key_stranger(tensor->name);
    if (stranger)
        return FAIL(ENOTSUP, "\"%s\" belongs to %s, and only LoRA and DoRA can be merged",
                    tensor->name, stranger->kind);
    if (key_serves_training(tensor->name))
        return true;
    if (!spec_count(&tensor->spec) && (ending || key_has_peft_prefix(tensor->name)))
        return FAIL(ENOTSUP,
                    "\"%s\" is empty, as when DeepSpeed's ZeRO-3 saves without gathering; save the "
                    "adapter again, or recover it with zero_to_fp32.py",
                    tensor->name);
    if (ending)
        return add_factor(adapter, tensor, ending);
    if (!key_has_peft_prefix(tensor->name) || strstr(tensor->name, ".lora_"))
        return FAIL(ENOTSUP,
                    "\"%s\" is no part of a LoRA that stfs knows; to merge a whole model, leave "
                    "out --lora",
                    tensor->name);
    struct patch patch = {PATCH_REPLACE, .key = tensor->name};
    patch.is_shared = strstr(tensor->name, ".base_layer.");
    patch.name = patch.module = key_module(tensor->name, 0, &adapter->arena);
    return patch.name && add_part(adapter, patch, PART_WHOLE, tensor);
}

bool adapter_sort_tensors(struct adapter *adapter)
{
    VEC_EACH (tensor, &adapter->source->model.tensors)
        if (!add_tensor(adapter, tensor))
            return false;
    return adapter->patches.count || FAIL(EINVAL, "it has no tensors");
}
