/* Reading what each input changes. */
#include "arch/names.h"
#include "arch/patterns.h"
#include "lora/internal.h"
#include "merge/adapter_folder.h"
#include "merge/image.h"
#include "merge/lycoris.h"
#include "model/quantised.h"
#include "tensor/convert.h"

/* The last parts of modules that have a matrix, but are not called as linear layers. */
#define NO_LINEAR_LAYERS "*embed* *_emb wte wpe w shared *attention_bias *norm* gate router dt_proj"

bool side_file_read(struct side_file *file, const struct source *source, const char *name)
{
    char path[PATH_MAX];
    return path_sibling(path, source->path, name) && config_slurp(path, &file->text) &&
           (settings_read(&file->settings, config_span(&file->text)) || FAIL_IN("%s", path));
}

void side_file_free(struct side_file *file)
{
    settings_free(&file->settings);
    buf_free(&file->text);
}

/* PyTorch's own attention reads the weight of its out_proj, and never calls that layer. */
static bool is_read_directly(const struct source *source, const char *name)
{
    char sibling[PATH_MAX];
    int stem = (int)strlen(name) - (int)strlen("out_proj.weight");
    return ends_with(name, "out_proj.weight") &&
           path_format(sibling, "%.*sin_proj_weight", stem, name) && source_find(source, sibling);
}

bool takes_factors(const struct lora *lora, const struct source *source,
                   const struct tensor *tensor, const struct image_name *name)
{
    const struct spec *spec = &tensor->spec;
    char module[NAME_MAX + 1];
    /* A convolution with one input is nearly always one for each channel. */
    if (spec->rank < 2 || !spec_count(spec) || !convert_is_castable(spec->dtype) ||
        (spec->rank > 2 && spec->shape[1] == 1) || !ends_with(tensor->name, "weight"))
        return false;
    if (lora->is_image && name->component != IMAGE_DENOISER)
        return (name->component == IMAGE_CLIP_1 || name->component == IMAGE_CLIP_2) &&
               starts_with(name->pieces[0].module, "encoder_layers_");
    const char *dot = strrchr(tensor->name, '.');
    if (!dot || !str_eq(dot, ".weight"))
        return false;
    const char *start = memrchr(tensor->name, '.', (size_t)(dot - tensor->name));
    start = start ? start + 1 : tensor->name;
    *stpncpy(module, start, min_u64((size_t)(dot - start), NAME_MAX)) = '\0';
    /* Whisper asks its convolutions for their stride, which those of PEFT do not have. */
    if (spec->rank == 3)
        return lora->is_image && strstr(module, "conv");
    return spec->rank > 2 || lora->is_image ||
           (!matches_any(NO_LINEAR_LAYERS, module) && !is_read_directly(source, tensor->name));
}

static bool check_dense(const struct source *source)
{
    if (source_is_gguf(source))
        return REFUSE("%s is GGUF, and no loader would find an adapter's layers under its names; "
                      "first `stfs convert` it to a folder, with -o dequantize",
                      source->path);
    AUTO_FREE struct named_spec *named = quantised_roles_of(&source->model);
    for (size_t i = 0; named && i < source->model.tensors.count; i++)
        if (named[i].role != QUANTISED_NOT || named[i].spec->dtype->bits < 8)
            return REFUSE("%s is quantised (\"%s\"), and its stored values have no difference; add "
                          "-o dequantize",
                          source->path, named[i].name);
    return named;
}

static bool add_whole(struct adapter *adapter, const char *name, const struct tensor *tensor)
{
    struct patch patch = {PATCH_REPLACE, .key = name, .module = name, .name = name, .scale = 1};
    patch.parts[PART_WHOLE] = tensor;
    return VEC_PUSH(&adapter->patches, patch);
}

/* A head that is tied is not stored, but it has changed with the embedding. */
static bool add_tied_head(struct adapter *adapter, const struct settings *config,
                          const struct source *base)
{
    const struct model *model = &adapter->source->model;
    const struct head_pair *pair = head_pairs;
    while (pair->embedding && !model_find(model, pair->embedding))
        pair++;
    if (!pair->embedding || model_find(model, pair->head))
        return true;
    bool is_twin = !source_find(base, pair->head);
    if (settings_is_literal(config, "tie_word_embeddings", "false") ||
        (!is_twin && !settings_is_literal(config, "tie_word_embeddings", "true")))
        return true;
    if (!add_whole(adapter, pair->head, model_find(model, pair->embedding)))
        return false;
    struct patch *head = &adapter->patches.items[adapter->patches.count - 1];
    head->is_twin = head->is_shared = is_twin;
    return true;
}

static bool read_model(struct lora *lora, struct lora_input *input)
{
    struct adapter *adapter = &input->adapter;
    CLEANUP(side_file_free) struct side_file config = {0};
    bool has_head = false;
    if (!check_dense(adapter->source))
        return false;
    if (!side_file_read(&config, adapter->source, CONFIG_FILE) ||
        (!config.text.data && !side_file_read(&config, lora->base, CONFIG_FILE)) ||
        !loader_read(&input->loader, &config.settings, &lora->arena))
        return FAIL_AS(ERROR_SOURCE);
    VEC_EACH (tensor, &adapter->source->model.tensors) {
        const struct spec *spec = &tensor->spec;
        has_head |= name_is(tensor->name, IS_HEAD);
        input->has_two_sides |= matches_any("~shared.weight", tensor->name);
        /* These two have more outputs than inputs. */
        input->is_conv1d |= matches_any("~c_fc.weight ~c_attn.weight", tensor->name) &&
                            name_is(tensor->name, IN_GPT2_STACK) && spec->rank == 2 &&
                            spec->shape[0] < spec->shape[1];
        if (!add_whole(adapter, tensor->name, tensor))
            return false;
    }
    /* A copy of the embedding would leave whatever is tied to it as it was. */
    VEC_EACH (patch, &adapter->patches)
        patch->is_shared = name_is(patch->name, IS_TOKEN_TABLE) &&
                           (!has_head || (input->has_two_sides && !name_is(patch->name, IS_HEAD)));
    return add_tied_head(adapter, &config.settings, lora->base);
}

static bool check_patch(const struct patch *patch)
{
    static const char way_on[] = "merge it into a mount of its base, and give that mount as the "
                                 "INPUT, with --base and --rank";
    if (patch->parts[PART_MAGNITUDE])
        return REFUSE("\"%s\" belongs to a DoRA, whose change depends on the weights; %s",
                      patch->parts[PART_MAGNITUDE]->name, way_on);
    if (patch->kind == PATCH_TOKENS || patch->parameter)
        return REFUSE("\"%s\" changes experts or single tokens, which stfs cannot write; leave it "
                      "out with --except, or %s",
                      patch->key, way_on);
    return patch->kind == PATCH_REPLACE || patch_check_floats(patch) || FAIL_AS(ERROR_REQUEST);
}

static bool turn_mlx_factors(struct adapter *adapter, struct patch *patch)
{
    if (patch->kind != PATCH_LOW_RANK || patch->layout != FACTORS_MLX)
        return true;
    patch->layout = name_is(patch->name, IS_EMBEDDING) ? FACTORS_EMBEDDING : FACTORS_USUAL;
    return (patch->parts[PART_UP] = adapter_transposed(adapter, patch->parts[PART_UP])) &&
           (patch->parts[PART_DOWN] = adapter_transposed(adapter, patch->parts[PART_DOWN]));
}

static bool read_adapter(struct lora *lora, struct adapter *adapter)
{
    char other[PATH_MAX];
    if (!adapter_read(adapter))
        return FAIL_AS(last_error()->code == ENOTSUP ? ERROR_REQUEST : ERROR_SOURCE);
    if (!adapter_check_scale(adapter, lora->has_weights) ||
        !adapter_find_trained_file(adapter, other))
        return false;
    return !*other || lora->wants_only_factors ||
           REFUSE("%s lies beside the adapter and may have been trained with it, but the output "
                  "has no place for it; give --factors-only to go without it",
                  other);
}

/* A pattern may match the tensor that is changed, or the adapter's own. */
static bool is_chosen(struct globs *globs, const struct patch *patch, const char *name)
{
    bool is_wanted = globs_want(globs, name), is_excepted = globs_except(globs, name);
    is_wanted |= globs_want(globs, patch->key);
    is_excepted |= globs_except(globs, patch->key);
    /* A tied head goes by its embedding too. */
    if (patch->is_twin) {
        is_wanted |= globs_want(globs, patch->parts[PART_WHOLE]->name);
        is_excepted |= globs_except(globs, patch->parts[PART_WHOLE]->name);
    }
    return is_wanted && !is_excepted;
}

static bool keep_chosen(struct lora *lora, struct lora_input *input, struct globs *globs)
{
    struct adapter *adapter = &input->adapter;
    bool may_be_image = !input->is_model && !dialect_of(adapter->source).has_peft_prefix;
    size_t kept = 0;
    VEC_EACH (patch, &adapter->patches) {
        const char *name = patch_full_name(patch, &lora->arena);
        if (!name)
            return false;
        image_survey_add(&input->survey, name);
        lora->is_image |= may_be_image && image_name_has_prefix(name);
        if (!is_chosen(globs, patch, name))
            continue;
        if (!check_patch(patch) || !turn_mlx_factors(adapter, patch))
            return FAIL_IN("%s", adapter->source->path);
        adapter->patches.items[kept++] = *patch;
    }
    adapter->patches.count = kept;
    lora->is_image |= input->survey.has_blocks;
    return true;
}

bool inputs_read(struct lora *lora)
{
    AUTO_GLOBS struct globs globs = {0};
    if ((lora->base && !check_dense(lora->base)) ||
        !globs_init(&globs, lora->only, lora->except, lora->inputs.items[0].adapter.source))
        return false;
    VEC_EACH (input, &lora->inputs) {
        if (input->is_model && !lora->base)
            return REFUSE("%s is a model, and no adapter; name the model that it was trained from "
                          "with --base",
                          input->adapter.source->path);
        if (!(input->is_model ? read_model(lora, input) : read_adapter(lora, &input->adapter)) ||
            !keep_chosen(lora, input, &globs))
            return false;
    }
    return globs_check_used(&globs);
}
