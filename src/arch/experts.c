#include "arch/experts.h"

#include "arch/patterns.h"

#define HOLDERS "experts.* switch_mlp.* input_linear.* output_linear.* ffn_*_exps.*"

size_t mixture_prefix_length(const char *name)
{
    for (const char *dot = name; (dot = strchr(dot, '.')); dot++)
        if (dot[1] && strchr("esiof", dot[1]) && matches_any(HOLDERS, dot + 1) &&
            (!strstr(dot, "put_linear.") || strstr(name, "moe.")))
            return (size_t)(dot + 1 - name);
    return 0;
}

enum expert_role expert_role_of(const char *rest)
{
    if (starts_with(rest, EXPERTS_PART ".") && is_digit(rest[strlen(EXPERTS_PART ".")]))
        return EXPERT_ONE;
    if (matches_any(HOLDERS, rest))
        return EXPERT_ALL;
    if (matches_any("share* router.scale router.norm.* *_latent_proj.* *norm.* ffn_gate_inp.scale",
                    rest))
        return EXPERT_APART;
    if (matches_any("gate.* router.* *e_score_correction_bias *expert_bias router_bias gate_weight "
                    "ffn_gate_inp.* exp_probs_b.*",
                    rest))
        return EXPERT_ROUTER;
    return EXPERT_NONE;
}

static const struct expert_layout layouts[] = {
    {"qwen2_moe qwen3_moe qwen3_next qwen3_5_moe_text qwen3_omni_moe* afmoe deepseek_v2 "
     "deepseek_v3 "
     "deepseek_v32 dots1 ernie4_5_moe glm4_moe glm4_moe_lite glm_moe_dsa glm4v_moe_text solar_open "
     "hunyuan_v1_moe flex_olmo olmoe exaone_moe cohere2_moe jamba mellum laguna mimo_v2_flash",
     {"gate_proj", "up_proj", "down_proj"}},
    {"mixtral minimax minimax_m2", {"w1", "w3", "w2"}, {"block_sparse_moe", "mlp"}},
    {"phimoe", {"w1", "w3", "w2"}, {"block_sparse_moe", "mlp"}, {"gate", "router"}},
    {"lfm2_moe", {"w1", "w3", "w2"}},
    {"nemotron_h", {NULL, "up_proj", "down_proj"}},
};

const struct expert_layout *expert_layout_of(const char *type, const char *name)
{
    if (!type || !*type)
        type = strstr(name, "block_sparse_moe.")            ? "mixtral"
               : matches_any("*.experts.*.w*.weight", name) ? "lfm2_moe"
                                                            : "qwen2_moe";
    for (const struct expert_layout *row = layouts; row < layouts + COUNT_OF(layouts); row++)
        if (matches_any(row->types, type))
            return row;
    return NULL;
}
