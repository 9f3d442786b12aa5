/* From the tree of a formula to the expression of one tensor. */
#include <math.h>

#include "base/hash.h"
#include "calc/calc.h"
#include "tensor/ruin.h"

struct evaluation {
    struct calculation *calculation;
    struct subject *subject;
    struct arrays arrays;
    const struct array *x, *variables[VARIABLES_MAX];
};

static const struct array *varying_number(struct evaluation *evaluation, double number)
{
    struct array *array = array_number(&evaluation->arrays, number);
    if (array)
        array->varies = true;
    return array;
}

static const struct array *layer_number(struct evaluation *evaluation, uint64_t number)
{
    if (!evaluation->subject->layers)
        return FAIL_NULL(EINVAL, "its name has no number of a layer; choose the layers by a GLOB");
    return varying_number(evaluation, (double)number);
}

static const struct array *array_of_variable(struct evaluation *evaluation,
                                             struct variable variable)
{
    struct calculation *calculation = evaluation->calculation;
    struct arrays *arrays = &evaluation->arrays;
    bool varies = variable.kind == VARIABLE_MODEL;
    if (variable.kind == VARIABLE_NUMBER)
        return array_number(arrays, variable.number);
    if (varies &&
        !variable_narrow(&variable, evaluation->subject, calculation->plan, &arrays->arena))
        return NULL;
    struct array *array = array_awaited(arrays, variable.slice.part, varies);
    if (!array || !calculation->has_bytes)
        return array;
    if (varies && !variable_load(&variable, calculation->ws, calculation->plan))
        return NULL;
    return array_fill(arrays, array, varies ? variable.bytes : expr_ref(variable.bytes));
}

static const struct array *variable_at(struct evaluation *evaluation, size_t position)
{
    const struct array **known = &evaluation->variables[position];
    if (!*known)
        *known = array_of_variable(evaluation, evaluation->calculation->variables.items[position]);
    return *known;
}

/* Tensors of one shape would otherwise get the very same noise. */
static const struct array *draw_noise(struct evaluation *evaluation, const struct array *seed)
{
    struct arrays *arrays = &evaluation->arrays;
    if (seed->kind != ARRAY_NUMBER || !(seed->number >= 0 && seed->number <= 0x1p53) ||
        floor(seed->number) != seed->number)
        return FAIL_NULL(EINVAL, "the seed must be a whole number from 0 to 2**53");
    struct spec spec = {arrays->working, evaluation->x->spec.shape, evaluation->x->spec.rank};
    struct formula_step step = {
        STEP_NOISE, {hash_string(evaluation->subject->tensor->name, (uint64_t)seed->number)}};
    struct array *noise = array_awaited(arrays, spec, true);
    if (!noise || !evaluation->calculation->has_bytes)
        return noise;
    return array_fill(arrays, noise,
                      expr_formula(&(struct formula){spec, .steps = &step, .step_count = 1}, NULL));
}

static const struct array *outer_product(struct arrays *arrays, const struct array *left,
                                         const struct array *right)
{
    uint64_t column[] = {spec_count(&left->spec), 1}, row[] = {1, spec_count(&right->spec)};
    const struct array *factors[] = {array_reshape(arrays, left, column, 2),
                                     array_reshape(arrays, right, row, 2)};
    return array_operate(arrays, OP_MULTIPLY, factors);
}

static struct site site_at(struct evaluation *evaluation, size_t position)
{
    struct calculation *calculation = evaluation->calculation;
    struct result *shared =
        calculation->shared_results[evaluation->arrays.working->id == DTYPE_F64];
    return (struct site){&evaluation->arrays, &calculation->rounds,
                         &evaluation->subject->results[position], &shared[position]};
}

static const struct array *reduction(struct evaluation *evaluation, const struct syntax_node *node,
                                     const struct array *array)
{
    int rank = (int)array->spec.rank;
    if (node->has_axis && (node->axis < -rank || node->axis >= rank))
        return FAIL_NULL(EINVAL, "%s has no axis %d", shape_label(&array->spec).text, node->axis);
    size_t axis = node->has_axis ? (size_t)(node->axis + (node->axis < 0 ? rank : 0)) : ALL_AXES;
    if (node->rule == REDUCE_RMS) {
        struct site site = site_at(evaluation, node->position + 1);
        const struct array *operands[] = {array,
                                          array_reduce(site, REDUCE_MEAN, array, axis, true)};
        array = array_operate(&evaluation->arrays, OP_SUBTRACT, operands);
    }
    return array_reduce(site_at(evaluation, node->position), node->rule, array, axis,
                        node->keeps_axes);
}

static const struct array *operation(struct evaluation *evaluation, enum operation operation,
                                     const struct array **operands)
{
    /* The largest F32 would round to Inf again. */
    if (operation == OP_NAN_TO_NUM)
        operands[1] = varying_number(evaluation, floats_largest(evaluation->x->spec.dtype));
    /* These two are exact, and many times as quick. */
    const struct array *exponent = operation == OP_POWER ? operands[1] : NULL;
    if (exponent && exponent->kind == ARRAY_NUMBER && !exponent->spec.rank && !exponent->varies)
        operation = exponent->number == 2     ? OP_SQUARE
                    : exponent->number == 0.5 ? OP_SQRT
                                              : operation;
    return array_operate(&evaluation->arrays, operation, operands);
}

static const struct array *apply(struct evaluation *evaluation, const struct syntax_node *node,
                                 const struct array **operands)
{
    switch (node->kind) {
    case SYNTAX_NUMBER:
        return array_number(&evaluation->arrays, node->number);
    case SYNTAX_X:
        return evaluation->x;
    case SYNTAX_LAYER:
        return layer_number(evaluation, evaluation->subject->layer);
    case SYNTAX_LAYERS:
        return layer_number(evaluation, evaluation->subject->layers);
    case SYNTAX_VARIABLE:
        return variable_at(evaluation, node->position);
    case SYNTAX_RANDN:
        return draw_noise(evaluation, operands[0]);
    case SYNTAX_OUTER:
        return outer_product(&evaluation->arrays, operands[0], operands[1]);
    case SYNTAX_PRODUCT:
        return array_product(site_at(evaluation, node->position), operands[0], operands[1]);
    case SYNTAX_REDUCTION:
        return reduction(evaluation, node, operands[0]);
    default:
        return operation(evaluation, node->operation, operands);
    }
}

static const struct array *walk(struct evaluation *evaluation, const struct syntax_node *node)
{
    const struct array *operands[OPERANDS_MAX] = {evaluation->x, evaluation->x, evaluation->x};
    for (size_t i = 0; i < node->operand_count; i++)
        if (!(operands[i] = walk(evaluation, node->operands[i])))
            return NULL;
    const struct array *array = apply(evaluation, node, operands);
    return array ? array : syntax_blame(&evaluation->calculation->syntax, node->place);
}

/* A sum over all pairs of a tensor's values would never end. */
static uint64_t most_values(const struct calculation *calculation, const struct subject *subject)
{
    enum { GROWTH = 128 };
    uint64_t largest = max_u64(spec_count(&subject->slice.part), MIB);
    VEC_EACH (variable, &calculation->variables)
        largest = max_u64(largest, spec_count(&variable->slice.part));
    return mul_u64(largest, GROWTH, &largest) ? largest : UINT64_MAX;
}

static bool evaluate_in(struct evaluation *evaluation)
{
    struct subject *subject = evaluation->subject;
    const struct spec *spec = &subject->slice.part;
    struct array *x = array_awaited(&evaluation->arrays, *spec, true);
    if (!x || (subject->before && !array_fill(&evaluation->arrays, x, expr_ref(subject->before))))
        return false;
    evaluation->x = x;
    const struct array *value = walk(evaluation, evaluation->calculation->syntax.root);
    if (!value)
        return false;
    if (!array_fits(value, spec))
        return FAIL(EINVAL, "the formula gives %s, which does not fit %s",
                    shape_label(&value->spec).text, shape_label(spec).text);
    return value->is_pending || x->is_pending || (subject->after = array_compile(value, spec, x));
}

bool evaluate(struct calculation *calculation, struct subject *subject)
{
    struct evaluation evaluation = {
        calculation,
        subject,
        {working_dtype(subject->slice.part.dtype), most_values(calculation, subject)}};
    bool ok = evaluate_in(&evaluation);
    arrays_free(&evaluation.arrays);
    return ok || FAIL_IN("\"%.200s\"", subject->tensor->name);
}
