#include "arch/module_names.h"

#include "arch/names.h"
#include "arch/patterns.h"

#define VIT "vit vit_mae vit_msn deit ijepa vivit beit audio-spectrogram-transformer"
#define DINO "dinov2 dinov2_with_registers"
#define DETR "detr deformable_detr rt_detr rt_detr_v2"

/* Each replaces the first `from` in a name that has been given a dot at its start. */
static const struct renaming {
    const char *from, *to;
    const char
        *types; /* NULL for any model; otherwise their loader does the same, unless `to` is a dot */
    const char *within; /* if set, the name must have this too */
} renamings[] = {
    {".language_model.", "."},
    {".thinker.", "."},
    {"_tower.vision_model.", "_tower."},

    {".block_sparse_moe.", ".mlp."},
    {".w1.", ".gate_proj.", .within = ".experts."},
    {".w2.", ".down_proj.", .within = ".experts."},
    {".w3.", ".up_proj.", .within = ".experts."},
    {".mlp.gate.", ".mlp.router.", "phimoe"},
    {".mlp.input_linear.weight", ".mlp.experts.gate_up_proj", "granitemoe*"},
    {".mlp.output_linear.weight", ".mlp.experts.down_proj", "granitemoe*"},
    {".router.layer.", ".router.", "granitemoe*"},

    {"LayerNorm.gamma", "LayerNorm.weight", "*"},
    {"LayerNorm.beta", "LayerNorm.bias", "*"},
    {"conv.weight_g", "conv.parametrizations.weight.original0", "*"},
    {"conv.weight_v", "conv.parametrizations.weight.original1", "*"},
    {".embed_out.", ".lm_head.", "gpt_neox"},
    {".backbone.", ".", "nemotron_h"},

    {".vit.", ".", VIT},
    {".audio_spectrogram_transformer.", ".", VIT},
    {".encoder.layer.", ".layers.", VIT},
    {".attention.self.", ".attention.attention.", "swin"},
    {".attention.relative_position_bias_", ".relative_position_bias.relative_position_bias_",
     "swin"},
    {".attention.attention.query.", ".attention.q_proj.", VIT " " DINO " swin"},
    {".attention.attention.key.", ".attention.k_proj.", VIT " " DINO " swin"},
    {".attention.attention.value.", ".attention.v_proj.", VIT " " DINO " swin"},
    {".attention.output.dense.", ".attention.o_proj.", VIT " " DINO " swin"},
    {".intermediate.dense.", ".mlp.fc1.", VIT " swin"},
    {".output.dense.", ".mlp.fc2.", VIT " swin"},

    {".backbone.conv_encoder.", ".backbone.", DETR},
    {".out_proj.", ".o_proj.", DETR},
    {".mlp.fc", ".fc", DETR},
};

static bool applies(const struct renaming *rule, const char *name, const char *model_type)
{
    if (rule->within && !strstr(name, rule->within))
        return false;
    return !rule->types || (model_type && matches_any(rule->types, model_type));
}

void buf_replace_first(struct buf *text, const char *from, const char *to)
{
    const char *at = text->failed ? NULL : strstr(text->data, from);
    struct buf changed = {0};
    if (!at)
        return;
    buf_add(&changed, text->data, (size_t)(at - text->data));
    buf_printf(&changed, "%s%s", to, at + strlen(from));
    buf_free(text);
    *text = changed;
}

/* Leaves the name in `text`, after a dot. */
static void rename_modules(struct buf *text, const char *name, const char *model_type,
                           bool only_as_loader)
{
    buf_printf(text, ".%s", name);
    for (size_t i = 0; !text->failed && i < COUNT_OF(renamings); i++) {
        const struct renaming *rule = &renamings[i];
        bool is_loaders = rule->types && !str_eq(rule->to, ".");
        if ((is_loaders || !only_as_loader) && strstr(text->data, rule->from) &&
            applies(rule, text->data, model_type))
            buf_replace_first(text, rule->from, rule->to);
    }
}

void buf_common_name(struct buf *out, const char *name, const char *model_type)
{
    AUTO_BUF struct buf text = {0};
    rename_modules(&text, name, model_type, false);
    out->failed |= text.failed;
    if (!text.failed)
        buf_plain_name(out, text.data + 1, model_type, false);
}

void buf_renamed_modules(struct buf *out, const char *name, const char *model_type)
{
    AUTO_BUF struct buf text = {0};
    rename_modules(&text, name, model_type, true);
    out->failed |= text.failed;
    if (!text.failed)
        buf_str(out, text.data + 1);
}

const struct expert_parameter expert_parameters[] = {
    {"gate_up_proj", 2, {"gate_proj", "up_proj"}, {"w1", "w3"}},
    {"up_proj", 1, {"up_proj"}, {"w3"}},
    {"down_proj", 1, {"down_proj"}, {"w2"}},
    {NULL},
};

bool module_has_experts(const char *module)
{
    return matches_any("~experts", module);
}
