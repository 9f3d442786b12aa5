#include "arch/components.h"

#define TEXT_ENCODER "text_encoder"

const char *const pipeline_components[] = {"unet",         "transformer",    "transformer_2",
                                           "text_encoder", "text_encoder_2", "text_encoder_3",
                                           "vae",          "controlnet",     NULL};

static const struct {
    const char *prefix, *component;
} kohya_prefixes[] = {
    {"lora_unet_", "unet"},
    {"lora_transformer_", "transformer"},
    {"lora_te_", "text_encoder"},
    {"lora_te1_", "text_encoder"},
    {"lora_te2_", "text_encoder_2"},
    {"lora_te3_", "text_encoder_3"},
    {"lycoris_", "unet"},
};

bool is_text_encoder(const char *prefix)
{
    return starts_with(prefix, TEXT_ENCODER);
}

bool tokenizer_path(PATH_OUT(path), const char *prefix, const char *name)
{
    if (!is_text_encoder(prefix))
        return path_format(path, "%s%s", prefix, name);
    return path_format(path, "tokenizer%s%s", prefix + strlen(TEXT_ENCODER), name);
}

unsigned text_encoder_number(const char *name)
{
    static const struct {
        const char *prefix;
        unsigned number;
    } encoders[] = {
        {"text_encoder", 1},
        {"text_encoder_2", 2},
        {"cond_stage_model", 1},
        {"conditioner.embedders.0", 1},
        {"conditioner.embedders.1", 2},
        {"text_encoders.clip_l", 1},
        {"text_encoders.clip_g", 2},
    };
    for (size_t i = 0; i < COUNT_OF(encoders); i++)
        if (starts_with(name, encoders[i].prefix) && strchr(".", name[strlen(encoders[i].prefix)]))
            return encoders[i].number;
    return 0;
}

const char *take_kohya_component(const char **module)
{
    for (size_t i = 0; i < COUNT_OF(kohya_prefixes); i++) {
        if (!starts_with(*module, kohya_prefixes[i].prefix))
            continue;
        *module += strlen(kohya_prefixes[i].prefix);
        return kohya_prefixes[i].component;
    }
    return NULL;
}
