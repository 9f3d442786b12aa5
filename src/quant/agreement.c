#include "quant/agreement.h"

#include "arch/linears.h"
#include "base/hash.h"
#include "base/text.h"
#include "expr/overlay.h"
#include "quant/coded.h"
#include "quant/module_lists.h"
#include "quant/module_states.h"
#include "quant/scaled.h"

static bool module_of(char module[static PATH_MAX], const char *weight)
{
    return path_format(module, "%.*s", (int)module_length(weight), weight);
}

static bool misstated(const char *weight, bool is_quantised)
{
    return FAIL(EINVAL, "\"%.300s\" is %s, but " CONFIG_FILE " tells loaders otherwise", weight,
                is_quantised ? "quantised" : "dense");
}

static bool is_dense_layer(const struct surveyed *surveyed, const struct tensor *tensor)
{
    return !surveyed->survey.taken[model_position(surveyed->model, tensor)] &&
           tensor->spec.rank >= 2 &&
           matrix_kind_of(tensor->name, tensor->spec.rank) == MATRIX_LINEAR;
}

static bool check_lists(const struct surveyed *surveyed)
{
    CLEANUP(module_lists_free) struct module_lists lists = {0};
    char module[PATH_MAX];
    if (!module_lists_add(&lists, quant_config_text(&surveyed->config), false))
        return false;
    VEC_EACH (group, &surveyed->survey.groups) {
        if (!module_of(module, group->name))
            return false;
        struct treatment treatment = module_lists_treat(&lists, module);
        bool has_own_group = surveyed->config.weights.count < 2 || !group->config_group ||
                             treatment.settings == hash_string(group->config_group, 0);
        if (treatment.is_ignored || (!has_own_group && !treatment.is_in_doubt))
            return misstated(group->name, true);
    }
    VEC_EACH (tensor, &surveyed->model->tensors) {
        if (!is_dense_layer(surveyed, tensor))
            continue;
        if (!module_of(module, tensor->name))
            return false;
        struct treatment treatment = module_lists_treat(&lists, module);
        if (!treatment.is_ignored && !treatment.is_in_doubt)
            return misstated(tensor->name, false);
    }
    return true;
}

/* mlx-lm goes by the tensors, unless a module has an entry of its own. */
static bool check_mlx_entries(const struct surveyed *surveyed)
{
    char module[PATH_MAX];
    VEC_EACH (tensor, &surveyed->model->tensors) {
        bool is_quantised = surveyed->survey.taken[model_position(surveyed->model, tensor)];
        if (!ends_with(tensor->name, ".weight") || !module_of(module, tensor->name))
            continue;
        struct json_span entry = settings_get(&surveyed->config.settings, module);
        if (entry.at && (*entry.at == 'f') == is_quantised)
            return misstated(tensor->name, is_quantised);
    }
    return true;
}

bool agreement_check_config(const struct surveyed *surveyed)
{
    const struct survey *survey = &surveyed->survey;
    const char *method = surveyed->config.method;
    if (!method || str_eq(method, "comfy"))
        return true;
    if (!survey->groups.count)
        return FAIL(EINVAL, "the config describes a quantised model, but no weight is quantised");
    if (str_eq(method, "mlx"))
        return check_mlx_entries(surveyed);
    return !has_word("compressed-tensors fp8 bitsandbytes", method) || check_lists(surveyed);
}

/* Whether its bytes come from such a part, by any edits but those that decode it. */
static bool comes_from_coded(const struct expr *bytes)
{
    while (bytes && bytes->kind != &coded_kind && bytes->kind != &scaled_kind)
        bytes = bytes->input_count ? bytes->inputs[0] : NULL;
    return bytes && bytes->kind == &coded_kind;
}

static bool check_group(const struct surveyed *surveyed, const struct group *group)
{
    const struct expr *codes = overlay_skip_unwritten(group->codes.tensor->expr);
    bool has_one_scale = group->scales.tensor && !group->scales.tensor->spec.rank;
    const struct tensor *const parts[] = {
        [PART_CODES] = group->codes.tensor,
        [PART_SCALES] = has_one_scale ? NULL : group->scales.tensor,
        [PART_BIASES] = group->biases.tensor,
        [PART_OUTER_SCALE] = has_one_scale ? group->scales.tensor : group->outer.tensor};
    const struct tensor *stranger = NULL;
    bool is_coded = false;
    for (enum coded_part part = 0; part < COUNT_OF(parts); part++) {
        if (!parts[part])
            continue;
        const struct expr *bytes = overlay_skip_unwritten(parts[part]->expr);
        if (bytes->kind == &overlay_kind)
            return true;
        is_coded |= comes_from_coded(bytes);
        if (!stranger && !coded_go_together(codes, bytes, part))
            stranger = parts[part];
    }
    if (is_coded && stranger)
        return FAIL(EINVAL,
                    "\"%.300s\" no longer goes with the other tensors of its quantised weight",
                    stranger->name);
    return !is_coded || surveyed->config.method || misstated(group->name, true);
}

bool agreement_check_coded(const struct surveyed *surveyed)
{
    VEC_EACH (tensor, &surveyed->model->tensors)
        if (!surveyed->survey.taken[model_position(surveyed->model, tensor)] &&
            comes_from_coded(tensor->expr))
            return FAIL(EINVAL,
                        "\"%.300s\" has been parted from the other tensors of its quantised "
                        "weight",
                        tensor->name);
    VEC_EACH (group, &surveyed->survey.groups)
        if (!check_group(surveyed, group))
            return false;
    return true;
}
