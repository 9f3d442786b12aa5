#include "arch/layer_keys.h"

#include "arch/keys.h"
#include "arch/patterns.h"

#define MLP_TYPES "mlp_layer_types"

/* The first row that matches counts. */
static const struct layer_rule rules[] = {
    {'0', "cla_share_factor", FORM_PHASES, .only_if = "use_cla"},
    {0,
     "*token* mtp_* *_mtp_* *nextn* *_eps* *layerdrop *layer_norm* *layernorm* *layer_scale* "
     "*layerscale* *block_size* block_dim block_ff* block_multiple_of *_per_layer_input "
     "*depthwise* num_adapter_layers num_random_blocks index_*_blocks num_conv_layers "
     "num_feat_extract_layers rescale_every "
     "*_factor "
     "*_section architectures transformers.js_config *_limit *image_size *patch_size "
     "axes_*",
     FORM_HARMLESS},

    {'[',
     "*layer_types layers_block_type layer_type_list attn_type_list indexer_types no_rope_layers "
     "attention_layers attn_layers block_configs compress_ratios moe_layer_freq *_pattern "
     "*_per_layer layer_rope_theta *swiglu_limit* *intermediate_size *_heads attention_window "
     "sliding_windows ffn_multipliers qkv_multipliers num_experts moe_topk num_shared_expert",
     FORM_LIST},
    {'[', "block_types", FORM_CYCLE},
    {'"', "hybrid_override_pattern index_topk_pattern", FORM_LETTERS},
    {'[',
     "mlp_only_layers moe_layers cross_attention_layers full_attn_idxs attn_layer_indices "
     "fullatt_block_indexes global_attn_indexes window_block_ind*s residual_block_indices "
     "local_layer_ids rope_scaling_layers dual_attention_layers",
     FORM_NUMBERS},
    {'[', "kda_layers full_attn_layers", FORM_NUMBERS, .first = 1},
    {'{', "per_layer_config " PRUNED_HEADS_KEY, FORM_MAP},
    {'0',
     "first_k_dense_replace num_dense_layers n_dense_layers num_dense_blocks num_hash_layers "
     "dense_mlp_idx moe_layer_start_index",
     FORM_FIRST, .instead = MLP_TYPES},
    {'0', "max_window_layers", FORM_FIRST, .instead = LAYER_TYPES_KEY,
     .only_if = "use_sliding_window"},
    {'0', "moe_layer_end_index", FORM_FIRST, .first = 1},
    {'0', SHARED_KV_KEY, FORM_LAST},
    {'0', "*sliding_window_pattern full_attention_interval layer_group_size", FORM_PERIOD,
     .first = 1, .instead = LAYER_TYPES_KEY},
    {'0', "no_rope_layer_interval nope_layer_interval", FORM_PERIOD, .first = 1,
     .instead = "no_rope_layers"},
    {'0', "interleave_moe_layer_step", FORM_PERIOD, .first = 1, .instead = "moe_layers"},
    {'0', "decoder_sparse_step moe_layer_interval", FORM_PERIOD, .first = 1},
    {'0', "moe_layer_freq", FORM_PERIOD, .instead = MLP_TYPES},
    {'0', "attn_layer_period", FORM_PERIOD, .other = "attn_layer_offset"},
    {'0', "expert_layer_period", FORM_PERIOD, .other = "expert_layer_offset"},
    {'0', "attn_layer_offset expert_layer_offset", FORM_HARMLESS},
    {'0', "global_att*n_every_n_layers layer_switch", FORM_PHASES, .instead = LAYER_TYPES_KEY},
    {'0', "cross_attention_frequency cross_layer_interval", FORM_PHASES},
    {'"', "sliding_window_pattern", FORM_UNKNOWN, .instead = LAYER_TYPES_KEY},

    {'[', "deepstack_visual_indexes intermediate_layers_indices", FORM_TAPS},
    {0, "vision_feature_layer", FORM_TAPS, .first = 1},
    {'[', "attention_types", FORM_RUNS, .other = "attention_layers"},
    {'0', "scale_depth", FORM_DEPTH_SCALE},
    {'t', "scale_attn_by_inverse_layer_idx", FORM_BY_NUMBER},

    {'t', "use_weighted_layer_sum", FORM_UNKNOWN},
    {'t', "*", FORM_HARMLESS},
    {'"', "*pattern* *layers*", FORM_UNKNOWN},
    {'"', "*", FORM_HARMLESS},
    {0,
     "*layer* *block* *every* *interval* *period* *pattern* *_idxs *_indices *_indexes *_freq "
     "*sparse_step out_features",
     FORM_UNKNOWN},
};

const struct layer_rule *layer_rule_of(const char *key, char value)
{
    if (is_digit(value) || value == '-')
        value = '0';
    for (const struct layer_rule *rule = rules; rule < rules + COUNT_OF(rules); rule++)
        if ((!rule->value || rule->value == value) && matches_any(rule->keys, key))
            return rule;
    return NULL;
}

#define FULL "\"full_attention\""
#define SLIDING "\"sliding_attention\""

const struct implied_list implied_lists[] = {
    {"gemma2 gpt_oss vaultgemma t5_gemma_module", LAYER_TYPES_KEY, NULL, 2, 1, FULL, SLIDING},
    {"gemma3_text", LAYER_TYPES_KEY, "sliding_window_pattern", 6, 1, FULL, SLIDING},
    {"gemma3n_text", LAYER_TYPES_KEY, NULL, 5, 1, FULL, SLIDING},
    {"cohere2 exaone4", LAYER_TYPES_KEY, "sliding_window_pattern", 4, 1, FULL, SLIDING},
    {"olmo3", LAYER_TYPES_KEY, NULL, 4, 1, FULL, SLIDING},
    {"modernbert*", LAYER_TYPES_KEY, "global_attn_every_n_layers", 3, 0, FULL, SLIDING},
    {"qwen3_next qwen3_5*_text", LAYER_TYPES_KEY, "full_attention_interval", 4, 1, FULL,
     "\"linear_attention\""},
    {"smollm3 llama4_text", "no_rope_layers", "no_rope_layer_interval", 4, 1, "0", "1"},
    {NULL},
};

bool key_counts_layers(const char *key)
{
    return key_role(key) == KEY_LAYERS ||
           matches_any("*coder_num_hidden_layers conf_num_hidden_layers num_blocks layers", key);
}

bool key_is_apart_from_layers(const char *key)
{
    return matches_any("_* *token* *vocab* *label* *dtype *_version architectures auto_map tie_* "
                       "use_cache *drop* initializer_* output_* return_* *_loss* *_positions "
                       "max_position_embeddings max_length min_length max_window_layers n_ctx "
                       "pretraining_tp unsloth_* *nextn* mtp_* *_mtp_* do_sample temperature top_p "
                       "top_k *_penalty num_beams cache_implementation gradient_checkpointing "
                       "problem_type final_logit_softcapping",
                       key);
}
