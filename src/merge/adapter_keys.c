/* What the names of an adapter's tensors say, in each writer's dialect. */
#include "merge/adapter.h"

#define PEFT_PREFIX "base_model.model."

static const struct ending {
    const char *text;
    enum patch_part part;
    enum factor_layout layout;
    const char *adds_to; /* for a tensor that is simply added: the end of its target's name */
} endings[] = {
    /* PEFT and diffusers */
    {".lora_A.weight", PART_DOWN},
    {".lora_B.weight", PART_UP},
    {".lora_A.default.weight", PART_DOWN},
    {".lora_B.default.weight", PART_UP},
    {".lora_A", PART_DOWN},
    {".lora_B", PART_UP},
    {".lora_B.bias", PART_WHOLE, .adds_to = "bias"},
    {".lora_embedding_A", PART_DOWN, FACTORS_EMBEDDING},
    {".lora_embedding_B", PART_UP, FACTORS_EMBEDDING},
    {".lora_magnitude_vector", PART_MAGNITUDE},
    {".lora_magnitude_vector.weight", PART_MAGNITUDE},
    {".lora_magnitude_vector.default.weight", PART_MAGNITUDE},
    /* Older diffusers */
    {".lora.down.weight", PART_DOWN},
    {".lora.up.weight", PART_UP},
    {"_lora.down.weight", PART_DOWN},
    {"_lora.up.weight", PART_UP},
    {".lora_linear_layer.down.weight", PART_DOWN},
    {".lora_linear_layer.up.weight", PART_UP},
    {"_lora.down.weight.alpha", PART_ALPHA},
    /* kohya and ComfyUI */
    {".lora_down.weight", PART_DOWN},
    {".lora_up.weight", PART_UP},
    {".alpha", PART_ALPHA},
    {".dora_scale", PART_MAGNITUDE},
    {".diff", PART_WHOLE, .adds_to = "weight"},
    {".diff_b", PART_WHOLE, .adds_to = "bias"},
    /* MLX */
    {".lora_a", PART_DOWN, FACTORS_MLX},
    {".lora_b", PART_UP, FACTORS_MLX},
    {".m", PART_MAGNITUDE},
};

static const struct {
    const char *prefix, *component;
} kohya_prefixes[] = {
    {"lora_unet_", "unet"},          {"lora_transformer_", "transformer"},
    {"lora_te_", "text_encoder"},    {"lora_te1_", "text_encoder"},
    {"lora_te2_", "text_encoder_2"}, {"lora_te3_", "text_encoder_3"},
};

static const struct {
    const char *mark, *kind;
} strangers[] = {
    {".hada_", "LoHa"},
    {".lokr_", "LoKr"},
    {".oft_", "OFT"},
    {".lora_mid.", "a Tucker decomposition"},
    {".reshape_weight", "a change of shape"},
    {".trainable_tokens_delta", "trainable tokens"},
    {".ia3_l", "IA3"},
};

bool key_has_peft_prefix(const char *key)
{
    return starts_with(key, PEFT_PREFIX);
}

static const struct ending *find_ending(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(key, endings[i].text))
            return &endings[i];
    return NULL;
}

bool key_is_mlx_factor(const char *key)
{
    const struct ending *ending = find_ending(key);
    return ending && ending->layout == FACTORS_MLX;
}

static void drop_part(char *path, const char *part)
{
    char *at = strstr(path, part);
    size_t length = strlen(part);
    if (at)
        memmove(at + 1, at + length, strlen(at + length) + 1);
}

/* The key without its last `cut` bytes, and without the wrappers that its writer added. */
static char *module_of(const char *key, size_t cut, struct arena *arena)
{
    size_t length = strlen(key) - cut;
    size_t skipped = key_has_peft_prefix(key) ? (size_t)min_u64(strlen(PEFT_PREFIX), length) : 0;
    char *module = arena_copy(arena, key + skipped, length - skipped);
    if (!module)
        return NULL;
    drop_part(module, ".base_layer.");
    if (!strstr(key, "_lora."))
        return module;
    /* diffusers once kept the factors in an attention's processor. */
    drop_part(module, ".processor.");
    return ends_with(module, ".to_out") ? arena_printf(arena, "%s.0", module) : module;
}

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
    if (!(patch.module = module_of(tensor->name, strlen(ending->text), &adapter->arena)))
        return false;
    const char *path = patch.module;
    for (size_t i = 0; !patch.component && i < COUNT_OF(kohya_prefixes); i++) {
        if (starts_with(path, kohya_prefixes[i].prefix)) {
            patch.component = kohya_prefixes[i].component;
            path += strlen(kohya_prefixes[i].prefix);
        }
    }
    patch.name = arena_printf(&adapter->arena, "%s%c%s", path, patch.component ? '_' : '.',
                              ending->adds_to ? ending->adds_to : "weight");
    return patch.name && add_part(adapter, patch, ending->part, tensor);
}

static bool add_tensor(struct adapter *adapter, const struct tensor *tensor)
{
    const struct ending *ending = find_ending(tensor->name);
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        if (strstr(tensor->name, strangers[i].mark))
            return FAIL(ENOTSUP, "\"%s\" belongs to %s, and only LoRA and DoRA can be merged",
                        tensor->name, strangers[i].kind);
    if (ending)
        return add_factor(adapter, tensor, ending);
    if (!key_has_peft_prefix(tensor->name) || strstr(tensor->name, ".lora_"))
        return FAIL(ENOTSUP,
                    "\"%s\" is no part of a LoRA that stfs knows; to merge a whole model, leave "
                    "out --lora",
                    tensor->name);
    struct patch patch = {PATCH_REPLACE, .key = tensor->name};
    patch.name = patch.module = module_of(tensor->name, 0, &adapter->arena);
    return patch.name && add_part(adapter, patch, PART_WHOLE, tensor);
}

bool adapter_sort_tensors(struct adapter *adapter)
{
    VEC_EACH (tensor, &adapter->source->tensors)
        if (!add_tensor(adapter, tensor))
            return false;
    return adapter->patches.count || FAIL(EINVAL, "it has no tensors");
}
