/* Choosing the output's dialect, and spelling each layer in it. */
#include "arch/names.h"
#include "arch/keys.h"
#include "arch/module_names.h"
#include "arch/patterns.h"
#include "lora/internal.h"
#include "merge/image.h"

const char *const lora_format_names[LORA_FORMATS] = {"", "peft", "kohya", "diffusers"};

static bool read_name(const struct names *names, const char *text, struct image_survey survey,
                      struct image_name *name)
{
    struct arena *arena = &names->lora->arena;
    AUTO_BUF struct buf plain = {0};
    if (names->lora->is_image)
        return image_name_read(name, text, survey, arena);
    buf_common_name(&plain, text, names->model_type);
    const char *key = buf_ok(&plain) ? arena_strdup(arena, plain.data) : NULL;
    *name = (struct image_name){IMAGE_OTHER, text, .count = 1,
                                .pieces = {{key, key, ALL_ROWS, ALL_ROWS}}};
    return key;
}

static bool read_patch_name(const struct names *names, const struct lora_input *input,
                            const struct patch *patch, struct image_name *name)
{
    const char *text = patch_full_name(patch, &names->lora->arena);
    return text && read_name(names, text, input->is_model ? input->survey : names->survey, name);
}

bool names_read(const struct names *names, const struct lora_input *input,
                const struct patch *patch, struct image_name *name)
{
    if (!read_patch_name(names, input, patch, name))
        return false;
    if (names->naming == NAMES_KEPT) {
        name->count = 1;
        name->pieces[0].own = ALL_ROWS;
    }
    return true;
}

/* The module of a name that diffusers has given, without the wrapper that CLIP may have. */
static const char *dotted_module(const struct image_name *name, struct arena *arena)
{
    const char *dot = strrchr(name->inner, '.'), *start = name->inner;
    start += starts_with(start, "text_model.") ? strlen("text_model.") : 0;
    return arena_copy(arena, start, dot && dot > start ? (size_t)(dot - start) : strlen(start));
}

static bool has_diffusers_dots(const struct image_name *name)
{
    return !name->is_original && (name->is_of_diffusers || !name->has_prefix);
}

static bool add_to_base(struct names *names, const char *text, const struct tensor *tensor)
{
    struct image_name name;
    if (!read_name(names, text, names->survey, &name))
        return false;
    for (const struct image_piece *at = name.pieces; at < name.pieces + name.count; at++) {
        struct base_piece piece = {tensor, at->own, .is_met = text != tensor->name,
                                   name.is_transposed};
        if (has_diffusers_dots(&name) &&
            !(piece.dotted = dotted_module(&name, &names->lora->arena)))
            return false;
        /* Its own name leads to it too, in case two names are alike without their wrappers. */
        if (!map_add(&names->base_by_key, at->key, names->base.count, NULL) ||
            (!names->lora->is_image &&
             !map_add(&names->base_by_key, text, names->base.count, NULL)) ||
            !VEC_PUSH(&names->base, piece))
            return false;
    }
    return true;
}

static bool index_base(struct names *names)
{
    const struct source *base = names->lora->base;
    CLEANUP(side_file_free) struct side_file config = {0};
    if (!side_file_read(&config, base, CONFIG_FILE))
        return FAIL_AS(ERROR_SOURCE);
    names->model_type = settings_string(&config.settings, TYPE_KEY, &names->lora->arena);
    VEC_EACH (tensor, &base->model.tensors)
        image_survey_add(&names->survey, tensor->name);
    VEC_EACH (tensor, &base->model.tensors)
        if (!add_to_base(names, tensor->name, tensor))
            return false;
    VEC_EACH (pair, &base->model.metadata.pairs) {
        const struct tensor *tied = model_find_tied(&base->model, pair->key);
        if (tied && !add_to_base(names, pair->key, tied))
            return false;
    }
    /* A head that is not stored is the embedding. */
    for (const struct head_pair *pair = head_pairs; pair->embedding; pair++)
        if (source_find(base, pair->embedding))
            return add_to_base(names, pair->head, source_find(base, pair->embedding));
    return true;
}

struct base_piece *names_find_in_base(const struct names *names, const struct patch *patch,
                                      const struct image_piece *piece)
{
    uint32_t found = names->lora->is_image ? NOT_FOUND : map_get(&names->base_by_key, patch->name);
    if (found == NOT_FOUND)
        found = map_get(&names->base_by_key, piece->key);
    return found == NOT_FOUND ? NULL : &names->base.items[found];
}

/* How an input of an image model is named. */
struct style {
    enum lora_format format;
    bool has_original, is_of_diffusers;
    const char *prefix; /* of its denoiser's names, in that many bytes */
    size_t prefix_length;
};

/* What the names of all inputs say together. */
struct styles {
    struct style first;
    bool are_alike, has_original, is_flux, lacks_original;
};

static void count_piece(struct names *names, struct styles *styles, const struct image_piece *piece,
                        bool is_matrix)
{
    AUTO_BUF struct buf unused = {0};
    struct row_share rows;
    names->is_unet |= matches_any("down_blocks_* mid_block_* up_blocks_*", piece->module);
    names->is_xl |=
        matches_any("*_attentions_*_transformer_blocks_1_* add_embedding*", piece->module);
    styles->is_flux |= starts_with(piece->module, "single_transformer_blocks_");
    styles->lacks_original |=
        is_matrix && !buf_original_module(&unused, piece, names->survey, &rows);
}

static bool find_style(struct names *names, struct styles *styles, const struct lora_input *input,
                       struct style *style)
{
    const struct source *source = input->adapter.source;
    *style = (struct style){FORMAT_DIFFUSERS, .is_of_diffusers = true, .prefix = ""};
    VEC_EACH (patch, &input->adapter.patches) {
        struct image_name name;
        const struct tensor *whole = patch->parts[PART_WHOLE];
        const char *text = patch_full_name(patch, &names->lora->arena);
        if (!text || !read_patch_name(names, input, patch, &name))
            return false;
        style->has_original |= name.is_original;
        style->is_of_diffusers &= name.is_of_diffusers;
        if (patch->component || (input->is_model && name.is_original))
            style->format = FORMAT_KOHYA;
        names->is_xl |= name.component == IMAGE_CLIP_2;
        if (name.component != IMAGE_DENOISER)
            continue;
        style->prefix = text;
        style->prefix_length = strlen(text) - strlen(name.inner);
        names->is_unet |= matches_any("unet.* unet/*", text);
        for (size_t i = 0; i < name.count; i++)
            count_piece(names, styles, &name.pieces[i], !whole || whole->spec.rank > 1);
    }
    if (!input->is_model && dialect_of(source).has_peft_prefix)
        style->format = FORMAT_PEFT;
    return true;
}

static bool styles_are_alike(struct style a, struct style b)
{
    return a.format == b.format && a.has_original == b.has_original &&
           a.prefix_length == b.prefix_length && memcmp(a.prefix, b.prefix, a.prefix_length) == 0;
}

static bool choose_for_images(struct names *names, bool is_file)
{
    struct lora *lora = names->lora;
    struct styles styles = {.are_alike = true};
    VEC_EACH (input, &lora->inputs) {
        struct style style;
        if (!find_style(names, &styles, input, &style))
            return false;
        styles.first = input == lora->inputs.items ? style : styles.first;
        styles.are_alike &= !input->is_model && styles_are_alike(style, styles.first);
        styles.has_original |= style.has_original;
    }
    /* ComfyUI's names are neither kohya's nor diffusers', and stay unless a format is asked for. */
    bool may_keep = (!lora->format && is_file) || styles.first.format != FORMAT_DIFFUSERS ||
                    (styles.first.is_of_diffusers && !styles.first.has_original);
    if (!lora->format)
        lora->format = styles.first.format == FORMAT_KOHYA && !is_file ? FORMAT_DIFFUSERS
                                                                       : styles.first.format;
    if (lora->format == FORMAT_KOHYA && !is_file)
        return REFUSE(
            "an adapter of kohya's is one file, so name an OUTPUT that ends in .safetensors");
    /* kohya trains Stable Diffusion under diffusers' names, and SDXL and Flux under the original.
     */
    bool is_original = names->is_unet ? names->is_xl : styles.is_flux || styles.has_original;
    if (styles.are_alike && may_keep && lora->format == styles.first.format)
        names->naming = NAMES_KEPT;
    else if (lora->format == FORMAT_KOHYA && is_original && !styles.lacks_original)
        names->naming = NAMES_ORIGINAL;
    else
        names->naming = NAMES_OF_DIFFUSERS;
    return true;
}

#define STORED_NAMES_HINT                                                                          \
    "if whatever loads the adapter goes by the names in the model's files, as `stfs merge` does, " \
    "give --stored-names"

static bool check_loaders(const struct lora *lora)
{
    bool has_model = false;
    VEC_EACH (input, &lora->inputs) {
        has_model |= input->is_model && !lora->is_image;
        if (input->loader.unknown && !lora->wants_stored_names && !lora->is_image)
            return REFUSE(
                "transformers renames the layers of many models as it loads them, and "
                "stfs does not know what PEFT would call those of a \"%.100s\"; " STORED_NAMES_HINT,
                input->loader.unknown);
    }
    return has_model || !lora->wants_stored_names ||
           REFUSE("--stored-names is for an INPUT that is a model, and no image model");
}

bool names_choose(struct names *names, struct lora *lora)
{
    *names = (struct names){lora, NAMES_KEPT, .peft_component = -1};
    if (!check_loaders(lora) || (lora->base && !index_base(names)))
        return false;
    if (lora->is_image)
        return choose_for_images(names, container_of_name(lora->output));
    if (lora->format && lora->format != FORMAT_PEFT)
        return REFUSE("--format %s is for the adapters of image models, and no INPUT is named as "
                      "one of those; leave it out",
                      lora_format_names[lora->format]);
    lora->format = FORMAT_PEFT;
    return true;
}

void names_free(struct names *names)
{
    free(names->base.items);
    map_free(&names->base_by_key);
}

static const char *prefix_of(const struct names *names, enum image_component component)
{
    static const char *const encoders[][2] = {
        [IMAGE_CLIP_1] = {"text_encoder.", "lora_te1_"},
        [IMAGE_CLIP_2] = {"text_encoder_2.", "lora_te2_"},
        [IMAGE_T5] = {"text_encoder_3.", "lora_te3_"},
    };
    bool is_kohya = names->lora->format == FORMAT_KOHYA;
    if (names->lora->format == FORMAT_PEFT)
        return "";
    if (component == IMAGE_DENOISER && !is_kohya)
        return names->is_unet ? "unet." : "transformer.";
    if (component == IMAGE_DENOISER)
        return names->is_unet || names->naming == NAMES_ORIGINAL ? "lora_unet_"
                                                                 : "lora_transformer_";
    if (is_kohya && component == IMAGE_CLIP_1 && names->is_unet && !names->is_xl)
        return "lora_te_";
    return encoders[component][is_kohya];
}

static bool add_dotted(const struct names *names, struct buf *out, const struct patch *patch,
                       const struct image_name *name, const struct image_piece *piece)
{
    const struct base_piece *base = names_find_in_base(names, patch, piece);
    const char *known = base ? base->dotted : NULL;
    if (!known && has_diffusers_dots(name) && !(known = dotted_module(name, &names->lora->arena)))
        return false;
    if (known)
        buf_str(out, known);
    return known || buf_dotted_module(out, piece->module) ||
           REFUSE("stfs does not know what diffusers calls the layer of \"%s\"; give the pipeline "
                  "as --base, or keep the adapter's own format",
                  patch->key);
}

static bool check_component(struct names *names, const struct patch *patch,
                            enum image_component component)
{
    if (component == IMAGE_OTHER)
        return REFUSE("\"%s\" is for neither a denoiser nor a text encoder; leave it out with "
                      "--except, or keep the adapter's own format",
                      patch->key);
    if (names->peft_component < 0)
        names->peft_component = (int)component;
    return names->lora->format != FORMAT_PEFT || names->peft_component == (int)component ||
           REFUSE("an adapter of PEFT's is for one model, and \"%s\" is for a second; choose the "
                  "denoiser or one text encoder with --only, or give --format diffusers",
                  patch->key);
}

bool names_spell(struct names *names, const struct lora_input *input, const struct patch *patch,
                 const struct image_name *name, const struct image_piece *piece,
                 struct spelling *spelling)
{
    struct arena *arena = &names->lora->arena;
    AUTO_BUF struct buf text = {0};
    bool is_kohya = names->lora->format == FORMAT_KOHYA;
    if (names->naming == NAMES_KEPT && input->is_model) {
        if (!buf_loaded_name(&text, patch->name,
                             names->lora->wants_stored_names ? &(struct loader){0}
                                                             : &input->loader))
            return REFUSE("transformers splits \"%s\" as it loads the model, so PEFT has no such "
                          "layer; " STORED_NAMES_HINT,
                          patch->name);
        const char *loaded = buf_ok(&text) ? arena_strdup(arena, text.data) : NULL;
        *spelling = (struct spelling){loaded, piece->key, ALL_ROWS};
        return loaded;
    }
    if (names->naming == NAMES_KEPT) {
        *spelling = (struct spelling){patch_full_name(patch, arena), piece->key, ALL_ROWS};
        return spelling->name;
    }
    if (!check_component(names, patch, name->component))
        return false;
    spelling->rows = piece->in_diffusers;
    buf_str(&text, prefix_of(names, name->component));
    if ((name->component == IMAGE_CLIP_1 || name->component == IMAGE_CLIP_2) &&
        !str_eq(piece->module, "text_projection"))
        buf_str(&text, is_kohya ? "text_model_" : "text_model.");
    bool is_renamed = names->naming == NAMES_ORIGINAL && name->component == IMAGE_DENOISER &&
                      buf_original_module(&text, piece, names->survey, &spelling->rows);
    if (is_kohya && !is_renamed)
        buf_str(&text, piece->module);
    if (!is_kohya && !add_dotted(names, &text, patch, name, piece))
        return false;
    buf_str(&text, name->is_bias ? ".bias" : ".weight");
    spelling->key = spelling->name = buf_ok(&text) ? arena_strdup(arena, text.data) : NULL;
    return spelling->name;
}
