#include "arch/names.h"

#include "arch/patterns.h"

/* The first word counts, since a decoder may be built of another model's encoder. */
static enum side side_of(const char *name)
{
    const char *encoder = strstr(name, "encoder"), *decoder = strstr(name, "decoder");
    if (decoder && (!encoder || decoder < encoder))
        return SIDE_DECODER;
    return encoder ? SIDE_ENCODER : SIDE_NONE;
}

static enum tower tower_of(const char *name)
{
    if (strstr(name, "vision") || strstr(name, "visual"))
        return TOWER_VISION;
    if (strstr(name, "audio"))
        return TOWER_AUDIO;
    return matches_any("text* *.text* */text* *language*", name) ? TOWER_TEXT : TOWER_NONE;
}

struct scope scope_of(const char *name)
{
    return (struct scope){side_of(name), tower_of(name)};
}

static const char *const traits[] = {
    [IS_EMBEDDING] = "*embed_tokens.weight *word_embeddings.weight *tok_embeddings.weight "
                     "*token_embedding.weight *embed_in.weight *wte.weight shared.weight "
                     "model.shared.weight backbone.embeddings.weight",
    [IS_HEAD] = "*lm_head.weight embed_out.weight *predictions.decoder.weight "
                "lm_head.decoder.weight decoder.weight vocab_projector.weight proj_out.weight "
                "output_projection.weight",
    [HAS_TOKENS] = "*embed_tokens* *word_embed* *tok_embed* *token_embed* *embed_in* *embed_out* "
                   "backbone.embeddings.* *wte* *lm_head* *shared.weight *predictions.bias "
                   "*predictions.decoder* *vocab_projector* proj_out* *logits_bias",
    [IS_TOKEN_TABLE] = "~embed_tokens.weight ~wte.weight ~word_embeddings.weight ~shared.weight "
                       "~tok_embeddings.weight ~embed_in.weight ~token_embedding.weight "
                       "~tokens_embed.weight ~embeddings.weight ~embed_out.weight "
                       "~lm_head.weight ~lm_head.bias",
    [IS_EMBEDDING_MODULE] = "*embed_tokens. *embeddings. *wte.",
    [HAS_LABELS] = "*class* *score*",
    [HAS_POSITIONS] = "*position* *pos_emb* *wpe*",
    [HAS_EXPERTS] = "*expert* *router* *moe* *mlp.gate.* *feed_forward.gate.* *ffn.gate.* "
                    "*e_score_correction_bias *.switch_mlp.*",
    [IN_ONE_EXPERT] = "*experts.*.*.* *shared_expert*",
    [IN_FEED_FORWARD] = "*mlp* *fc1* *fc2* *ffn* *feed_forward* *intermediate* *Dense*Dense* *moe*",
    [IN_ATTENTION] = "*attn* *ttention*",
    [IS_GATE_AND_UP] = "*gate_up_proj.weight",
    [IS_LIKE_CONV1D] = "~c_attn.weight ~q_attn.weight ~c_proj.weight ~c_fc.weight",
    [IN_GPT2_STACK] = "h.* *.h.*",
    [IN_STACK] = "*layer.* *layers.* *block.* *blocks.* h.* *.h.*",
    [IS_PROJECTOR] = "*projector* *connector* *merger* *resampler*",
    [IS_STACK] = "~layers. ~layer. ~h. ~blk. ~block. *blocks.",
    [PREDICTS_FURTHER] = "mtp* *.mtp* */mtp*",
    [IS_OF_WHOLE_STACK] = "*relative_attention_bias.* *rel_attn_embed.*",
    [HAS_LAYER_ROWS] = "*per_layer_model_proj*",
    [HAS_LAYER_COLUMNS] = "*embed_tokens_per_layer.* per_layer_token_embd.*",
    [IS_ROUTER] = "*mlp.gate.weight *moe.gate.weight *feed_forward.gate.weight *router.weight",
    [IS_OPTIONAL] =
        "*position_ids *inv_freq *.attn.bias *.attention.bias *masked_bias *causal_mask "
        "*_float_tensor *predictions.decoder.bias "
        "lm_head.decoder.bias *final_logits_bias *.lora_* v_head.* model_ema.* mtp.*",
};

bool name_is(const char *name, enum trait trait)
{
    return matches_any(traits[trait], name);
}

const char *find_number(const char *name)
{
    enum { DIGITS_MAX = 9 };
    for (const char *part = name; *part; part++) {
        size_t digits = strspn(part, "0123456789");
        if (digits && digits <= DIGITS_MAX && part[digits] == '.')
            return part;
        part += strcspn(part, "./");
        if (!*part)
            break;
    }
    return NULL;
}

const char *find_expert_number(const char *name)
{
    const char *at = strstr(name, ".experts.");
    return at && is_digit(at[strlen(".experts.")]) ? at + strlen(".experts.") : NULL;
}

const struct head_pair head_pairs[] = {
    {"model.embed_tokens.weight", "lm_head.weight"},
    {"model.language_model.embed_tokens.weight", "lm_head.weight"},
    {"model.text_model.embed_tokens.weight", "lm_head.weight"},
    {"language_model.model.embed_tokens.weight", "language_model.lm_head.weight"},
    {"model.decoder.embed_tokens.weight", "lm_head.weight"},
    {"decoder.embed_tokens.weight", "lm_head.weight"},
    {"transformer.wte.weight", "lm_head.weight"},
    {"transformer.w.weight", "lm_head.weight"},
    {"wte.weight", "lm_head.weight"},
    {"transformer.word_embeddings.weight", "lm_head.weight"},
    {"word_embeddings.weight", "lm_head.weight"},
    {"backbone.embeddings.weight", "lm_head.weight"},
    {NULL},
};

const struct head_pair *head_pair_of(const char *model_type)
{
    static const struct {
        const char *types;
        struct head_pair pair;
    } typed[] = {
        {"whisper", {"model.decoder.embed_tokens.weight", "proj_out.weight"}},
        {"t5", {"shared.weight", "lm_head.weight", .has_two_sides = true, .is_scaled = true}},
        {"bart m2m_100 mbart pegasus",
         {"model.shared.weight", "lm_head.weight", .has_two_sides = true,
          .readers = {"model.encoder.embed_tokens.weight", "model.decoder.embed_tokens.weight"}}},
        {"bert",
         {"bert.embeddings.word_embeddings.weight", "cls.predictions.decoder.weight",
          "cls.predictions.bias", "cls.predictions.decoder.bias"}},
        {"roberta xlm-roberta camembert",
         {"roberta.embeddings.word_embeddings.weight", "lm_head.decoder.weight", "lm_head.bias",
          "lm_head.decoder.bias"}},
        {"distilbert", {"distilbert.embeddings.word_embeddings.weight", "vocab_projector.weight"}},
        {"modernbert", {"model.embeddings.tok_embeddings.weight", "decoder.weight"}},
    };
    for (size_t i = 0; model_type && i < COUNT_OF(typed); i++)
        if (matches_any(typed[i].types, model_type))
            return &typed[i].pair;
    return NULL;
}

static bool part_is(const char *part, size_t length, const char *word)
{
    return word && strlen(word) == length && memcmp(part, word, length) == 0;
}

static bool is_wrapper(const char *part, size_t length, bool is_leading)
{
    static const char *const wrappers[] = {"_orig_mod", "_checkpoint_wrapped_module",
                                           "_fsdp_wrapped_module", "base_layer", "base_model"};
    for (size_t i = 0; i < COUNT_OF(wrappers); i++)
        if (part_is(part, length, wrappers[i]))
            return true;
    /* Some saves of a model with a tower put the language model's prefix on too much. */
    return (is_leading && part_is(part, length, "module")) ||
           starts_with(part, "language_model.visual.") ||
           starts_with(part, "language_model.language_model.");
}

bool name_is_wrapped(const char *name)
{
    for (const char *part = name, *dot; (dot = strchr(part, '.')); part = dot + 1)
        if (is_wrapper(part, (size_t)(dot - part), part == name))
            return true;
    return false;
}

size_t base_prefix_length(const char *name, const char *model_type)
{
    size_t length = strcspn(name, ".");
    bool is_base = part_is(name, length, "model") || part_is(name, length, "transformer") ||
                   part_is(name, length, model_type);
    return is_base && name[length] ? length : 0;
}

void buf_plain_name(struct buf *out, const char *name, const char *model_type, bool unwrap)
{
    size_t start = out->length;
    const char *part = name;
    for (const char *dot; (dot = strchr(part, '.')); part = dot + 1) {
        size_t length = (size_t)(dot - part);
        bool is_leading = out->length == start;
        bool is_base = is_leading && base_prefix_length(part, model_type);
        if (!is_base && !part_is(part, length, "model") &&
            !(unwrap && is_wrapper(part, length, is_leading)))
            buf_add(out, part, length + 1);
    }
    /* transformers still reads the old names of a norm's two tensors. */
    bool is_norm = part != name && strstr(name, "LayerNorm.");
    if (is_norm && (str_eq(part, "gamma") || str_eq(part, "beta")))
        part = *part == 'g' ? "weight" : "bias";
    buf_str(out, part);
}

const char *axis_twin_word(const char *layer, size_t length, size_t axis)
{
    /* GPT-2 stores its matrices the other way round, so only the sizes tell its axes apart. */
    enum { ROWS = 1, COLUMNS = 2, EITHER = ROWS | COLUMNS };
    static const struct {
        const char *layer;
        unsigned axes;
        const char *word;
    } twins[] = {
        {"q_proj", ROWS, "queries"},
        {"o_proj", COLUMNS, "queries"},
        {"q", ROWS, "queries"},
        {"o", COLUMNS, "queries"},
        {"k_proj", ROWS, "keys"},
        {"v_proj", ROWS, "keys"},
        {"k", ROWS, "keys"},
        {"v", ROWS, "keys"},
        {"gate_proj", ROWS, "inner"},
        {"up_proj", ROWS, "inner"},
        {"down_proj", COLUMNS, "inner"},
        {"c_fc", EITHER, "inner"},
        {"c_proj", EITHER, "inner"},
        {"fc_in", ROWS, "inner"},
        {"fc_out", COLUMNS, "inner"},
    };
    for (size_t i = 0; axis < 2 && i < COUNT_OF(twins); i++)
        if (twins[i].axes >> axis & 1 && part_is(layer, length, twins[i].layer))
            return twins[i].word;
    return NULL;
}
