#include "quant/picks.h"

#include "arch/keys.h"
#include "arch/linears.h"
#include "arch/names.h"
#include "quant/conv1d.h"
#include "quant/loaders.h"

struct picking {
    struct picks *picks;
    const struct surveyed *surveyed;
    struct wish wish;
    const struct target *target;
    struct conv1d conv1d;
    bool has_tied_head;
    struct map tied;   /* the tensors that have a second name */
    struct map by_key; /* for one pass over the weights */
    struct arena arena;
};

static void picking_free(struct picking *picking)
{
    conv1d_free(&picking->conv1d);
    map_free(&picking->tied);
    map_free(&picking->by_key);
    arena_free(&picking->arena);
}

void picks_free(struct picks *picks)
{
    free(picks->weights.items);
    free(picks->dense.items);
    free(picks->by_tensor);
}

/* Why stfs leaves it dense unless a GLOB names it. */
static const char *const usual_reasons[MATRIX_KINDS] = {
    [MATRIX_UNKNOWN] = "not known to be a linear layer",
    [MATRIX_EMBEDDING] = "an embedding",
    [MATRIX_HEAD] = "a head",
    [MATRIX_ROUTER] = "a router",
    [MATRIX_IN_TOWER] = "outside the main stack of layers",
    [MATRIX_READ_DIRECTLY] = "the model's code needs its dense values",
    [MATRIX_FUSED_EXPERTS] = "experts in one tensor",
};

/* Why the scheme's loaders could not take it, whoever asks; or NULL. */
static const char *find_obstacle(const struct picking *picking, const struct tensor *tensor,
                                 enum matrix_kind kind)
{
    const struct target *target = picking->target;
    bool is_mlx = target_is(target, "mlx"), is_comfy = target_is(target, "comfy");
    if (kind == MATRIX_ROUTER || kind == MATRIX_FUSED_EXPERTS ||
        kind == (is_mlx ? MATRIX_KINDS : MATRIX_EMBEDDING) ||
        (kind == MATRIX_READ_DIRECTLY && !is_mlx && !is_comfy))
        return usual_reasons[kind];
    bool is_matrix = tensor->spec.rank == 2 || (is_mlx && kind == MATRIX_LINEAR);
    if (!is_matrix || !ends_with(tensor->name, ".weight") || !tensor->size ||
        tensor->spec.dtype->kind != KIND_FLOAT)
        return "no linear layer";
    if (map_get(&picking->tied, tensor->name) != NOT_FOUND ||
        (picking->has_tied_head && name_is(tensor->name, IS_HEAD)))
        return "tied to another weight";
    if (target->rule == CODES_NF4 && experts_length(tensor->name))
        return "transformers cannot load experts in this scheme";
    if (target->rule == CODES_COMFY_NVFP4 && ends_with(tensor->name, ".attn2.to_k.weight"))
        return "ComfyUI reads the model's sizes from its shape";
    enum layer_kind layout = conv1d_kind_of(&picking->conv1d, tensor->name);
    if (layout == LAYERS_UNKNOWN)
        return "nothing tells whether it is transposed, as in GPT-2";
    if (layout == LAYERS_CONV1D && target->rule != CODES_NF4)
        return "a Conv1D, which only nf4 takes";
    return NULL;
}

static bool leave_dense(struct picks *picks, const struct tensor *tensor, const char *reason)
{
    return VEC_PUSH(&picks->dense, (struct left_dense){tensor, reason});
}

static bool add_weight(struct picking *picking, const struct tensor *tensor)
{
    const struct spec *spec = &tensor->spec;
    struct target_choice choice = picking->wish.choice;
    uint64_t columns = spec->shape[spec->rank - 1], rows = spec_count(spec) / columns;
    if (spec->dtype->bits != 16 && spec->dtype->bits != 32)
        return REFUSE("\"%.300s\" is %s, and only BF16, F16 and F32 are quantised; cast it first",
                      tensor->name, spec->dtype->name);
    struct picked weight = {tensor, .next = NOT_FOUND};
    weight.is_transposed = conv1d_kind_of(&picking->conv1d, tensor->name) == LAYERS_CONV1D;
    /* With the scale 1, which transformers would need, vLLM's kernels lose the small scales. */
    if (choice.target->rule == CODES_NVFP4 && experts_length(tensor->name) && !choice.is_for_vllm)
        return REFUSE(
            "transformers ignores the global scales that experts such as \"%.300s\" have "
            "in nvfp4; add --vllm if the model is only for vLLM or SGLang, or else choose "
            "int4 or mxfp4",
            tensor->name);
    weight.matrix =
        (struct coded_matrix){{spec->dtype, choice.target->rule, choice.target->bits, choice.group},
                              weight.is_transposed ? columns : rows,
                              weight.is_transposed ? rows : columns};
    return VEC_PUSH(&picking->picks->weights, weight);
}

/* They are most of their model, so to leave them dense is not what was asked. */
static bool check_fused_experts(const struct picking *picking, const struct tensor *tensor,
                                bool is_wanted)
{
    const struct target *target = picking->target;
    bool splits = architecture_of(&picking->surveyed->config.model)->fusions;
    if (splits && (target_is(target, "compressed-tensors") || target->rule == CODES_NF4))
        return REFUSE("in this scheme, loaders look for the experts of \"%.300s\" one by one, and "
                      "stfs cannot split these; choose fp8-block",
                      tensor->name);
    if (!is_wanted || target->rule == CODES_NF4 || ends_with(tensor->name, "bias"))
        return true;
    error_set(EINVAL,
              "\"%.300s\" holds all experts of its layer, and stfs quantises them only one by one",
              tensor->name);
    if (loaders_take_split_experts(&picking->surveyed->config))
        error_append("split them first with `stfs experts --split`");
    error_append("to leave them dense, add --except '%s'",
                 experts_length(tensor->name) ? "*.experts.*" : "*moe.*_linear.weight");
    return FAIL_AS(ERROR_REQUEST);
}

static bool consider(struct picking *picking, const struct tensor *tensor, bool is_wanted)
{
    enum matrix_kind kind = matrix_kind_of(tensor->name, tensor->spec.rank);
    const char *reason = find_obstacle(picking, tensor, kind);
    if (kind == MATRIX_FUSED_EXPERTS && !check_fused_experts(picking, tensor, is_wanted))
        return false;
    if (!reason && !picking->wish.is_by_name)
        reason = usual_reasons[kind];
    if (!reason && !is_wanted)
        reason = "not chosen";
    return reason ? leave_dense(picking->picks, tensor, reason) : add_weight(picking, tensor);
}

static bool all_fit(const struct picks *picks, unsigned group)
{
    VEC_EACH (weight, &picks->weights) {
        struct coded_matrix matrix = weight->matrix;
        matrix.encoding.group = group;
        if (!coded_matrix_fits(&matrix))
            return false;
    }
    return true;
}

static bool refuse_shape(const struct picking *picking, const struct picked *weight)
{
    const struct target *target = picking->target;
    unsigned group = picking->wish.choice.group;
    error_set(EINVAL, "\"%.300s\" is %s, which %s cannot take", weight->tensor->name,
              spec_label(&weight->tensor->spec).text, target->name);
    if (group && weight->matrix.columns <= CODED_COLUMNS_LIMIT)
        error_append("its %s must be a multiple of %u",
                     target->rule == CODES_FP8_BLOCKS ? "rows and columns" : "columns", group);
    while (target->smallest_group && (group /= 2) >= target->smallest_group) {
        if (all_fit(picking->picks, group)) {
            error_append("add --group %u, which fits all", group);
            return FAIL_AS(ERROR_REQUEST);
        }
    }
    error_append("leave such weights dense with --except, or choose another scheme");
    return FAIL_AS(ERROR_REQUEST);
}

/* The same for all weights that a loader joins, and with `by_layer` for all experts of a layer. */
static const char *key_of(struct picking *picking, const char *name, bool by_layer)
{
    AUTO_BUF struct buf key = {0};
    if (by_layer && experts_length(name))
        buf_add(&key, name, experts_length(name));
    else
        buf_joined_name(&key, name);
    return buf_ok(&key) ? arena_strdup(&picking->arena, key.data) : NULL;
}

/* A few weights of another shape stay dense, as the makers leave them, with those they are joined
 * to. */
static bool leave_out_misfits(struct picking *picking)
{
    struct picks *picks = picking->picks;
    const struct picked *first = NULL;
    VEC_EACH (weight, &picks->weights) {
        if (coded_matrix_fits(&weight->matrix))
            continue;
        const char *key = key_of(picking, weight->tensor->name, true);
        first = first ? first : weight;
        if (!key || !map_add(&picking->by_key, key, 0, NULL))
            return false;
    }
    uint64_t sizes[2] = {0};
    AUTO_FREE bool *goes = mem_zeroed(picks->weights.count, sizeof *goes);
    for (size_t i = 0; goes && first && i < picks->weights.count; i++) {
        const char *key = key_of(picking, picks->weights.items[i].tensor->name, true);
        if (!key)
            return false;
        goes[i] = map_get(&picking->by_key, key) != NOT_FOUND;
        sizes[goes[i]] += picks->weights.items[i].tensor->size;
    }
    if (!goes || !first)
        return goes;
    if (picking->wish.is_by_name || sizes[true] > sizes[false])
        return refuse_shape(picking, first);
    size_t kept = 0;
    for (size_t i = 0; i < picks->weights.count; i++) {
        struct picked weight = picks->weights.items[i];
        if (!goes[i])
            picks->weights.items[kept++] = weight;
        else if (!leave_dense(picks, weight.tensor,
                              coded_matrix_fits(&weight.matrix)
                                  ? "loaders join it to one whose shape the groups do not divide"
                                  : "the groups do not divide its shape"))
            return false;
    }
    picks->weights.count = kept;
    return true;
}

/* vLLM has one outer scale for the weights that it joins, and would misread all others of them. */
static bool share_outer_scales(struct picking *picking)
{
    struct picked *weights = picking->picks->weights.items;
    AUTO_MAP struct map leaders = {0};
    for (size_t i = 0; i < picking->picks->weights.count; i++) {
        const char *key = key_of(picking, weights[i].tensor->name, false);
        uint32_t leader;
        if (!key || !map_add(&leaders, key, i, &leader))
            return false;
        if (leader == NOT_FOUND)
            continue;
        weights[i].is_follower = true;
        weights[i].next = weights[leader].next;
        weights[leader].next = (uint32_t)i;
    }
    VEC_EACH (group, &picking->surveyed->survey.groups) {
        const char *key = key_of(picking, group->name, false);
        if (!key)
            return false;
        if (group->outer.tensor && map_get(&leaders, key) != NOT_FOUND)
            return REFUSE("\"%.300s\" must share a scale with \"%.300s\", which is quantised "
                          "already; quantise them in one step",
                          weights[map_get(&leaders, key)].tensor->name, group->name);
    }
    return true;
}

static bool refuse_nothing(const struct picking *picking)
{
    const struct surveyed *surveyed = picking->surveyed;
    const struct left_dense *example = NULL;
    VEC_EACH (group, &surveyed->survey.groups)
        if (picking->wish.wanted[model_position(surveyed->model, group->codes.tensor)])
            return REFUSE("\"%.300s\" and its like are quantised already; `stfs dequantize` first",
                          group->name);
    VEC_EACH (dense, &picking->picks->dense)
        if (picking->wish.wanted[model_position(surveyed->model, dense->tensor)] &&
            (!example || dense->tensor->spec.rank == 2) &&
            (!example || find_number(dense->tensor->name)))
            example = dense;
    if (!example)
        return REFUSE("there is no matrix to quantise");
    return REFUSE("there is no linear layer that stfs can quantise to %s (\"%.300s\": %s)%s",
                  picking->target->name, example->tensor->name, example->reason,
                  picking->wish.is_by_name
                      ? ""
                      : "; name the weights of the linear layers with a GLOB, if you know them");
}

static bool find_ties(struct picking *picking)
{
    const struct model *model = picking->surveyed->model;
    const struct quant_config *config = &picking->surveyed->config;
    picking->has_tied_head = settings_is_literal(&config->model, TIE_KEY, "true") ||
                             settings_is_literal(&config->text_model, TIE_KEY, "true");
    VEC_EACH (pair, &model->metadata.pairs)
        if (model_find(model, pair->value) && !map_add(&picking->tied, pair->value, 0, NULL))
            return false;
    return true;
}

bool picks_make(struct picks *picks, const struct surveyed *surveyed, struct wish wish)
{
    const struct model *model = surveyed->model;
    CLEANUP(picking_free)
    struct picking picking = {picks, surveyed, wish, wish.choice.target};
    if (!conv1d_read(&picking.conv1d, &surveyed->config, model) || !find_ties(&picking))
        return false;
    for (size_t i = 0; i < model->tensors.count; i++)
        if (!surveyed->survey.taken[i] && model->tensors.items[i].spec.rank >= 2 &&
            !consider(&picking, &model->tensors.items[i], wish.wanted[i]))
            return false;
    if (!picks->weights.count)
        return refuse_nothing(&picking);
    if (!leave_out_misfits(&picking) ||
        (picking.target->rule == CODES_NVFP4 && !share_outer_scales(&picking)))
        return false;
    if (!(picks->by_tensor = mem_alloc(model->tensors.count * sizeof(uint32_t))))
        return false;
    for (size_t i = 0; i < model->tensors.count; i++)
        picks->by_tensor[i] = NOT_FOUND;
    for (uint32_t i = 0; i < picks->weights.count; i++)
        picks->by_tensor[model_position(model, picks->weights.items[i].tensor)] = i;
    return true;
}
