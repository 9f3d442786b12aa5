#include "arch/image_names.h"

#include "arch/patterns.h"

enum { USUAL_RESNETS = 2, DIGITS_MAX = 4 };

/* How the # of an original name becomes those of diffusers'. */
enum numbering { ALIKE, GOING_DOWN, GOING_UP };

struct rule {
    const char *original;
    const char *diffusers[4]; /* more than one if the original has them fused, in this order */
    const struct rule *inner; /* the rules for the rest of the name, if it may go on */
    enum numbering numbering;
    bool swaps_halves;
};

/* As `inner`: the rest is the same under both namings. */
static const struct rule same[] = {{NULL}};

// clang-format off
static const struct rule resnet[] = {
    {"in_layers.0", {"norm1"}},
    {"in_layers.2", {"conv1"}},
    {"emb_layers.1", {"time_emb_proj"}},
    {"out_layers.0", {"norm2"}},
    {"out_layers.3", {"conv2"}},
    {"skip_connection", {"conv_shortcut"}},
    {NULL},
};

static const struct rule double_block[] = {
    {"img_attn.qkv", {"attn.to_q", "attn.to_k", "attn.to_v"}},
    {"txt_attn.qkv", {"attn.add_q_proj", "attn.add_k_proj", "attn.add_v_proj"}},
    {"img_attn.proj", {"attn.to_out.0"}},
    {"txt_attn.proj", {"attn.to_add_out"}},
    {"img_attn.norm.query_norm", {"attn.norm_q"}},
    {"img_attn.norm.key_norm", {"attn.norm_k"}},
    {"txt_attn.norm.query_norm", {"attn.norm_added_q"}},
    {"txt_attn.norm.key_norm", {"attn.norm_added_k"}},
    {"img_mlp.0", {"ff.net.0.proj"}},
    {"img_mlp.2", {"ff.net.2"}},
    {"txt_mlp.0", {"ff_context.net.0.proj"}},
    {"txt_mlp.2", {"ff_context.net.2"}},
    {"img_mod.lin", {"norm1.linear"}},
    {"txt_mod.lin", {"norm1_context.linear"}},
    {NULL},
};

static const struct rule single_block[] = {
    {"linear1", {"attn.to_q", "attn.to_k", "attn.to_v", "proj_mlp"}},
    {"linear2", {"proj_out"}},
    {"modulation.lin", {"norm.linear"}},
    {"norm.query_norm", {"attn.norm_q"}},
    {"norm.key_norm", {"attn.norm_k"}},
    {NULL},
};

/* The first that matches counts. */
static const struct rule denoiser[] = {
    /* Stable Diffusion and SDXL */
    {"time_embed.0", {"time_embedding.linear_1"}},
    {"time_embed.2", {"time_embedding.linear_2"}},
    {"label_emb.0.0", {"add_embedding.linear_1"}},
    {"label_emb.0.2", {"add_embedding.linear_2"}},
    {"input_blocks.0.0", {"conv_in"}},
    {"input_blocks.#.0.op", {"down_blocks.#.downsamplers.0.conv"}, NULL, GOING_DOWN},
    {"input_blocks.#.0", {"down_blocks.#.resnets.#"}, resnet, GOING_DOWN},
    {"input_blocks.#.1", {"down_blocks.#.attentions.#"}, same, GOING_DOWN},
    {"middle_block.0", {"mid_block.resnets.0"}, resnet},
    {"middle_block.1", {"mid_block.attentions.0"}, same},
    {"middle_block.2", {"mid_block.resnets.1"}, resnet},
    {"output_blocks.#.2.conv", {"up_blocks.#.upsamplers.0.conv"}, NULL, GOING_UP},
    {"output_blocks.#.1.conv", {"up_blocks.#.upsamplers.0.conv"}, NULL, GOING_UP},
    {"output_blocks.#.0", {"up_blocks.#.resnets.#"}, resnet, GOING_UP},
    {"output_blocks.#.1", {"up_blocks.#.attentions.#"}, same, GOING_UP},
    {"out.0", {"conv_norm_out"}},
    {"out.2", {"conv_out"}},
    /* Flux */
    {"img_in", {"x_embedder"}},
    {"txt_in", {"context_embedder"}},
    {"time_in.in_layer", {"time_text_embed.timestep_embedder.linear_1"}},
    {"time_in.out_layer", {"time_text_embed.timestep_embedder.linear_2"}},
    {"vector_in.in_layer", {"time_text_embed.text_embedder.linear_1"}},
    {"vector_in.out_layer", {"time_text_embed.text_embedder.linear_2"}},
    {"guidance_in.in_layer", {"time_text_embed.guidance_embedder.linear_1"}},
    {"guidance_in.out_layer", {"time_text_embed.guidance_embedder.linear_2"}},
    {"double_blocks.#", {"transformer_blocks.#"}, double_block},
    {"single_blocks.#", {"single_transformer_blocks.#"}, single_block},
    {"final_layer.linear", {"proj_out"}},
    {"final_layer.adaLN_modulation.1", {"norm_out.linear"}, .swaps_halves = true},
    {NULL},
};

static const struct rule clip_layer[] = {
    {"attn.in_proj", {"self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"}},
    {"attn.out_proj", {"self_attn.out_proj"}},
    {"ln_1", {"layer_norm1"}},
    {"ln_2", {"layer_norm2"}},
    {"mlp.c_fc", {"mlp.fc1"}},
    {"mlp.c_proj", {"mlp.fc2"}},
    {NULL},
};

static const struct rule open_clip[] = {
    {"transformer.resblocks.#", {"encoder.layers.#"}, clip_layer},
    {"token_embedding", {"embeddings.token_embedding"}},
    {"positional_embedding", {"embeddings.position_embedding"}},
    {"ln_final", {"final_layer_norm"}},
    {NULL},
};

static const struct prefix {
    const char *text;
    enum image_component component;
    bool is_of_diffusers;
} prefixes[] = {
    /* A pipeline, and diffusers' adapters */
    {"unet/", IMAGE_DENOISER, true},           {"unet.", IMAGE_DENOISER, true},
    {"transformer/", IMAGE_DENOISER, true},    {"transformer.", IMAGE_DENOISER, true},
    {"text_encoder/", IMAGE_CLIP_1, true},     {"text_encoder.", IMAGE_CLIP_1, true},
    {"text_encoder_2/", IMAGE_CLIP_2, true},   {"text_encoder_2.", IMAGE_CLIP_2, true},
    {"text_encoder_3/", IMAGE_T5, true},       {"text_encoder_3.", IMAGE_T5, true},
    /* kohya, OneTrainer and LyCORIS */
    {"lora_unet_", IMAGE_DENOISER},            {"lora_transformer_", IMAGE_DENOISER},
    {"lycoris_", IMAGE_DENOISER},
    {"lora_te_", IMAGE_CLIP_1},                {"lora_te1_", IMAGE_CLIP_1},
    {"lora_te2_", IMAGE_CLIP_2},               {"lora_te3_", IMAGE_T5},
    /* Single files, and ComfyUI's adapters */
    {"model.diffusion_model.", IMAGE_DENOISER},
    {"diffusion_model.", IMAGE_DENOISER},
    {"cond_stage_model.transformer.", IMAGE_CLIP_1},
    {"cond_stage_model.model.", IMAGE_CLIP_1},
    {"conditioner.embedders.0.transformer.", IMAGE_CLIP_1},
    {"conditioner.embedders.0.model.", IMAGE_CLIP_2},
    {"conditioner.embedders.1.model.", IMAGE_CLIP_2},
    {"text_encoders.clip_l.transformer.", IMAGE_CLIP_1},
    {"text_encoders.clip_g.transformer.", IMAGE_CLIP_2},
    {"text_encoders.t5xxl.transformer.", IMAGE_T5},
    {"", IMAGE_DENOISER},
};

#define OTHER_COMPONENTS \
    "*/* vae.* first_stage_model.* controlnet.* control_model.* model_ema.* transformer_2.* " \
    "text_encoders.* conditioner.*"

/* The names of diffusers' modules in those models, between spaces. */
static const char words[] =
    "add_embedding add_k_proj add_q_proj add_v_proj attentions attn attn1 attn2 context_embedder "
    "conv conv1 conv2 conv_in conv_norm_out conv_out conv_shortcut down_blocks downsamplers ff "
    "ff_context guidance_embedder linear linear_1 linear_2 mid_block net norm norm1 norm1_context "
    "norm2 norm3 norm_added_k norm_added_q norm_k norm_out norm_q proj proj_in proj_mlp proj_out "
    "resnets single_transformer_blocks text_embedder time_emb_proj time_embedding time_text_embed "
    "timestep_embedder to_add_out to_k to_out to_q to_v transformer_blocks up_blocks upsamplers "
    "x_embedder "
    /* CLIP and T5 */
    "embeddings encoder fc1 fc2 final_layer_norm k_proj layer_norm1 layer_norm2 layers mlp out_proj "
    "position_embedding q_proj self_attn text_projection token_embedding v_proj "
    "DenseReluDense SelfAttention block k layer layer_norm o q v wi_0 wi_1 wo ";
// clang-format on

static char flat(char c)
{
    return (char)(c == '.' ? '_' : c);
}

void buf_flat(struct buf *out, const char *name, size_t length)
{
    for (size_t i = 0; i < length; i++)
        buf_char(out, flat(name[i]));
}

/* What follows the pattern and its separator, or NULL. Each # fills in the next of `numbers`. */
static const char *match(const char *pattern, const char *name, unsigned *numbers)
{
    for (; *pattern; pattern++) {
        size_t digits = *pattern == '#' ? strspn(name, "0123456789") : 0;
        if (digits && digits <= DIGITS_MAX) {
            *numbers++ = (unsigned)strtoul(name, NULL, 10);
            name += digits;
        } else if (*pattern == '#' || flat(*pattern) != flat(*name++)) {
            return NULL;
        }
    }
    return !*name ? name : flat(*name) == '_' ? name + 1 : NULL;
}

/* Appends the pattern as the next parts of a flat name. */
static void add_parts(struct buf *out, const char *pattern, const unsigned *numbers, bool follows)
{
    if (follows && *pattern)
        buf_char(out, '_');
    for (; *pattern; pattern++)
        if (numbers && *pattern == '#')
            buf_u64(out, *numbers++);
        else
            buf_char(out, flat(*pattern));
}

/* A module's name as one rule, or a rule and an inner one, match it. */
struct reading {
    const struct rule *outer, *last;
    size_t piece;        /* which of the last rule's diffusers names it has */
    unsigned numbers[2]; /* the outer rule's */
    const char *rest;
};

static bool find_rule(struct reading *reading, const struct rule *rules, const char *name,
                      bool by_original)
{
    for (const struct rule *rule = rules; rule->original; rule++)
        for (size_t i = 0; i < COUNT_OF(rule->diffusers) && rule->diffusers[i]; i++) {
            struct reading own = *reading;
            own.outer = own.outer ? own.outer : rule;
            own.last = rule;
            own.piece = i;
            own.rest = match(by_original ? rule->original : rule->diffusers[i], name, own.numbers);
            if (!own.rest || !*own.rest != !rule->inner)
                continue;
            if (rule->inner && rule->inner != same &&
                !find_rule(&own, rule->inner, own.rest, by_original))
                continue;
            *reading = own;
            return true;
        }
    return false;
}

static size_t count_fused(const struct rule *rule)
{
    size_t count = 1;
    while (count < COUNT_OF(rule->diffusers) && rule->diffusers[count])
        count++;
    return count;
}

/* The fourth of Flux's is four times as wide as q, k and v. */
static struct row_share share_of(const struct rule *rule, size_t piece)
{
    unsigned count = (unsigned)count_fused(rule);
    return (struct row_share){(unsigned)piece, piece == 3 ? 4 : 1, count == 4 ? 7 : count};
}

static unsigned resnets_of(struct image_survey model)
{
    return model.resnets ? model.resnets : USUAL_RESNETS;
}

/* The original numbers a block's resnets and its sampler in one row, after a first convolution. */
static void number_as_diffusers(struct reading *reading, struct image_survey model)
{
    unsigned number = reading->numbers[0] - (reading->outer->numbering == GOING_DOWN);
    if (reading->outer->numbering == ALIKE)
        return;
    reading->numbers[0] = number / (resnets_of(model) + 1);
    reading->numbers[1] = number % (resnets_of(model) + 1);
}

bool buf_original_module(struct buf *out, const struct image_piece *piece,
                         struct image_survey model, struct row_share *rows)
{
    struct reading reading = {.numbers[1] = resnets_of(model)};
    if (!find_rule(&reading, denoiser, piece->module, false) ||
        reading.numbers[1] > resnets_of(model))
        return false;
    unsigned number = reading.numbers[0];
    if (reading.outer->numbering != ALIKE)
        number = number * (resnets_of(model) + 1) + reading.numbers[1] +
                 (reading.outer->numbering == GOING_DOWN);
    add_parts(out, reading.outer->original, &number, false);
    add_parts(out, reading.last == reading.outer ? reading.rest : reading.last->original, NULL,
              true);
    *rows = share_of(reading.last, reading.piece);
    if (reading.last->swaps_halves)
        *rows = (struct row_share){1 - piece->in_diffusers.first, 1, 2};
    return true;
}

static bool add_piece(struct image_name *read, struct buf *module, struct image_piece piece,
                      struct arena *arena)
{
    piece.module = buf_ok(module) ? arena_strdup(arena, module->data) : NULL;
    piece.key = piece.module ? arena_printf(arena, "%d %d %u %s", (int)read->component,
                                            read->is_bias, piece.in_diffusers.first, piece.module)
                             : NULL;
    read->pieces[read->count++] = piece;
    return piece.key;
}

/* `rule` may be NULL. */
static bool add_module(struct image_name *read, struct buf *module, const struct rule *rule,
                       struct row_share own, struct arena *arena)
{
    if (!rule || !rule->swaps_halves)
        return add_piece(read, module, (struct image_piece){NULL, NULL, own, ALL_ROWS}, arena);
    for (unsigned half = 0; half < 2; half++) {
        struct image_piece piece = {.own = {half, 1, 2},
                                    .in_diffusers = {read->is_original ? 1 - half : half, 1, 2}};
        if (!add_piece(read, module, piece, arena))
            return false;
    }
    return true;
}

static bool add_renamed(struct image_name *read, const struct reading *reading, struct arena *arena)
{
    for (size_t i = 0; i < count_fused(reading->last); i++) {
        AUTO_BUF struct buf module = {0};
        bool has_inner = reading->last != reading->outer;
        add_parts(&module, reading->outer->diffusers[0], reading->numbers, false);
        add_parts(&module, has_inner ? reading->last->diffusers[i] : reading->rest, NULL, true);
        if (!add_module(read, &module, reading->last, share_of(reading->last, i), arena))
            return false;
    }
    return true;
}

static bool is_block(const char *inner)
{
    unsigned numbers[2];
    for (const struct rule *rule = denoiser; rule->original; rule++)
        if (rule->inner &&
            (match(rule->original, inner, numbers) || match(rule->diffusers[0], inner, numbers)))
            return true;
    return false;
}

static struct image_name read_prefix(const char *name)
{
    const struct prefix *prefix = prefixes;
    while (!starts_with(name, prefix->text))
        prefix++;
    struct image_name read = {prefix->component, name + strlen(prefix->text),
                              .has_prefix = *prefix->text,
                              .is_of_diffusers = prefix->is_of_diffusers};
    if (!read.has_prefix && matches_any(OTHER_COMPONENTS, name))
        read.component = IMAGE_OTHER;
    /* Flux has its T5 second, and kohya counts it third. */
    if (read.component == IMAGE_CLIP_2 && match("encoder.block", read.inner, NULL))
        read.component = IMAGE_T5;
    read.is_block = read.component == IMAGE_DENOISER && is_block(read.inner);
    return read;
}

bool image_name_has_prefix(const char *name)
{
    return read_prefix(name).has_prefix;
}

void image_survey_add(struct image_survey *survey, const char *name)
{
    struct image_name read = read_prefix(name);
    unsigned number = 0;
    survey->has_blocks |= read.is_block;
    if (read.component != IMAGE_DENOISER)
        return;
    if (match("down_blocks.0.resnets.#", read.inner, &number) && number >= survey->resnets)
        survey->resnets = number + 1;
    /* The first sampler follows the first block's resnets. */
    if (match("input_blocks.#.0.op", read.inner, &number) && number > 1 &&
        (!survey->resnets || number <= survey->resnets))
        survey->resnets = number - 1;
}

bool image_name_read(struct image_name *read, const char *name, struct image_survey model,
                     struct arena *arena)
{
    AUTO_BUF struct buf module = {0};
    *read = read_prefix(name);
    bool is_clip = read->component == IMAGE_CLIP_1 || read->component == IMAGE_CLIP_2;
    const char *unwrapped = is_clip ? match("text_model", read->inner, NULL) : NULL;
    const char *inner = unwrapped ? unwrapped : read->inner;
    buf_flat(&module, inner, strlen(inner));
    if (!buf_ok(&module))
        return false;
    read->is_bias = ends_with(module.data, "_bias");
    read->is_transposed = is_clip && str_eq(inner, "text_projection");
    if (read->is_bias || matches_any("*_weight *_norm_scale", module.data))
        buf_truncate(&module, (size_t)(strrchr(module.data, '_') - module.data));
    const struct rule *rules = is_clip ? open_clip : read->component ? same : denoiser;
    struct reading reading = {0};
    read->is_original = find_rule(&reading, rules, module.data, true);
    if (!read->is_original)
        return add_module(read, &module,
                          find_rule(&reading, rules, module.data, false) ? reading.last : NULL,
                          ALL_ROWS, arena);
    number_as_diffusers(&reading, model);
    return add_renamed(read, &reading, arena);
}

/* The length of the number or the longest known word that a flat name starts with, or 0. */
static size_t first_word(const char *name)
{
    size_t longest = strspn(name, "0123456789");
    for (const char *word = words, *end; (end = strchr(word, ' ')); word = end + 1) {
        size_t length = (size_t)(end - word);
        if (length > longest && strncmp(name, word, length) == 0 && strchr("_", name[length]))
            longest = length;
    }
    return strchr("_", name[longest]) ? longest : 0;
}

bool buf_dotted_module(struct buf *out, const char *name)
{
    for (size_t length; (length = first_word(name)); name += length + 1) {
        buf_add(out, name, length);
        if (!name[length])
            return true;
        buf_char(out, '.');
    }
    return false;
}
