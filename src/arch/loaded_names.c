#include "arch/loaded_names.h"

#include "arch/keys.h"
#include "arch/module_names.h"
#include "arch/patterns.h"
#include "base/text.h"

/* tests/makers/test_extraction.py judges each of the types in this file. */

/* No class of these is renamed, so they can be a part of another model too. */
static const char plain_types[] =
    "albert apertus arcee bart bert bert-generation big_bird bigbird_pegasus biogpt bitnet "
    "blenderbot blenderbot-small bloom camembert codegen cohere cohere2 convbert convnext ctrl "
    "cwm data2vec-text data2vec-vision deberta deberta-v2 diffllama distilbert doge electra ernie "
    "ernie4_5 eurobert exaone4 exaone4_5 falcon fnet gemma gemma2 gemma4 gemma4_text glm glm4 "
    "gpt-sw3 gpt2 gpt_bigcode gpt_neo gpt_neox_japanese gpt_oss gptj granite granite_swa "
    "granitemoe_swa helium hubert hunyuan_v1_dense hyperclovax idefics2 idefics3 imagegpt "
    "internlm3 iquestcoder jais2 jetmoe layoutlm led lfm2 llama llama4 llama4_text longformer "
    "longt5 m2m_100 marian mbart megatron-bert minicpm3 ministral ministral3 mistral mistral4 "
    "modernbert modernbert-decoder moonshine mpnet mpt mra mt5 mvp nanochat nemotron nllb-moe "
    "nystromformer olmo olmo2 olmo3 openai-gpt opt pegasus pegasus_x persimmon phi phi3 plbart "
    "prophetnet qwen2 qwen3 qwen3_vl recurrent_gemma rembert resnet roberta roberta-prelayernorm "
    "roformer seed_oss sew sew-d smollm3 smolvlm stablelm starcoder2 switch_transformers t5 tapas "
    "trocr umt5 vaultgemma wav2vec2 whisper xglm xlm-roberta xlm-roberta-xl yoso";

#define LIKE_MIXTRAL "minimax minimax_m2 mixtral"
#define LIKE_LLAVA                                                                                 \
    "aya_vision fuyu gemma3 got_ocr2 internvl llava llava_next "                                   \
    "llava_next_video llava_onevision mistral3 mllama paligemma qwen2_audio video_llava vipllava " \
    "voxtral"
#define QWEN_VL "qwen2_vl qwen2_5_vl"
#define LIKE_QWEN_MOE                                                                          \
    "afmoe cohere2_moe deepseek_v2 deepseek_v3 deepseek_v32 flex_olmo glm4_moe glm4_moe_lite " \
    "glm_moe_dsa mellum olmoe qwen2_moe qwen3_moe qwen3_next solar_open"
#define GENERATORS "*ForCausalLM *ForConditionalGeneration"

/* The other types. Their names are known in those classes, and with those types of part. */
static const struct known {
    const char *types, *classes, *parts;
} known_types[] = {
    {"gemma3_text gpt_neox qwen3_5 qwen3_5_text", "*", ""},
    {LIKE_MIXTRAL " " LIKE_QWEN_MOE, "*", ""},
    {LIKE_LLAVA, GENERATORS, "clip_vision_model siglip_vision_model pixtral"},
    {QWEN_VL, GENERATORS, ""},
    {"deit dinov2 dinov2_with_registers ijepa swin vit", "*Model *ForImageClassification", ""},
    {"clip siglip", "CLIPModel SiglipModel", ""},
};

/* Each replaces the first `from` in a name that has been given a ^ at its start. */
static const struct move {
    const char *types, *from, *to;
} moves[] = {
    {LIKE_LLAVA, "^language_model.lm_head.", "^lm_head."},
    {LIKE_LLAVA, "^language_model.model.", "^language_model."},
    {LIKE_LLAVA, "_tower.vision_model.", "_tower."},
    {LIKE_LLAVA, "^", "^model."},
    {LIKE_LLAVA, "^model.model.", "^model."},
    {LIKE_LLAVA, "^model.lm_head.", "^lm_head."},
    {QWEN_VL, "^model.layers.", "^model.language_model.layers."},
    {QWEN_VL, "^model.embed_tokens.", "^model.language_model.embed_tokens."},
    {QWEN_VL, "^model.norm.", "^model.language_model.norm."},
    {QWEN_VL, "^visual.", "^model.visual."},
    {"qwen3_5_text", "^model.language_model.", "^model."},
    /* PEFT finds the experts' factors under their old names, but not the router. */
    {LIKE_MIXTRAL, ".block_sparse_moe.gate.", ".mlp.gate."},
    {LIKE_MIXTRAL, ".block_sparse_moe.e_score", ".mlp.e_score"},
};

/* A part whose type starts with the whole's, such as qwen2_vl_text, has been judged with that. */
static bool find_unknown_part(struct loader *loader, const struct settings *config,
                              const char *parts, struct arena *arena)
{
    VEC_EACH (entry, &config->entries) {
        AUTO_SETTINGS struct settings inner = {0};
        if (!settings_read(&inner, settings_object(config, entry->key)))
            return false;
        const char *type = settings_string(&inner, TYPE_KEY, arena);
        if (type && *type && !starts_with(type, loader->type) && !has_word(plain_types, type) &&
            !has_word(parts, type))
            loader->unknown = type;
        if (!find_unknown_part(loader, &inner, parts, arena))
            return false;
    }
    return true;
}

bool loader_read(struct loader *loader, const struct settings *config, struct arena *arena)
{
    *loader = (struct loader){settings_string(config, TYPE_KEY, arena),
                              settings_string(config, CLASSES_KEY, arena)};
    if (!loader->type)
        return true;
    for (const struct known *row = known_types; row < known_types + COUNT_OF(known_types); row++) {
        if (!has_word(row->types, loader->type))
            continue;
        if (loader->class_name && !matches_any(row->classes, loader->class_name))
            loader->unknown = loader->class_name;
        return find_unknown_part(loader, config, row->parts, arena);
    }
    if (!has_word(plain_types, loader->type))
        loader->unknown = loader->type;
    return find_unknown_part(loader, config, "", arena);
}

bool loader_is_causal(const struct loader *loader)
{
    return loader->class_name && matches_any("*ForCausalLM *LMHeadModel", loader->class_name);
}

/* Some files, such as GPT-2's, hold only what their class wraps. */
static const char *missing_wrapper(const char *stored, const struct loader *loader)
{
    if (!loader_is_causal(loader))
        return "";
    if (matches_any("h.* wte.* wpe.* ln_f.* word_embeddings*", stored))
        return "transformer.";
    return matches_any("layers.* embed_tokens.* norm.* decoder.*.*", stored) ? "model." : "";
}

bool buf_loaded_name(struct buf *out, const char *stored, const struct loader *loader)
{
    AUTO_BUF struct buf name = {0};
    buf_printf(&name, "^%s%s", missing_wrapper(stored, loader), stored);
    for (const struct move *move = moves; loader->type && move < moves + COUNT_OF(moves); move++)
        if (matches_any(move->types, loader->type))
            buf_replace_first(&name, move->from, move->to);
    out->failed |= name.failed;
    if (!name.failed)
        buf_renamed_modules(out, name.data + 1, loader->type);
    return !loader->type || !starts_with(loader->type, "dinov2") ||
           !strstr(stored, ".mlp.weights_");
}
