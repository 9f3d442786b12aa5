#include "quant/loaders.h"

#include "arch/keys.h"
#include "base/text.h"

/* The schemes of one kind go through the same code in their loader. */
enum { FP8 = 1, PACKED = 2, BLOCKS = 4, NF4 = 8, MLX = 16 };
/* The experts of such a type stay in one tensor, and were tried dense. */
enum { FUSED = 32 };

/* tests/makers/model_types.py finds these rows, and test_model_types.py holds them to it. */
static const struct {
    unsigned kinds;
    const char *types;
} tried[] = {
    {FP8 | PACKED | BLOCKS | NF4 | MLX,
     "cohere cohere2 deepseek_v2 deepseek_v3 ernie4_5 ernie4_5_moe gemma gemma2 gemma3 "
     "gemma3_text glm glm4 glm4_moe glm4_moe_lite gptj granite helium hunyuan_v1_dense jamba "
     "llama llava minimax_m2 ministral3 mistral mistral3 mixtral nemotron olmo2 olmo3 olmoe "
     "phi phi3 phimoe qwen2 qwen2_5_vl qwen2_moe qwen2_vl qwen3 qwen3_5 qwen3_moe qwen3_vl "
     "seed_oss smollm3 stablelm starcoder2"},
    {FP8 | PACKED | BLOCKS | NF4,
     "apertus arcee bart bert bloom codegen deberta-v2 distilbert electra exaone4 gpt_neox "
     "idefics3 internvl lfm2 llava_next m2m_100 marian mbart ministral mpnet mpt olmo opt "
     "paligemma qwen3_5_moe qwen3_5_moe_text qwen3_5_text qwen3_next roberta smolvlm whisper "
     "xlm-roberta"},
    {NF4, "DiTTransformer2DModel FluxTransformer2DModel PixArtTransformer2DModel "
          "SD3Transformer2DModel UNet2DConditionModel WanTransformer3DModel gpt2"},
    {FP8 | BLOCKS | NF4, "gpt_bigcode modernbert mt5 t5"},
    {FP8 | PACKED | BLOCKS | NF4 | FUSED, "gemma4 gemma4_text gpt_oss qwen3_vl_moe"},
    {FP8, "falcon"},
    {FP8 | PACKED | BLOCKS | NF4 | MLX | FUSED, "granitemoe"},
    {BLOCKS | FUSED, "llama4_text"},
};

static unsigned kind_of(const struct target *target)
{
    if (target_is(target, "compressed-tensors"))
        return target->rule == CODES_FP8_ROWS ? FP8 : PACKED;
    if (target_is(target, "mlx"))
        return MLX;
    return target->rule == CODES_NF4 ? NF4 : BLOCKS;
}

static unsigned kinds_for(const char *type)
{
    for (size_t i = 0; i < COUNT_OF(tried); i++)
        if (has_word(tried[i].types, type))
            return tried[i].kinds;
    return 0;
}

static bool refuse_type(const char *type, unsigned kinds, const struct target *target)
{
    const char *other = kinds & FP8 ? "fp8" : kinds & BLOCKS ? "fp8-block" : "nf4";
    error_set(EINVAL, "loaders are not known to read a model of the type \"%.100s\" rightly in %s",
              type, target->name);
    if (kinds && kind_of(target) != MLX)
        error_append("they do in %s", other);
    error_append("to go on, add --untried, and compare the model's output with the dense one's");
    return FAIL_AS(ERROR_REQUEST);
}

bool loaders_check(const struct quant_config *config, const struct target *target)
{
    AUTO_ARENA struct arena arena = {0};
    const char *type = settings_string(&config->model, TYPE_KEY, &arena);
    const char *text_type = settings_string(&config->text_model, TYPE_KEY, &arena);
    if (!type && !(type = settings_string(&config->model, DIFFUSERS_CLASS_KEY, &arena)))
        return REFUSE(CONFIG_FILE " has no \"" TYPE_KEY "\", so nothing tells whether loaders read "
                                  "this model rightly in %s; to go on, add --untried",
                      target->name);
    unsigned kinds = kinds_for(type);
    /* Such a model as LLaVA may hold any language model. */
    if (kinds & kind_of(target) && text_type && !starts_with(text_type, type))
        kinds &= kinds_for(type = text_type);
    return kinds & kind_of(target) || refuse_type(type, kinds, target);
}

bool loaders_take_split_experts(const struct quant_config *config)
{
    AUTO_ARENA struct arena arena = {0};
    const char *type = settings_string(&config->model, TYPE_KEY, &arena);
    return type && kinds_for(type) && !(kinds_for(type) & FUSED);
}
