#include "arch/keys.h"

#include "arch/patterns.h"

/* The first row that matches counts. */
static const struct {
    enum key_role role;
    const char *patterns;
} roles[] = {
    {KEY_ARCHITECTURE, "model_type architecture architectures _class_name auto_map pruned_heads"},
    {KEY_QUANTISATION, "quantization quantization_config"},
    {KEY_TOKEN_ID, "*_token_id"},
    {KEY_CHOSEN_EXPERTS,
     "*experts_per_tok* moe_top_k moe_topk moe_k top_k_experts expert_used_count"},
    {KEY_PERIOD, "sliding_window_pattern full_attention_interval"},
    {KEY_RATE, "*_eps* *drop*"},
    {KEY_OTHER, "*per_tok* *top_k* *topk* *window* *chunk* *batch* *cache* *group* *rope* rotary* "
                "*stride* *nextn* *mtp* *shared_layers sample_size"},
    {KEY_LAYERS, "num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers "
                 "num_encoder_layers num_decoder_layers num_single_layers depth"},
    {KEY_PLACEMENT, "*dense_replace *dense_layers *sparse_step *_period *_offset *_interval "
                    "*layer*_freq *layer*_step *_pattern *_types *block_type *_idxs "
                    "mlp_only_layers moe_layers cross_attention_layers"},
    {KEY_LAYER_NUMBER, "out_indices *feature_layer *_visual_indexes"},
    {KEY_COUNT, "*layers_per_* depths *_depth num_*layers n_*layers num_*blocks num_stages"},
    {KEY_EXPERTS,
     "num_experts n_experts *_local_experts *_routed_experts moe_num_experts expert_count"},
    {KEY_TOKENS, "*vocab_size"},
    {KEY_POSITIONS, "*_position_embeddings *_positions max_seq_len max_sequence_length"},
    {KEY_GRID, "image_size"},
    {KEY_INNER, "*intermediate_size* *ffn_dim *ffn_hidden_size d_ff n_inner"},
    {KEY_HEADS, "*attention_heads num_heads n_heads n_head"},
    {KEY_SHARED_HEADS, "num_key_value_heads num_kv_heads n_kv_heads"},
    {KEY_OTHER_HEADS, "*_heads *_head"},
    {KEY_HEAD_WIDTH, "*head_dim d_kv kv_channels"},
    {KEY_HIDDEN, "hidden_size n_embd d_model dim"},
    {KEY_WIDTH, "*_size *_sizes *_dim *_dims d_* *channels *_rank *_width *_features "
                "*_bins *_buckets *_shared_experts num_labels num_classes id2label"},
    {KEY_SWITCH, "bias *_bias *qk_norm qk_layernorm"},
};

enum key_role key_role(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(roles); i++)
        if (matches_any(roles[i].patterns, name))
            return roles[i].role;
    return KEY_OTHER;
}

bool key_lists_layers(const char *name, uint64_t length)
{
    /* A list this long does not match the count of layers by chance. */
    enum { LONG = 12 };
    if (matches_any("*token* *_factor *_section", name))
        return false;
    return length >= LONG || matches_any("*layer* *_pattern intermediate_size *_heads", name);
}

bool key_lays_out_codes(const char *name)
{
    return matches_any(
        "quant_method *bits group_size *block_size block_structure *format fmt sym symmetric "
        "strategy desc_act zero_point mode bnb_4bit_quant_type",
        name);
}

bool key_places_experts(const char *name)
{
    return matches_any("*dense_replace *dense_layers *sparse_step *moe_layer_* expert_layer_* "
                       "mlp_only_layers moe_layers mlp_layer_types",
                       name);
}

bool key_names_architecture(const char *name)
{
    return matches_any(TYPE_KEY " architecture " CLASSES_KEY " " DIFFUSERS_CLASS_KEY, name);
}

bool class_has_head(const char *name)
{
    return matches_any(
        "*CausalLM* *MaskedLM* *LMHead* *Generation* *MTModel* *Seq2Seq* *PreTraining*", name);
}

bool key_speaks_of(const char *key, const char *name)
{
    enum { SHORTEST_WORD = 4 };
    for (size_t length; *key; key += length + (key[length] == '_')) {
        length = strcspn(key, "_");
        size_t stem = length - (length > SHORTEST_WORD && key[length - 1] == 's');
        if (length >= SHORTEST_WORD && !starts_with(key, "layer") &&
            memmem(name, strlen(name), key, stem))
            return true;
    }
    return false;
}
