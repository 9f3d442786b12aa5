#include "arch/linears.h"

#include <stdio.h>

#include "arch/names.h"
#include "arch/patterns.h"
#include "base/path.h"
#include "base/text.h"

/* These match a module's name. The first row that does counts. */
static const struct {
    enum matrix_kind kind;
    const char *patterns;
} kinds[] = {
    {MATRIX_EMBEDDING, "*embed_tokens* *embeddings *embedding *embed_positions *embed_in ~wte ~wpe "
                       "~shared ~tokens_embed ~positions_embed ~relative_attention_bias"},
    {MATRIX_ROUTER, "~gate ~router *router.* ~shared_expert_gate ~gate.wg"},
    {MATRIX_READ_DIRECTLY, "*mixer.in_proj *mixer.out_proj *mamba.* ~dt_proj ~x_proj wavlm.* "
                           "*DenseReluDense.wo *.weights_proj *resblocks.*.attn.out_proj"},
    {MATRIX_UNKNOWN, "*.indexer.* *.compressor.* *.lora_* *.base_layer"},
    /* transformers */
    {MATRIX_LINEAR,
     "~q_proj ~k_proj ~v_proj ~o_proj ~out_proj ~qkv_proj ~gate_proj ~up_proj ~down_proj "
     "~gate_up_proj ~q_a_proj ~q_b_proj ~kv_a_proj_with_mqa ~kv_b_proj ~in_proj_qkv ~in_proj_z "
     "~in_proj_qkvz ~fc1 ~fc2 ~fc_in ~fc_out ~w1 ~w2 ~w3 ~wq ~wk ~wv ~wo ~wqkv ~Wqkv ~Wi ~Wo ~wi "
     "~wi_0 ~wi_1 ~q ~k ~v ~o ~query ~key ~value ~dense ~query_key_value ~dense_h_to_4h "
     "~dense_4h_to_h ~query_proj ~key_proj ~value_proj ~q_lin ~k_lin ~v_lin ~out_lin ~lin1 ~lin2 "
     "~intermediate_dense ~output_dense ~c_attn ~q_attn ~c_proj ~c_fc ~W_pack"},
    /* diffusers and ComfyUI. diffusers cannot tell the proj_out of a block from the head. */
    {MATRIX_LINEAR,
     "~to_q ~to_k ~to_v ~to_qkv ~to_out.0 ~add_q_proj ~add_k_proj ~add_v_proj ~to_add_out "
     "~net.0.proj ~net.2 ~proj_mlp ~qkv *attn.proj "
     "*attn2.proj ~attention.out *single_blocks.*.linear1 *single_blocks.*.linear2 ~img_mlp.0 "
     "~img_mlp.2 ~txt_mlp.0 ~txt_mlp.2 ~ffn.0 ~ffn.2 ~mlp.layer1 ~mlp.layer2 *attn.output_proj"},
};

const char *find_tower(const char *name)
{
    static const char towers[] = "*vision* *visual* *audio* *image_encoder* *speech* *projector* "
                                 "*connector* *perceiver* *resampler* *merger* *_tower qformer mtp "
                                 "vae first_stage_model cond_stage_model conditioner text_encoders";
    char part[NAME_MAX + 1];
    for (const char *at = name, *dot; (dot = strchr(at, '.')); at = dot + 1) {
        snprintf(part, sizeof part, "%.*s", (int)min_u64((size_t)(dot - at), NAME_MAX), at);
        if (matches_any(towers, part))
            return at;
    }
    return NULL;
}

static enum matrix_kind kind_of_module(const char *module)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++)
        if (matches_any(kinds[i].patterns, module))
            return kinds[i].kind;
    return MATRIX_UNKNOWN;
}

enum matrix_kind matrix_kind_of(const char *name, size_t rank)
{
    char module[PATH_MAX];
    bool is_weight = ends_with(name, ".weight") && strlen(name) < sizeof module;
    /* MLX has all experts of a layer in one module, which it quantises like any other. */
    bool is_stack = rank == 3 && strstr(name, ".switch_mlp.");
    if (rank == 3 && !is_stack && matches_any("*.experts.* *moe.*_linear.weight", name))
        return find_tower(name) ? MATRIX_IN_TOWER : MATRIX_FUSED_EXPERTS;
    if (!is_weight || (rank != 2 && !is_stack))
        return MATRIX_UNKNOWN;
    snprintf(module, sizeof module, "%.*s", (int)(strlen(name) - strlen(".weight")), name);
    enum matrix_kind kind = kind_of_module(module);
    if (kind != MATRIX_LINEAR && kind != MATRIX_UNKNOWN)
        return kind;
    if (find_tower(name))
        return MATRIX_IN_TOWER;
    if (find_number(module))
        return kind;
    return name_is(name, IS_HEAD) || name_is(name, HAS_LABELS) ? MATRIX_HEAD : MATRIX_UNKNOWN;
}

size_t experts_length(const char *name)
{
    const char *at = strstr(name, ".experts.");
    return at ? (size_t)(at - name) + strlen(".experts") : 0;
}

void buf_joined_name(struct buf *out, const char *name)
{
    static const char *const joined[] = {
        "q_proj.weight k_proj.weight v_proj.weight",
        "gate_proj.weight up_proj.weight",
        "w1.weight w3.weight",
        "wq.weight wk.weight wv.weight",
        "query.weight key.weight value.weight",
        "q_a_proj.weight kv_a_proj_with_mqa.weight",
        "in_proj_qkv.weight in_proj_z.weight",
    };
    const char *end = strrchr(name, '.');
    const char *dot = end ? memrchr(name, '.', (size_t)(end - name)) : NULL;
    const char *last = dot ? dot + 1 : name, *common = last;
    for (size_t i = 0; i < COUNT_OF(joined); i++)
        common = has_word(joined[i], last) ? joined[i] : common;
    buf_add(out, name, (size_t)(last - name));
    buf_str(out, common);
}
