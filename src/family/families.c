/* The tables. The settings' defaults are those of transformers' classes. */
#include "family/gemma4.h"

// clang-format off
#define JSON(...) #__VA_ARGS__

/* Settings */

#define SHARED_SETTINGS \
    {HP_LAYERS,       "num_hidden_layers",       "block_count"}, \
    {HP_CONTEXT,      "max_position_embeddings", "context_length"}, \
    {HP_VOCABULARY,   "vocab_size",              "vocab_size"}, \
    {HP_WIDTH,        "hidden_size",             "embedding_length"}, \
    {HP_HEADS,        "num_attention_heads",     "attention.head_count"}

static const struct setting_rule usual_settings[] = {
    SHARED_SETTINGS,
    {HP_FFN,          "intermediate_size",       "feed_forward_length", OR_ZERO},
    {HP_KV_HEADS,     "num_key_value_heads",     "attention.head_count_kv", OR_ZERO},
    {HP_HEAD,         "head_dim",                "attention.key_length", OR_ZERO},
    {HP_HEAD,         NULL,                      "attention.value_length", OR_ZERO},
    {HP_EPSILON,      "rms_norm_eps",            "attention.layer_norm_rms_epsilon"},
    {0},
};

static const struct setting_rule bias_settings[] = {
    {HP_ATTENTION_BIAS, "attention_bias", "blk.0.attn_q.bias"},
    {HP_MLP_BIAS,       "mlp_bias",       "blk.0.ffn_up.bias"},
    {0},
};

static const struct setting_rule unsaved_window[] = {
    {HP_WINDOW, "sliding_window", NULL, OR_NULL},
    {0},
};

static const struct setting_rule optional_window[] = {
    {HP_WINDOW, "sliding_window", "attention.sliding_window", OR_NULL},
    {0},
};

static const struct setting_rule window[] = {
    {HP_WINDOW, "sliding_window", "attention.sliding_window"},
    {0},
};

static const struct setting_rule expert_settings[] = {
    {HP_EXPERTS,      "num_local_experts",   "expert_count"},
    {HP_EXPERTS_USED, "num_experts_per_tok", "expert_used_count"},
    {HP_EXPERT_FFN,   "intermediate_size",   "feed_forward_length"},
    {HP_EXPERT_FFN,   NULL,                  "expert_feed_forward_length", OR_ZERO},
    {0},
};

static const struct setting_rule qwen_expert_settings[] = {
    {HP_EXPERTS,      "num_experts",           "expert_count"},
    {HP_EXPERTS,      "num_local_experts",     NULL},
    {HP_EXPERTS_USED, "num_experts_per_tok",   "expert_used_count"},
    {HP_EXPERT_FFN,   "moe_intermediate_size", "expert_feed_forward_length"},
    {0},
};

static const struct setting_rule shared_expert_settings[] = {
    {HP_SHARED_FFN, "shared_expert_intermediate_size", "expert_shared_feed_forward_length"},
    {0},
};

static const struct setting_rule linear_settings[] = {
    {HP_CONV_KERNEL,      "linear_conv_kernel_dim", "ssm.conv_kernel"},
    {HP_LINEAR_HEAD,      "linear_key_head_dim",    "ssm.state_size"},
    {HP_LINEAR_HEAD,      "linear_value_head_dim",  NULL},
    {HP_LINEAR_KEY_HEADS, "linear_num_key_heads",   "ssm.group_count"},
    {HP_LINEAR_HEADS,     "linear_num_value_heads", "ssm.time_step_rank"},
    {HP_LINEAR_VALUES,    NULL,                     "ssm.inner_size"},
    {0},
};

static const struct setting_rule gemma2_settings[] = {
    {HP_QUERY_SCALAR,  "query_pre_attn_scalar",   NULL},
    {HP_ATTENTION_CAP, "attn_logit_softcapping",  "attn_logit_softcapping"},
    {HP_FINAL_CAP,     "final_logit_softcapping", "final_logit_softcapping"},
    {0},
};

static const struct setting_rule gemma3_settings[] = {
    {HP_QUERY_SCALAR, "query_pre_attn_scalar",   NULL},
    {HP_FINAL_CAP,    "final_logit_softcapping", "final_logit_softcapping", OR_NULL},
    {0},
};

static const struct setting_rule gemma4_settings[] = {
    SHARED_SETTINGS,
    {HP_FFN,            "intermediate_size",           NULL},
    {HP_LAYER_FFN,      NULL,                          "feed_forward_length"},
    {HP_KV_HEADS,       "num_key_value_heads",         NULL},
    {HP_LAYER_KV_HEADS, NULL,                          "attention.head_count_kv"},
    {HP_HEAD,           "head_dim",                    "attention.key_length_swa"},
    {HP_HEAD,           NULL,                          "attention.value_length_swa"},
    {HP_HEAD,           NULL,                          "rope.dimension_count_swa"},
    {HP_FULL_HEAD,      "global_head_dim",             "attention.key_length"},
    {HP_FULL_HEAD,      NULL,                          "attention.value_length"},
    {HP_EPSILON,        "rms_norm_eps",                "attention.layer_norm_rms_epsilon"},
    {HP_FINAL_CAP,      "final_logit_softcapping",     "final_logit_softcapping", OR_NULL},
    {HP_LAYER_INPUT,    "hidden_size_per_layer_input", "embedding_length_per_layer_input", OR_ZERO},
    {HP_SHARED_LAYERS,  "num_kv_shared_layers",        "attention.shared_kv_layers", OR_ZERO},
    {HP_EXPERTS,        "num_experts",                 "expert_count", OR_NULL},
    {HP_EXPERTS_USED,   "top_k_experts",               "expert_used_count", OR_NULL},
    {HP_EXPERT_FFN,     "moe_intermediate_size",       "expert_feed_forward_length", OR_NULL},
    {HP_IS_LOCAL,       NULL,                          "attention.sliding_window_pattern"},
    {HP_KEYS_ARE_VALUES, "attention_k_eq_v"},
    {HP_DOUBLE_FFN,     "use_double_wide_mlp"},
    {0},
};

static const struct setting_rule gpt2_settings[] = {
    {HP_LAYERS,     "n_layer",            "block_count"},
    {HP_CONTEXT,    "n_positions",        "context_length"},
    {HP_VOCABULARY, "vocab_size",         "vocab_size"},
    {HP_WIDTH,      "n_embd",             "embedding_length"},
    {HP_HEADS,      "n_head",             "attention.head_count"},
    {HP_FFN,        "n_inner",            "feed_forward_length", OR_ZERO},
    {HP_EPSILON,    "layer_norm_epsilon", "attention.layer_norm_epsilon"},
    {0},
};

static const struct setting_rule bert_settings[] = {
    SHARED_SETTINGS,
    {HP_FFN,         "intermediate_size", "feed_forward_length"},
    {HP_EPSILON,     "layer_norm_eps",    "attention.layer_norm_epsilon"},
    {HP_TOKEN_TYPES, "type_vocab_size",   NULL},
    {0},
};

/* Tensors */

#define WEIGHT(name, gguf, ...) {name ".weight", gguf ".weight", __VA_ARGS__}
#define BIAS(name, gguf, ...) {name ".bias", gguf ".bias", __VA_ARGS__}
#define NORM(name, gguf, changes) WEIGHT(name, gguf, {HP_WIDTH}, changes)
#define LAYER_NORM(name, gguf) \
    WEIGHT(name, gguf, {HP_WIDTH}, .also = name ".gamma"), \
    BIAS(name, gguf, {HP_WIDTH}, .also = name ".beta")
#define LINEAR(name, gguf, rows, columns) \
    WEIGHT(name, gguf, {rows, columns}), BIAS(name, gguf, {rows})
#define CONV1D(name, gguf, rows, columns) \
    WEIGHT(name, gguf, {columns, rows}, TRANSPOSED), BIAS(name, gguf, {rows})
#define EMBEDDING(name) WEIGHT(name, "token_embd", {HP_VOCABULARY, HP_WIDTH})
#define HEAD WEIGHT("lm_head", "output", {HP_VOCABULARY, HP_WIDTH}, AS_IT_IS, HP_UNTIED)

static const struct tensor_rule usual_top[] = {
    EMBEDDING("embed_tokens"), NORM("norm", "output_norm", AS_IT_IS), HEAD, {0},
};

static const struct tensor_rule shifted_top[] = {
    EMBEDDING("embed_tokens"), NORM("norm", "output_norm", PLUS_ONE), HEAD, {0},
};

static const struct tensor_rule usual_norms[] = {
    NORM("input_layernorm",          "attn_norm", AS_IT_IS),
    NORM("post_attention_layernorm", "ffn_norm",  AS_IT_IS),
    {0},
};

#define ATTENTION(queries, changes, only_if) \
    WEIGHT("self_attn.q_proj", "attn_q",      {queries, HP_WIDTH},    changes,  only_if), \
    WEIGHT("self_attn.k_proj", "attn_k",      {HP_KEYS, HP_WIDTH},    changes,  only_if), \
    WEIGHT("self_attn.v_proj", "attn_v",      {HP_KEYS, HP_WIDTH},    AS_IT_IS, only_if), \
    WEIGHT("self_attn.o_proj", "attn_output", {HP_WIDTH, HP_QUERIES}, AS_IT_IS, only_if)
#define QKV_BIASES(changes, only_if) \
    BIAS("self_attn.q_proj", "attn_q", {HP_QUERIES}, changes,  only_if), \
    BIAS("self_attn.k_proj", "attn_k", {HP_KEYS},    changes,  only_if), \
    BIAS("self_attn.v_proj", "attn_v", {HP_KEYS},    AS_IT_IS, only_if)
#define QK_NORMS(changes, only_if) \
    WEIGHT("self_attn.q_norm", "attn_q_norm", {HP_HEAD}, changes, only_if), \
    WEIGHT("self_attn.k_norm", "attn_k_norm", {HP_HEAD}, changes, only_if)

static const struct tensor_rule usual_attention[] = {ATTENTION(HP_QUERIES, AS_IT_IS, HP_NONE), {0}};
static const struct tensor_rule qkv_biases[] = {QKV_BIASES(AS_IT_IS, HP_NONE), {0}};
static const struct tensor_rule qk_norms[] = {QK_NORMS(AS_IT_IS, HP_NONE), {0}};
static const struct tensor_rule shifted_qk_norms[] = {QK_NORMS(PLUS_ONE, HP_NONE), {0}};

static const struct tensor_rule llama_attention[] = {
    ATTENTION(HP_QUERIES, ROTARY_PAIRS, HP_NONE),
    QKV_BIASES(ROTARY_PAIRS, HP_ATTENTION_BIAS),
    BIAS("self_attn.o_proj", "attn_output", {HP_WIDTH}, AS_IT_IS, HP_ATTENTION_BIAS),
    {0},
};

static const struct tensor_rule usual_mlp[] = {
    WEIGHT("mlp.gate_proj", "ffn_gate", {HP_LAYER_FFN, HP_WIDTH}),
    WEIGHT("mlp.up_proj",   "ffn_up",   {HP_LAYER_FFN, HP_WIDTH}),
    WEIGHT("mlp.down_proj", "ffn_down", {HP_WIDTH, HP_LAYER_FFN}),
    BIAS("mlp.gate_proj",   "ffn_gate", {HP_FFN},   AS_IT_IS, HP_MLP_BIAS),
    BIAS("mlp.up_proj",     "ffn_up",   {HP_FFN},   AS_IT_IS, HP_MLP_BIAS),
    BIAS("mlp.down_proj",   "ffn_down", {HP_WIDTH}, AS_IT_IS, HP_MLP_BIAS),
    {0},
};

#define EXPERTS(block, gate, up, down) \
    WEIGHT(block ".gate", "ffn_gate_inp", {HP_EXPERTS, HP_WIDTH}, .also = "mlp.gate.weight"), \
    WEIGHT(block ".experts.*." gate, "ffn_gate_exps", {HP_EXPERT_FFN, HP_WIDTH}, \
           STACKED | FIRST_HALF, .also = "mlp.experts.gate_up_proj"), \
    WEIGHT(block ".experts.*." up, "ffn_up_exps", {HP_EXPERT_FFN, HP_WIDTH}, \
           STACKED | SECOND_HALF, .also = "mlp.experts.gate_up_proj"), \
    WEIGHT(block ".experts.*." down, "ffn_down_exps", {HP_WIDTH, HP_EXPERT_FFN}, \
           STACKED, .also = "mlp.experts.down_proj")

static const struct tensor_rule mixtral_experts[] = {
    EXPERTS("block_sparse_moe", "w1", "w3", "w2"), {0},
};

static const struct tensor_rule qwen_experts[] = {
    EXPERTS("mlp", "gate_proj", "up_proj", "down_proj"), {0},
};

static const struct tensor_rule shared_expert[] = {
    WEIGHT("mlp.shared_expert_gate",      "ffn_gate_inp_shexp", {HP_ONE, HP_WIDTH}),
    WEIGHT("mlp.shared_expert.gate_proj", "ffn_gate_shexp",     {HP_SHARED_FFN, HP_WIDTH}),
    WEIGHT("mlp.shared_expert.up_proj",   "ffn_up_shexp",       {HP_SHARED_FFN, HP_WIDTH}),
    WEIGHT("mlp.shared_expert.down_proj", "ffn_down_shexp",     {HP_WIDTH, HP_SHARED_FFN}),
    {0},
};

#define GEMMA_NORMS(changes) \
    NORM("input_layernorm",            "attn_norm",           changes), \
    NORM("post_attention_layernorm",   "post_attention_norm", changes), \
    NORM("pre_feedforward_layernorm",  "ffn_norm",            changes), \
    NORM("post_feedforward_layernorm", "post_ffw_norm",       changes)

static const struct tensor_rule gemma_norms[] = {GEMMA_NORMS(PLUS_ONE), {0}};

static const struct tensor_rule gemma4_top[] = {
    WEIGHT("embed_tokens_per_layer",     "per_layer_token_embd", {HP_VOCABULARY, HP_LAYER_INPUTS}, AS_IT_IS, HP_LAYER_INPUT),
    WEIGHT("per_layer_model_projection", "per_layer_model_proj", {HP_LAYER_INPUTS, HP_WIDTH},      AS_IT_IS, HP_LAYER_INPUT),
    WEIGHT("per_layer_projection_norm",  "per_layer_proj_norm",  {HP_LAYER_INPUT},                 AS_IT_IS, HP_LAYER_INPUT),
    {0},
};

static const struct tensor_rule gemma4_layer[] = {
    GEMMA_NORMS(AS_IT_IS),
    {"layer_scalar", "layer_output_scale.weight", {HP_ONE}},
    WEIGHT("self_attn.q_proj", "attn_q",      {HP_QUERIES, HP_WIDTH}),
    WEIGHT("self_attn.q_norm", "attn_q_norm", {HP_LAYER_HEAD}),
    WEIGHT("self_attn.k_proj", "attn_k",      {HP_KEYS, HP_WIDTH}, AS_IT_IS, HP_HAS_KEYS),
    WEIGHT("self_attn.k_norm", "attn_k_norm", {HP_LAYER_HEAD},     AS_IT_IS, HP_HAS_KEYS),
    WEIGHT("self_attn.v_proj", "attn_v",      {HP_KEYS, HP_WIDTH}, AS_IT_IS, HP_HAS_VALUES),
    WEIGHT("self_attn.o_proj", "attn_output", {HP_WIDTH, HP_QUERIES}),
    WEIGHT("per_layer_input_gate",      "inp_gate",  {HP_LAYER_INPUT, HP_WIDTH}, AS_IT_IS, HP_LAYER_INPUT),
    WEIGHT("per_layer_projection",      "proj",      {HP_WIDTH, HP_LAYER_INPUT}, AS_IT_IS, HP_LAYER_INPUT),
    WEIGHT("post_per_layer_input_norm", "post_norm", {HP_WIDTH},                 AS_IT_IS, HP_LAYER_INPUT),
    WEIGHT("post_feedforward_layernorm_1", "post_ffw_norm_1", {HP_WIDTH},             AS_IT_IS, HP_EXPERTS),
    WEIGHT("pre_feedforward_layernorm_2",  "pre_ffw_norm_2",  {HP_WIDTH},             AS_IT_IS, HP_EXPERTS),
    WEIGHT("post_feedforward_layernorm_2", "post_ffw_norm_2", {HP_WIDTH},             AS_IT_IS, HP_EXPERTS),
    WEIGHT("router.proj",                  "ffn_gate_inp",    {HP_EXPERTS, HP_WIDTH}, AS_IT_IS, HP_EXPERTS),
    {"router.scale",            "ffn_gate_inp.scale",      {HP_WIDTH},                                AS_IT_IS, HP_EXPERTS},
    {"router.per_expert_scale", "ffn_down_exps.scale",     {HP_EXPERTS},                              AS_IT_IS, HP_EXPERTS},
    {"experts.gate_up_proj",    "ffn_gate_up_exps.weight", {HP_EXPERTS, HP_TWO_EXPERT_FFN, HP_WIDTH}, AS_IT_IS, HP_EXPERTS},
    {"experts.down_proj",       "ffn_down_exps.weight",    {HP_EXPERTS, HP_WIDTH, HP_EXPERT_FFN},     AS_IT_IS, HP_EXPERTS},
    {0},
};

static const struct tensor_rule phi3_layer[] = {
    WEIGHT("self_attn.qkv_proj", "attn_qkv",    {HP_QKV, HP_WIDTH}),
    WEIGHT("self_attn.o_proj",   "attn_output", {HP_WIDTH, HP_QUERIES}),
    WEIGHT("mlp.gate_up_proj",   "ffn_up",      {HP_TWO_FFN, HP_WIDTH}),
    WEIGHT("mlp.down_proj",      "ffn_down",    {HP_WIDTH, HP_FFN}),
    {0},
};

static const struct tensor_rule qwen35_layer[] = {
    NORM("input_layernorm",          "attn_norm",           PLUS_ONE),
    NORM("post_attention_layernorm", "post_attention_norm", PLUS_ONE),
    ATTENTION(HP_GATED_QUERIES, AS_IT_IS, HP_IS_FULL),
    QK_NORMS(PLUS_ONE, HP_IS_FULL),
    WEIGHT("linear_attn.in_proj_qkv", "attn_qkv",   {HP_LINEAR_QKV, HP_WIDTH},               VALUE_ROWS,    HP_IS_LOCAL),
    WEIGHT("linear_attn.in_proj_z",   "attn_gate",  {HP_LINEAR_VALUES, HP_WIDTH},            VALUE_ROWS,    HP_IS_LOCAL),
    WEIGHT("linear_attn.in_proj_a",   "ssm_alpha",  {HP_LINEAR_HEADS, HP_WIDTH},             VALUE_ROWS,    HP_IS_LOCAL),
    WEIGHT("linear_attn.in_proj_b",   "ssm_beta",   {HP_LINEAR_HEADS, HP_WIDTH},             VALUE_ROWS,    HP_IS_LOCAL),
    WEIGHT("linear_attn.conv1d",      "ssm_conv1d", {HP_LINEAR_QKV, HP_ONE, HP_CONV_KERNEL}, VALUE_ROWS,    HP_IS_LOCAL),
    WEIGHT("linear_attn.norm",        "ssm_norm",   {HP_LINEAR_HEAD},                        AS_IT_IS,      HP_IS_LOCAL),
    WEIGHT("linear_attn.out_proj",    "ssm_out",    {HP_WIDTH, HP_LINEAR_VALUES},            VALUE_COLUMNS, HP_IS_LOCAL),
    {"linear_attn.dt_bias", "ssm_dt.bias", {HP_LINEAR_HEADS}, VALUE_ROWS,             HP_IS_LOCAL},
    {"linear_attn.A_log",   "ssm_a",       {HP_LINEAR_HEADS}, MINUS_EXP | VALUE_ROWS, HP_IS_LOCAL},
    {0},
};

static const struct tensor_rule gpt_oss_layer[] = {
    NORM("input_layernorm",          "attn_norm",           AS_IT_IS),
    NORM("post_attention_layernorm", "post_attention_norm", AS_IT_IS),
    BIAS("self_attn.o_proj", "attn_output", {HP_WIDTH}),
    {"self_attn.sinks", "attn_sinks.weight", {HP_HEADS}},
    LINEAR("mlp.router", "ffn_gate_inp", HP_EXPERTS, HP_WIDTH),
    {"mlp.experts.gate_up_proj",      "ffn_gate_exps.weight", {HP_EXPERTS, HP_WIDTH, HP_TWO_FFN}, TRANSPOSED | EVEN_ROWS},
    {"mlp.experts.gate_up_proj",      "ffn_up_exps.weight",   {HP_EXPERTS, HP_WIDTH, HP_TWO_FFN}, TRANSPOSED | ODD_ROWS},
    {"mlp.experts.gate_up_proj_bias", "ffn_gate_exps.bias",   {HP_EXPERTS, HP_TWO_FFN},           EVEN_ROWS},
    {"mlp.experts.gate_up_proj_bias", "ffn_up_exps.bias",     {HP_EXPERTS, HP_TWO_FFN},           ODD_ROWS},
    {"mlp.experts.down_proj",         "ffn_down_exps.weight", {HP_EXPERTS, HP_FFN, HP_WIDTH},     TRANSPOSED},
    {"mlp.experts.down_proj_bias",    "ffn_down_exps.bias",   {HP_EXPERTS, HP_WIDTH}},
    {0},
};

static const struct tensor_rule gpt2_top[] = {
    EMBEDDING("wte"),
    WEIGHT("wpe", "position_embd", {HP_CONTEXT, HP_WIDTH}),
    LAYER_NORM("ln_f", "output_norm"),
    HEAD,
    {0},
};

static const struct tensor_rule gpt2_layer[] = {
    LAYER_NORM("ln_1", "attn_norm"),
    LAYER_NORM("ln_2", "ffn_norm"),
    CONV1D("attn.c_attn", "attn_qkv",    HP_QKV,   HP_WIDTH),
    CONV1D("attn.c_proj", "attn_output", HP_WIDTH, HP_WIDTH),
    CONV1D("mlp.c_fc",    "ffn_up",      HP_FFN,   HP_WIDTH),
    CONV1D("mlp.c_proj",  "ffn_down",    HP_WIDTH, HP_FFN),
    {0},
};

static const struct tensor_rule bert_top[] = {
    EMBEDDING("embeddings.word_embeddings"),
    WEIGHT("embeddings.position_embeddings",   "position_embd", {HP_CONTEXT, HP_WIDTH}),
    WEIGHT("embeddings.token_type_embeddings", "token_types",   {HP_TOKEN_TYPES, HP_WIDTH}),
    LAYER_NORM("embeddings.LayerNorm", "token_embd_norm"),
    {0},
};

static const struct tensor_rule bert_layer[] = {
    LINEAR("attention.self.query",   "attn_q",      HP_WIDTH, HP_WIDTH),
    LINEAR("attention.self.key",     "attn_k",      HP_WIDTH, HP_WIDTH),
    LINEAR("attention.self.value",   "attn_v",      HP_WIDTH, HP_WIDTH),
    LINEAR("attention.output.dense", "attn_output", HP_WIDTH, HP_WIDTH),
    LINEAR("intermediate.dense",     "ffn_up",      HP_FFN,   HP_WIDTH),
    LINEAR("output.dense",           "ffn_down",    HP_WIDTH, HP_FFN),
    LAYER_NORM("attention.output.LayerNorm", "attn_output_norm"),
    LAYER_NORM("output.LayerNorm",           "layer_output_norm"),
    {0},
};

/* Families. Of those that share an architecture, the way back takes the first that fits. */

#define USUAL_NAMES .prefix = "model.", .stack = "layers."
#define USUAL_ROPES (1 << ROPE_PLAIN | 1 << ROPE_LINEAR | 1 << ROPE_YARN)
#define LLAMA_ROPES (USUAL_ROPES | 1 << ROPE_LLAMA3 | 1 << ROPE_LONG)
#define SILU JSON({"hidden_act": ["silu", "swish"]})
#define GEMMA_FIXED JSON({"hidden_activation": ["gelu_pytorch_tanh", "gelu_new"], \
                          "use_bidirectional_attention": [false, null]})
#define QWEN_HARMLESS "sliding_window max_window_layers"
#define QWEN35_FIXED JSON({"hidden_act": ["silu", "swish"], "attn_output_gate": [true], \
                           "output_gate_type": ["swish", "silu"], "norm_topk_prob": [true]})
#define QWEN35_DEFAULTS JSON({"head_dim": 256, "rms_norm_eps": 1e-6, "partial_rotary_factor": 0.25})
#define QWEN35_LAYERS .traits = TRAIT_PARTIAL_ROPE | TRAIT_ROPE_SECTIONS, .ropes = USUAL_ROPES, \
    .local_type = "linear_attention", .period_setting = "full_attention_interval", \
    .period_key = "full_attention_interval", .period = 4
#define SLIDING(usual) .local_type = "sliding_attention", \
    .period_key = "attention.sliding_window_pattern", .period = (usual)

const struct model_family model_families[] = {
    {"llama", "llama", "LlamaForCausalLM LLaMAForCausalLM LlamaModel",
     .defaults = JSON({"rms_norm_eps": 1e-6, "max_position_embeddings": 2048}),
     .fixed = SILU,
     .harmless = "is_llama_config sliding_window",
     .settings = {usual_settings, bias_settings},
     USUAL_NAMES, .top = {usual_top}, .layer = {usual_norms, llama_attention, usual_mlp},
     .ropes = LLAMA_ROPES},

    {"llama", "mistral ministral mistral3",
     "MistralForCausalLM MistralModel MinistralForCausalLM Mistral3ForConditionalGeneration",
     .defaults = JSON({"rms_norm_eps": 1e-6, "sliding_window": 4096, "num_key_value_heads": 8}),
     .fixed = SILU,
     .settings = {usual_settings, unsaved_window},
     USUAL_NAMES, .top = {usual_top}, .layer = {usual_norms, llama_attention, usual_mlp},
     .traits = TRAIT_NO_WINDOW, .ropes = LLAMA_ROPES},

    {"llama", "mixtral", "MixtralForCausalLM",
     .defaults = JSON({"rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_key_value_heads": 8}),
     .fixed = SILU,
     .settings = {usual_settings, unsaved_window, expert_settings},
     USUAL_NAMES, .top = {usual_top}, .layer = {usual_norms, llama_attention, mixtral_experts},
     .traits = TRAIT_NO_WINDOW, .ropes = LLAMA_ROPES},

    {"qwen2", "qwen2", "Qwen2ForCausalLM Qwen2Model",
     .defaults = JSON({"rms_norm_eps": 1e-6}),
     .fixed = SILU, .harmless = QWEN_HARMLESS,
     .settings = {usual_settings},
     USUAL_NAMES, .top = {usual_top}, .layer = {usual_norms, usual_attention, qkv_biases, usual_mlp},
     .traits = TRAIT_SQUARE, .ropes = USUAL_ROPES},

    {"qwen3", "qwen3", "Qwen3ForCausalLM Qwen3Model",
     .defaults = JSON({"rms_norm_eps": 1e-6, "head_dim": 128}),
     .fixed = SILU, .harmless = QWEN_HARMLESS,
     .settings = {usual_settings},
     USUAL_NAMES, .top = {usual_top}, .layer = {usual_norms, usual_attention, qk_norms, usual_mlp},
     .ropes = USUAL_ROPES},

    {"qwen3moe", "qwen3_moe", "Qwen3MoeForCausalLM",
     .defaults = JSON({"rms_norm_eps": 1e-6, "norm_topk_prob": false}),
     .fixed = JSON({"hidden_act": ["silu", "swish"], "norm_topk_prob": [true],
                    "decoder_sparse_step": [1]}),
     .harmless = QWEN_HARMLESS " shared_expert_intermediate_size use_qk_norm",
     .settings = {usual_settings, qwen_expert_settings},
     USUAL_NAMES, .top = {usual_top}, .layer = {usual_norms, usual_attention, qk_norms, qwen_experts},
     .ropes = USUAL_ROPES},

    {"qwen35", "qwen3_5_text qwen3_5", "Qwen3_5ForCausalLM Qwen3_5ForConditionalGeneration",
     .defaults = QWEN35_DEFAULTS, .fixed = QWEN35_FIXED, .harmless = "mtp_* mamba_ssm_dtype",
     .settings = {usual_settings, linear_settings},
     USUAL_NAMES, .top = {shifted_top}, .layer = {qwen35_layer, usual_mlp},
     QWEN35_LAYERS},

    {"qwen35moe", "qwen3_5_moe_text qwen3_5_moe",
     "Qwen3_5MoeForCausalLM Qwen3_5MoeForConditionalGeneration",
     .defaults = QWEN35_DEFAULTS, .fixed = QWEN35_FIXED, .harmless = "mtp_* mamba_ssm_dtype",
     .settings = {usual_settings, linear_settings, qwen_expert_settings, shared_expert_settings},
     USUAL_NAMES, .top = {shifted_top}, .layer = {qwen35_layer, qwen_experts, shared_expert},
     QWEN35_LAYERS},

    {"gemma2", "gemma2", "Gemma2ForCausalLM",
     .defaults = JSON({"rms_norm_eps": 1e-6, "head_dim": 256, "query_pre_attn_scalar": 256,
                       "sliding_window": 4096, "attn_logit_softcapping": 50,
                       "final_logit_softcapping": 30, "tie_word_embeddings": true}),
     .fixed = GEMMA_FIXED, .harmless = "hidden_act sliding_window_size",
     .settings = {usual_settings, window, gemma2_settings},
     USUAL_NAMES, .top = {shifted_top}, .layer = {gemma_norms, usual_attention, usual_mlp},
     .traits = TRAIT_NO_HEAD, .ropes = USUAL_ROPES, SLIDING(2), .large_layers = 46},

    {"gemma3", "gemma3_text gemma3", "Gemma3ForCausalLM Gemma3ForConditionalGeneration",
     .defaults = JSON({"rms_norm_eps": 1e-6, "head_dim": 256, "query_pre_attn_scalar": 256,
                       "sliding_window": 4096, "vocab_size": 262208, "num_attention_heads": 8,
                       "num_key_value_heads": 4, "max_position_embeddings": 131072,
                       "rope_theta": 1e6, "tie_word_embeddings": true}),
     .fixed = GEMMA_FIXED, .harmless = "hidden_act",
     .settings = {usual_settings, window, gemma3_settings},
     USUAL_NAMES, .top = {shifted_top},
     .layer = {gemma_norms, usual_attention, shifted_qk_norms, usual_mlp},
     .traits = TRAIT_TWO_ROPES, .ropes = 1 << ROPE_PLAIN | 1 << ROPE_LINEAR, SLIDING(6),
     .period_setting = "sliding_window_pattern", .large_layers = 62},

    {"gemma4", "gemma4_text gemma4", "Gemma4ForCausalLM Gemma4ForConditionalGeneration",
     .defaults = JSON({"rms_norm_eps": 1e-6, "head_dim": 256, "global_head_dim": 512,
                       "sliding_window": 512, "hidden_size_per_layer_input": 256,
                       "tie_word_embeddings": true, "rope_parameters": {"full_attention":
                       {"rope_type": "proportional", "partial_rotary_factor": 0.25,
                        "rope_theta": 1e6}}}),
     .fixed = JSON({"hidden_activation": ["gelu_pytorch_tanh", "gelu_new"],
                    "use_bidirectional_attention": [null, "vision"]}),
     .harmless = "vocab_size_per_layer_input expert_intermediate_size",
     .settings = {gemma4_settings, window},
     USUAL_NAMES, .top = {usual_top, gemma4_top}, .layer = {gemma4_layer, usual_mlp},
     .traits = TRAIT_TWO_ROPES, .ropes = 1 << ROPE_PROPORTIONAL,
     .local_type = "sliding_attention", .period = 6, .extras = &gemma4_extras},

    {"phi3", "phi3", "Phi3ForCausalLM",
     .defaults = JSON({"rms_norm_eps": 1e-5, "original_max_position_embeddings": 4096}),
     .fixed = SILU, .harmless = "auto_map full_attn_mod interpolate_factor",
     .settings = {usual_settings, optional_window},
     USUAL_NAMES, .top = {usual_top}, .layer = {usual_norms, phi3_layer},
     .traits = TRAIT_SQUARE | TRAIT_NO_WINDOW | TRAIT_PARTIAL_ROPE,
     .ropes = 1 << ROPE_PLAIN | 1 << ROPE_LONG},

    {"gpt-oss", "gpt_oss", "GptOssForCausalLM",
     .defaults = JSON({"rms_norm_eps": 1e-5, "head_dim": 64, "sliding_window": 128,
                       "rope_theta": 150000, "rope_parameters": {"rope_type": "yarn", "factor": 32,
                       "truncate": false, "original_max_position_embeddings": 4096}}),
     .fixed = JSON({"attention_bias": [true], "swiglu_limit": [7.0], "swiglu_alpha": [1.702]}),
     .harmless = "hidden_act experts_per_token initial_context_length",
     .settings = {usual_settings, window, expert_settings},
     USUAL_NAMES, .top = {usual_top}, .layer = {usual_attention, qkv_biases, gpt_oss_layer},
     .ropes = USUAL_ROPES, SLIDING(2)},

    {"gpt2", "gpt2", "GPT2LMHeadModel GPT2Model",
     .defaults = JSON({"layer_norm_epsilon": 1e-5, "tie_word_embeddings": true}),
     .fixed = JSON({"activation_function": ["gelu_new", "gelu_pytorch_tanh", "gelu_fast", "gelu"],
                    "scale_attn_weights": [true]}),
     .harmless = "n_ctx n_special predict_special_tokens summary_* reorder_and_upcast_attn",
     .settings = {gpt2_settings},
     .prefix = "transformer.", .stack = "h.", .top = {gpt2_top}, .layer = {gpt2_layer},
     .traits = TRAIT_SQUARE},

    {"bert", "bert", "BertModel BertForMaskedLM BertForPreTraining",
     .defaults = JSON({"layer_norm_eps": 1e-12, "type_vocab_size": 2, "tie_word_embeddings": true}),
     .fixed = JSON({"hidden_act": ["gelu", "gelu_new", "gelu_pytorch_tanh"],
                    "position_embedding_type": ["absolute"]}),
     .harmless = "directionality pooler_*",
     .settings = {bert_settings},
     .prefix = "", .stack = "encoder.layer.", .top = {bert_top}, .layer = {bert_layer},
     .traits = TRAIT_SQUARE | TRAIT_ENCODER},

    {0},
};
// clang-format on
