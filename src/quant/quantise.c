#include "quant/quantise.h"

#include <math.h>

#include "arch/keys.h"
#include "arch/patterns.h"
#include "base/pool.h"
#include "base/report.h"
#include "expr/transposed.h"
#include "expr/weave.h"
#include "quant/config_write.h"
#include "quant/loaders.h"
#include "quant/stacked.h"
#include "tensor/peak.h"

/* ComfyUI renames and joins the weights of these models of diffusers, and drops their scales. */
#define CONVERTED_BY_COMFY                                                                         \
    "single_transformer_blocks.* joint_transformer_blocks.* transformer_blocks.*.norm1_context.* " \
    "down_blocks.*.attentions.*"

static bool check_for_comfy(const struct surveyed *surveyed)
{
    VEC_EACH (tensor, &surveyed->model->tensors)
        if (matches_any(CONVERTED_BY_COMFY, tensor->name))
            return REFUSE("\"%.300s\" is a name of diffusers, which ComfyUI converts without any "
                          "scales; quantise the model's single file for ComfyUI instead",
                          tensor->name);
    return true;
}

static bool check_model(const struct surveyed *surveyed, struct target_choice choice)
{
    const struct target *target = choice.target;
    const struct quant_config *config = &surveyed->config;
    const char *method = config->method;
    if (!method && surveyed->survey.groups.count)
        method = surveyed->survey.groups.items[0].scheme;
    if (method && !(config->method && target_is(target, method)))
        return REFUSE("the model is quantised already (%.100s), and no loader mixes that with %s; "
                      "`stfs dequantize` first",
                      method, target->name);
    if (target_is(target, "comfy"))
        return check_for_comfy(surveyed);
    if (!quant_config_text(config)->data)
        return REFUSE("loaders learn of %s from " CONFIG_FILE
                      ", which this model lacks; open the folder that has it",
                      target->name);
    if (settings_has(&config->model, DIFFUSERS_CLASS_KEY) && target->rule != CODES_NF4)
        return REFUSE("diffusers cannot load %s; choose nf4", target->name);
    return choice.may_be_untried || loaders_check(config, target);
}

/* From the tensor's order to [outputs, inputs], or back. */
static struct expr *turned(const struct picked *weight, struct expr *values, bool is_back)
{
    const struct coded_matrix *matrix = &weight->matrix;
    if (!values || !weight->is_transposed)
        return expr_ref(values);
    return expr_transposed(values, (struct matrix_size){is_back ? matrix->rows : matrix->columns,
                                                        is_back ? matrix->columns : matrix->rows,
                                                        dtype_width(matrix->encoding.dtype)});
}

static struct expr *values_of(const struct picked *weight, const struct tensor *tensor)
{
    AUTO_EXPR struct expr *stored = tensor_expr(tensor);
    return turned(weight, stored, false);
}

static struct expr *without_padding(const struct coded_matrix *matrix, struct expr *padded)
{
    size_t width = dtype_width(matrix->encoding.dtype);
    uint64_t stride = div_round_up(matrix->columns, COMFY_PADDING) * COMFY_PADDING * width;
    AUTO_WEAVE_BUILDER struct weave_builder builder = {1};
    if (!padded || expr_size(padded) == matrix->rows * matrix->columns * width)
        return expr_ref(padded);
    struct cells rows = {0, matrix->columns * width, matrix->rows, (int64_t)stride};
    return weave_add(&builder, padded, rows) ? weave_finish(&builder) : NULL;
}

struct expr *quantise_round(const struct picked *weight, struct expr *values)
{
    AUTO_EXPR struct expr *dense = turned(weight, values, false);
    AUTO_EXPR struct expr *padded = dense ? expr_coded(dense, &weight->matrix, PART_ROUNDED) : NULL;
    AUTO_EXPR struct expr *rounded = without_padding(&weight->matrix, padded);
    return turned(weight, rounded, true);
}

static bool find_finite_peak(const struct tensor *tensor, double *peak)
{
    struct tensor_reader reader = tensor_reader(tensor);
    return measure_peak(&reader, peak) &&
           (isfinite(*peak) ||
            REFUSE(
                "\"%.300s\" has NaN or Inf, which no code stands for; mend it, or leave it dense "
                "with --except",
                tensor->name));
}

static bool measure_error(struct picked *weight)
{
    AUTO_EXPR struct expr *values = values_of(weight, weight->tensor);
    struct rounding_error sums;
    double peak;
    if (!values || !coded_measure(values, &weight->matrix, &sums))
        return false;
    weight->error = sums.values > 0 ? sqrt(sums.errors / sums.values) : 0;
    if (isfinite(sums.values + sums.errors))
        return true;
    return find_finite_peak(weight->tensor, &peak) &&
           REFUSE("\"%.300s\" has values up to %g, which would overflow once they are quantised; "
                  "leave it dense with --except",
                  weight->tensor->name, peak);
}

static bool has_outer_scale(const struct picked *weight)
{
    enum code_rule rule = weight->matrix.encoding.rule;
    return rule == CODES_NVFP4 || rule == CODES_COMFY_FP8 || rule == CODES_COMFY_NVFP4;
}

/* Weights that share a scale are read twice in a row, so the second time they are in memory. */
static bool measure_sharers(void *context, uint64_t first)
{
    struct picked *weights = context;
    double shared = 0, peak;
    if (weights[first].is_follower)
        return true;
    bool needs_peak = has_outer_scale(&weights[first]);
    for (uint32_t at = (uint32_t)first; needs_peak && at != NOT_FOUND; at = weights[at].next) {
        if (!find_finite_peak(weights[at].tensor, &peak))
            return false;
        shared = fmax(shared, peak);
    }
    for (uint32_t at = (uint32_t)first; at != NOT_FOUND; at = weights[at].next) {
        weights[at].matrix.encoding.peak = (float)shared;
        if (!measure_error(&weights[at]))
            return false;
    }
    return true;
}

static bool measure(struct picks *picks)
{
    uint64_t size = 0;
    VEC_EACH (weight, &picks->weights)
        size += weight->tensor->size * (has_outer_scale(weight) ? 2 : 1);
    progress_begin("measuring the errors", size);
    bool ok = parallel_for(picks->weights.count, measure_sharers, picks->weights.items);
    progress_end();
    return ok;
}

/* A stack of experts counts as its first one. */
static const struct picked *find_picked(const struct quantisation *result,
                                        const struct surveyed *surveyed,
                                        const struct tensor *tensor)
{
    assert(surveyed->model->tensors.items[tensor->offset].offset == tensor->offset);
    uint32_t position = result->picks.by_tensor[tensor->offset];
    return position == NOT_FOUND ? NULL : &result->picks.weights.items[position];
}

static bool list_modules(struct module_states *states, const struct quantisation *result,
                         const struct surveyed *surveyed, const struct model *model)
{
    VEC_EACH (group, &surveyed->survey.groups)
        if (!states_add_quantised(states, group))
            return false;
    VEC_EACH (tensor, &model->tensors) {
        if (surveyed->survey.taken[tensor->offset])
            continue;
        if (!(find_picked(result, surveyed, tensor)
                  ? states_add_new(states, tensor->name)
                  : states_add_dense(states, tensor->name, tensor->spec.rank)))
            return false;
    }
    return true;
}

static bool write_config(struct quantisation *result, const struct surveyed *surveyed,
                         struct target_choice choice)
{
    AUTO_STATES struct module_states states = {0}, stacked = {0};
    if (!list_modules(&states, result, surveyed, surveyed->model))
        return false;
    if (!target_is(choice.target, "mlx"))
        return config_write(&result->config, &surveyed->config, &states, choice);
    return states_check(&states, false) && stack_experts(&result->stacked, surveyed->model) &&
           list_modules(&stacked, result, surveyed, &result->stacked) &&
           config_write(&result->config, &surveyed->config, &stacked, choice);
}

static bool write_weights(struct quantisation *result, const struct surveyed *surveyed,
                          const struct target *target)
{
    const struct model *dense = target_is(target, "mlx") ? &result->stacked : surveyed->model;
    VEC_EACH (tensor, &dense->tensors)
        if (!find_picked(result, surveyed, tensor) && !model_add(&result->model, *tensor))
            return false;
    VEC_EACH (tensor, &dense->tensors) {
        const struct picked *weight = find_picked(result, surveyed, tensor);
        if (!weight)
            continue;
        AUTO_EXPR struct expr *values = values_of(weight, tensor);
        struct writing_weight writing = {&result->model, tensor, values, weight->matrix};
        writing.matrix.rows = spec_count(&tensor->spec) / writing.matrix.columns;
        if (!values || !target->write(&writing))
            return false;
    }
    VEC_EACH (pair, &surveyed->model->metadata.pairs)
        if (!metadata_put(&result->model.metadata, *pair))
            return false;
    return model_derive(&result->model, dense);
}

bool quantise(struct quantisation *result, const struct surveyed *surveyed, struct wish wish)
{
    const struct target *target = wish.choice.target;
    wish.choice.dtype = quant_config_dtype(&surveyed->config);
    if (!check_model(surveyed, wish.choice) || !picks_make(&result->picks, surveyed, wish))
        return false;
    if (target->add_settings && !write_config(result, surveyed, wish.choice))
        return false;
    return measure(&result->picks) && write_weights(result, surveyed, target);
}

void quantisation_free(struct quantisation *result)
{
    picks_free(&result->picks);
    model_free(&result->model);
    model_free(&result->stacked);
    buf_free(&result->config);
}
