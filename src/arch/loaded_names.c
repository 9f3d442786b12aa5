#include "arch/loaded_names.h"

#include "arch/module_names.h"
#include "arch/patterns.h"

#define LIKE_LLAVA                                                                                 \
    "aria aya_vision fuyu gemma3 got_ocr2 granite_speech internvl llava llava_next "               \
    "llava_next_video llava_onevision mistral3 mllama paligemma qwen2_audio video_llava vipllava " \
    "voxtral"
#define QWEN_VL "qwen2_vl qwen2_5_vl"

/* The first whose `from` starts the name counts. */
static const struct move {
    const char *types, *from, *to;
} moves[] = {
    {"gpt_neox", "embed_out.", "lm_head."},
    {LIKE_LLAVA, "language_model.lm_head.", "lm_head."},
    {LIKE_LLAVA, "language_model.model.", "model.language_model."},
    {LIKE_LLAVA, "vision_tower.vision_model.", "model.vision_tower."},
    {LIKE_LLAVA, "model.", "model."},
    {LIKE_LLAVA, "lm_head.", "lm_head."},
    {LIKE_LLAVA, "", "model."},
    {QWEN_VL, "visual.", "model.visual."},
    {QWEN_VL, "model.visual.", "model.visual."},
    {QWEN_VL, "model.language_model.", "model.language_model."},
    {QWEN_VL, "model.", "model.language_model."},
};

bool buf_loaded_name(struct buf *out, const char *stored, const char *model_type, bool is_causal)
{
    static const char old_experts[] = ".block_sparse_moe.";
    for (const struct move *move = moves; model_type && move < moves + COUNT_OF(moves); move++)
        if (matches_any(move->types, model_type) && starts_with(stored, move->from)) {
            buf_printf(out, "%s%s", move->to, stored + strlen(move->from));
            return true;
        }
    /* Some files, such as GPT-2's, hold only what their class wraps. */
    if (is_causal && matches_any("h.* wte.* wpe.* ln_f.* word_embeddings*", stored))
        buf_str(out, "transformer.");
    if (is_causal && matches_any("layers.* embed_tokens.* norm.* decoder.*.*", stored))
        buf_str(out, "model.");
    /* PEFT finds the experts' factors under their old names, but not the router. */
    const char *at = strstr(stored, old_experts);
    if (at && model_type && matches_any("mixtral minimax*", model_type) && !strstr(at, ".experts."))
        buf_printf(out, "%.*s.mlp.%s", (int)(at - stored), stored, at + strlen(old_experts));
    else
        buf_str(out, stored);
    return !is_renamed_by_type(stored, model_type);
}
