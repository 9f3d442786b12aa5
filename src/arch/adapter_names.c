#include "arch/adapter_names.h"

static const struct ending endings[] = {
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

static const struct ending lycoris_endings[] = {
    {".hada_w1_a", PART_UP, .form = FORM_LOHA},     {".hada_w1_b", PART_DOWN, .form = FORM_LOHA},
    {".hada_t1", PART_CORE, .form = FORM_LOHA},     {".hada_w2_a", PART_UP_2, .form = FORM_LOHA},
    {".hada_w2_b", PART_DOWN_2, .form = FORM_LOHA}, {".hada_t2", PART_CORE_2, .form = FORM_LOHA},
    {".lokr_w1", PART_FULL, .form = FORM_LOKR},     {".lokr_w1_a", PART_UP, .form = FORM_LOKR},
    {".lokr_w1_b", PART_DOWN, .form = FORM_LOKR},   {".lokr_w2", PART_FULL_2, .form = FORM_LOKR},
    {".lokr_w2_a", PART_UP_2, .form = FORM_LOKR},   {".lokr_w2_b", PART_DOWN_2, .form = FORM_LOKR},
    {".lokr_t2", PART_CORE_2, .form = FORM_LOKR},   {".lora_mid.weight", PART_CORE},
};

static const struct stranger strangers[] = {
    {".hada_", "LoHa"},
    {".lokr_", "LoKr"},
    {".oft_", "OFT"},
    {".lora_mid.", "a Tucker decomposition"},
    {".reshape_weight", "a change of shape"},
    {".trainable_tokens_delta", "trainable tokens"},
    {".ia3_l", "IA3"},
};

const struct adapter_prefix adapter_prefixes[] = {
    {"", ""},
    {PEFT_PREFIX, PEFT_PREFIX},
    {"unet.", "unet."},
    {"text_encoder.", "text_encoder."},
    {"text_encoder_2.", "text_encoder_2."},
    {"transformer.", "transformer."},
    /* Its pipelines rename these. */
    {"diffusion_model.", "transformer."},
    {PEFT_PREFIX "transformer_blocks.", "transformer."},
    {NULL},
};

const struct ending *key_ending(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (ends_with(key, endings[i].text))
            return &endings[i];
    return NULL;
}

const struct ending *key_lycoris_ending(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(lycoris_endings); i++)
        if (ends_with(key, lycoris_endings[i].text))
            return &lycoris_endings[i];
    return NULL;
}

const struct stranger *key_stranger(const char *key)
{
    for (size_t i = 0; i < COUNT_OF(strangers); i++)
        if (strstr(key, strangers[i].mark))
            return &strangers[i];
    return NULL;
}

bool key_has_peft_prefix(const char *key)
{
    return starts_with(key, PEFT_PREFIX);
}

bool key_serves_training(const char *key)
{
    return strstr(key, ".lora_velora_embed") || strstr(key, ".lora_monteclora_sampler.");
}

static void drop_part(char *path, const char *part)
{
    char *at = strstr(path, part);
    size_t length = strlen(part);
    if (at)
        memmove(at + 1, at + length, strlen(at + length) + 1);
}

char *key_module(const char *key, size_t cut, struct arena *arena)
{
    size_t length = strlen(key) - cut;
    size_t skipped = key_has_peft_prefix(key) ? (size_t)min_u64(strlen(PEFT_PREFIX), length) : 0;
    char *module = arena_copy(arena, key + skipped, length - skipped);
    if (!module)
        return NULL;
    drop_part(module, ".token_adapter.");
    drop_part(module, ".base_layer.");
    if (!strstr(key, "_lora."))
        return module;
    /* diffusers once kept the factors in an attention's processor. */
    drop_part(module, ".processor.");
    return ends_with(module, ".to_out") ? arena_printf(arena, "%s.0", module) : module;
}

void dialect_add(struct dialect *dialect, const char *key)
{
    const struct ending *ending = key_ending(key);
    bool is_stranger = key_stranger(key);
    bool is_factor = ending && (ending->part == PART_DOWN || ending->part == PART_UP);
    dialect->tensors++;
    dialect->parts += ending || is_stranger || key_has_peft_prefix(key);
    dialect->has_factors |= is_factor || is_stranger;
    dialect->has_peft_prefix |= key_has_peft_prefix(key);
    dialect->is_mlx |= is_factor && ending->layout == FACTORS_MLX;
    dialect->is_kohya |= ends_with(key, ".lora_down.weight") || ends_with(key, ".alpha");
}

/* Some whole models have factors of their own, among many other tensors. */
bool dialect_is_adapter(const struct dialect *dialect)
{
    return dialect->has_factors && 4 * dialect->parts >= 3 * dialect->tensors;
}
