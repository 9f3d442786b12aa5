#include "arch/module_names.h"

#include "arch/names.h"
#include "arch/patterns.h"

#define VIT "vit vit_mae vit_msn deit ijepa vivit beit audio-spectrogram-transformer"
#define DINO "dinov2 dinov2_with_registers"
#define DETR "detr deformable_detr rt_detr rt_detr_v2"

/* Each replaces the first `from` in a name that has been given a dot at its start. */
static const struct renaming {
    const char *from, *to;
    const char *types;  /* NULL for any model */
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

    {".embed_out.", ".lm_head.", "gpt_neox"},
    {".backbone.", ".", "nemotron_h"},

    {".vit.", ".", VIT},
    {".audio_spectrogram_transformer.", ".", VIT},
    {".encoder.layer.", ".layers.", VIT},
    {".attention.self.", ".attention.attention.", "swin"},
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

void buf_common_name(struct buf *out, const char *name, const char *model_type)
{
    AUTO_BUF struct buf text = {0};
    buf_printf(&text, ".%s", name);
    for (size_t i = 0; !text.failed && i < COUNT_OF(renamings); i++) {
        const struct renaming *rule = &renamings[i];
        const char *at = strstr(text.data, rule->from);
        if (!at || !applies(rule, text.data, model_type))
            continue;
        struct buf renamed = {0};
        buf_add(&renamed, text.data, (size_t)(at - text.data));
        buf_printf(&renamed, "%s%s", rule->to, at + strlen(rule->from));
        buf_free(&text);
        text = renamed;
    }
    out->failed |= text.failed;
    if (!text.failed)
        buf_plain_name(out, text.data + 1, model_type, false);
}

bool is_renamed_by_type(const char *name, const char *model_type)
{
    for (const struct renaming *rule = renamings; rule < renamings + COUNT_OF(renamings); rule++)
        if (rule->types && !str_eq(rule->to, ".") && applies(rule, name, model_type) &&
            (strstr(name, rule->from) || starts_with(name, rule->from + 1)))
            return true;
    return model_type && matches_any("granitemoe* phimoe nemotron_h", model_type) &&
           matches_any("*.block_sparse_moe.* backbone.*", name);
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
