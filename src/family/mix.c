#include "family/mix.h"

#include <stdio.h>
#include <strings.h>

#include "arch/patterns.h"
#include "family/keys.h"
#include "family/operand.h"
#include "model/typed.h"

#define QUANTISER_KEY "general.quantization_version"
#define NEVER_QUANTISED                                                                        \
    "*_norm.weight *ffn_gate_inp.weight position_embd.weight token_types.weight *ssm_conv1d* " \
    "*per_layer_model_proj* *altup* *laurel* *shortconv.conv.weight *time_mix_first.weight "   \
    "*time_mix_*0.weight *time_mix_*1.weight *time_mix_*2.weight *time_mix_lerp_fused.weight " \
    "*attn_rel_b.weight *.position_embd* *sam.pos_embd* *sam.neck.* *sam.net_* *.rel_pos* "    \
    "*.patch_embd* *.patch_merger*"
#define VALUE_MATRICES "*attn_v.weight *attn_qkv.weight *attn_kv_b.weight"

const struct gguf_type gguf_types[GGUF_TYPES] = {
    {"F32", DTYPE_F32, 0},
    {"F16", DTYPE_F16, 1},
    {"BF16", DTYPE_BF16, 32},
    {"Q8_0", DTYPE_Q8_0, 7},
    {"Q4_0", DTYPE_Q4_0, 2},
    {"Q4_K_M", DTYPE_Q4_K, 15, true},
    {"Q5_K_M", DTYPE_Q5_K, 17, true},
    {"Q6_K", DTYPE_Q6_K, 18},
};

const struct gguf_type *gguf_type_find(const char *typed)
{
    const struct dtype *dtype = dtype_find_loosely(typed);
    for (const struct gguf_type *type = gguf_types; type < gguf_types + GGUF_TYPES; type++)
        if (strcasecmp(typed, type->name) == 0 || dtype == &dtypes[type->dtype])
            return type;
    return FAIL_NULL(EINVAL,
                     "stfs writes no GGUF of the type \"%s\"; choose F32, F16, BF16, Q8_0, "
                     "Q4_0, Q4_K_M, Q5_K_M or Q6_K",
                     typed);
}

bool mix_may_change(const char *name, const struct spec *spec)
{
    if (matches_any("*.lora_a *.lora_b", name))
        return true;
    bool is_matrix = spec->rank >= 2 && spec_count(spec) > spec->shape[spec->rank - 1];
    return is_matrix && ends_with(name, "weight") && !matches_any(NEVER_QUANTISED, name);
}

const struct gguf_type *gguf_type_of(const struct model *gguf)
{
    const struct dtype *common = NULL;
    VEC_EACH (tensor, &gguf->tensors)
        if (mix_may_change(tensor->name, &tensor->spec))
            common =
                !common || common == tensor->spec.dtype ? tensor->spec.dtype : &dtypes[DTYPE_F32];
    for (const struct gguf_type *type = gguf_types; type < gguf_types + GGUF_TYPES; type++)
        if (common == &dtypes[type->dtype] && !dtype_has_blocks(common))
            return type;
    return gguf_types;
}

struct mix {
    const struct gguf_type *type;
    bool has_head, has_eight_experts, has_experts, is_70b;
    uint64_t layers;
    uint64_t values, values_seen, downs_seen;
};

static bool deserves_more(uint64_t layer, uint64_t layers)
{
    return layer < layers / 8 || layer >= 7 * layers / 8 || (layer - layers / 8) % 3 == 2;
}

static enum dtype_id choose(struct mix *mix, const char *name, uint64_t row)
{
    enum dtype_id usual = mix->type->dtype;
    if (str_eq(name, "output.weight") ||
        (!mix->has_head && matches_any("token_embd.weight per_layer_token_embd.weight", name)))
        return usual == DTYPE_Q8_0 || row % dtypes[usual].block ? DTYPE_Q8_0 : DTYPE_Q6_K;
    if (matches_any(VALUE_MATRICES, name)) {
        bool gets_more = deserves_more(mix->values_seen++, mix->values) && mix->type->is_mixed;
        if (mix->has_eight_experts || gets_more)
            return mix->has_eight_experts ? DTYPE_Q8_0 : DTYPE_Q6_K;
        return mix->is_70b && usual == DTYPE_Q4_K ? DTYPE_Q5_K : usual;
    }
    if (mix->has_eight_experts && ends_with(name, "attn_k.weight"))
        return DTYPE_Q8_0;
    if (mix->has_eight_experts && ends_with(name, "attn_output.weight") && usual == DTYPE_Q4_K)
        return DTYPE_Q5_K;
    if (!matches_any("*ffn_down*weight", name))
        return usual;
    uint64_t layer = mix->downs_seen++;
    if (mix->has_experts && starts_with(name, "blk."))
        layer = strtoull(name + strlen("blk."), NULL, 10);
    return mix->type->is_mixed && deserves_more(layer, mix->layers) ? DTYPE_Q6_K : usual;
}

/* For a row that the blocks do not divide. */
static enum dtype_id fall_back(enum dtype_id id, uint64_t row)
{
    if (row % dtypes[id].block)
        id = id == DTYPE_Q4_K ? DTYPE_Q5_0 : id == DTYPE_Q5_K ? DTYPE_Q5_1 : DTYPE_Q8_0;
    return row % dtypes[id].block ? DTYPE_F16 : id;
}

static bool mix_tensor(struct model *mixed, struct mix *mix, const struct tensor *tensor)
{
    AUTO_OPERAND struct operand operand = {0};
    const struct spec *spec = &tensor->spec;
    bool is_real = spec->dtype->kind != KIND_SIGNED && tensor->size;
    if (!is_real || !mix_may_change(tensor->name, spec) || !spec->rank)
        return model_add(mixed, *tensor);
    enum dtype_id id = mix->type->dtype;
    uint64_t row = spec->shape[spec->rank - 1];
    if (dtype_has_blocks(&dtypes[id]))
        id = fall_back(choose(mix, tensor->name, row), row);
    return operand_of_tensor(&operand, tensor) &&
           operand_recode(&operand, &dtypes[id], tensor->name) &&
           operand_store(&operand, mixed, tensor->name);
}

static struct mix survey(const struct model *gguf, const struct gguf_type *type)
{
    const struct metadata *keys = &gguf->metadata;
    const char *architecture = metadata_text(keys, GGUF_ARCHITECTURE_KEY);
    double experts = key_number(keys, "expert_count", 0),
           layers = key_number(keys, "block_count", 0);
    double heads = key_number(keys, "attention.head_count", 0);
    bool is_grouped = key_number(keys, "attention.head_count_kv", heads) != heads;
    struct mix mix = {type, model_find(gguf, "output.weight"), experts == 8, experts > 1,
                      .layers = layers > 0 && layers <= UINT32_MAX ? (uint64_t)layers : 0};
    mix.is_70b = architecture && layers == 80 &&
                 (str_eq(architecture, "qwen2") || (str_eq(architecture, "llama") && is_grouped));
    VEC_EACH (tensor, &gguf->tensors)
        mix.values += matches_any(VALUE_MATRICES, tensor->name);
    return mix;
}

static int compare_names(const void *a, const void *b)
{
    return strverscmp((*(const struct tensor *const *)a)->name,
                      (*(const struct tensor *const *)b)->name);
}

bool gguf_mix(struct model *mixed, const struct model *gguf, const struct gguf_type *type)
{
    struct mix mix = survey(gguf, type);
    AUTO_VEC VEC(const struct tensor *) by_layer = {0};
    VEC_EACH (tensor, &gguf->tensors)
        if (!VEC_PUSH(&by_layer, tensor))
            return false;
    VEC_SORT(&by_layer, compare_names);
    VEC_EACH (tensor, &by_layer)
        if (!mix_tensor(mixed, &mix, *tensor))
            return false;
    VEC_EACH (pair, &gguf->metadata.pairs)
        if (!metadata_put(&mixed->metadata, *pair))
            return false;
    return metadata_set_integer(&mixed->metadata, "general.file_type", VALUE_U32, type->number,
                                &mixed->arena) &&
           metadata_set_integer(&mixed->metadata, QUANTISER_KEY, VALUE_U32, 2, &mixed->arena);
}
