#include "family/operand.h"

#include "expr/elements.h"
#include "expr/excerpt.h"
#include "expr/recoded.h"
#include "expr/transposed.h"
#include "expr/weave.h"
#include "tensor/blocks.h"
#include "tensor/convert.h"

/* Neither of these two kinds is ever staged, so the journal does not know them. */
struct floats_expr {
    struct expr expr;
    float values[];
};

struct mapped_expr {
    struct expr expr;
    double (*function)(double x, double parameter);
    double parameter;
};

static bool read_floats(const struct expr *expr, void *data, size_t size, uint64_t offset)
{
    memcpy(data, (const char *)((const struct floats_expr *)expr)->values + offset, size);
    return true;
}

static bool read_mapped(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    const struct mapped_expr *self = (const struct mapped_expr *)expr;
    float value;
    if (!expr_read(expr->inputs[0], data, count * sizeof value, first * sizeof value))
        return false;
    for (char *at = data; at < data + count * sizeof value; at += sizeof value) {
        memcpy(&value, at, sizeof value);
        value = (float)self->function(value, self->parameter);
        memcpy(at, &value, sizeof value);
    }
    return true;
}

static const struct expr_kind floats_kind = {"floats", read_floats};
static const struct expr_kind mapped_kind = {"mapped", read_by_elements,
                                             .read_elements = read_mapped};

void operand_free(struct operand *operand)
{
    expr_unref(operand->expr);
    operand->expr = NULL;
}

static bool replace(struct operand *operand, struct expr *next)
{
    expr_unref(operand->expr);
    operand->expr = next;
    return next;
}

bool operand_of_tensor(struct operand *operand, const struct tensor *tensor)
{
    const struct spec *spec = &tensor->spec;
    if (!convert_is_castable(spec->dtype) && !blocks_can_decode(spec->dtype))
        return FAIL(EINVAL, "%.300s is %s, whose values stfs cannot convert", tensor->name,
                    spec->dtype->name);
    if (spec->rank > COUNT_OF(operand->shape) || !tensor->size)
        return FAIL(EINVAL, "%.300s is %s, which is no shape of a weight", tensor->name,
                    spec_label(spec).text);
    *operand = (struct operand){tensor_expr(tensor), spec->dtype, .rank = spec->rank};
    for (size_t axis = 0; axis < spec->rank; axis++)
        operand->shape[axis] = spec->shape[axis];
    return operand->expr;
}

bool operand_of_floats(struct operand *operand, const float *values, size_t count)
{
    size_t size = count * sizeof *values;
    struct expr *expr =
        expr_new((struct expr_recipe){&floats_kind, sizeof(struct floats_expr) + size, size});
    if (expr)
        memcpy(((struct floats_expr *)expr)->values, values, size);
    *operand = (struct operand){expr, &dtypes[DTYPE_F32], {count}, 1};
    return expr;
}

bool operand_store(const struct operand *operand, struct model *model, const char *name)
{
    struct spec own = operand_spec(operand);
    const struct spec *spec = spec_copy(&own, &model->arena);
    struct tensor tensor = {.name = arena_strdup(&model->arena, name),
                            .expr = model_own(model, expr_ref(operand->expr)),
                            .size = expr_size(operand->expr)};
    if (!spec || !tensor.name || !tensor.expr)
        return false;
    tensor.spec = *spec;
    assert(tensor.size == dtype_size(spec->dtype, spec_count(spec)));
    return model_add(model, tensor);
}

bool operand_recode(struct operand *operand, const struct dtype *dtype, const char *name)
{
    const struct dtype *from = operand->dtype;
    operand->dtype = dtype;
    return replace(operand, expr_recoded(operand->expr, from, dtype, name));
}

bool operand_map(struct operand *operand, double (*function)(double x, double parameter),
                 double parameter)
{
    if (!operand_recode(operand, &dtypes[DTYPE_F32], NULL))
        return false;
    struct expr *input = operand->expr;
    struct mapped_expr *mapped = (struct mapped_expr *)expr_new((struct expr_recipe){
        &mapped_kind, sizeof *mapped, expr_size(input), &input, 1, sizeof(float)});
    if (!mapped)
        return false;
    mapped->function = function;
    mapped->parameter = parameter;
    return replace(operand, &mapped->expr);
}

/* The bytes of one index of an axis. */
static uint64_t step_of(const struct operand *operand, size_t axis)
{
    uint64_t size = dtype_width(operand->dtype);
    while (++axis < operand->rank)
        size *= operand->shape[axis];
    return size;
}

bool operand_regroup(struct operand *operand, struct regrouping how)
{
    uint64_t step = step_of(operand, how.axis), cell = how.cell * step, start = how.start * step;
    uint64_t run = start + how.a * how.b * cell;
    assert(expr_size(operand->expr) % run == 0);
    if (how.a == 1 || how.b == 1)
        return true;
    AUTO_WEAVE_BUILDER struct weave_builder builder = {expr_size(operand->expr) / run};
    if (!weave_add(&builder, operand->expr, (struct cells){0, start, 1}))
        return false;
    for (uint64_t i = 0; i < how.b; i++)
        if (!weave_add(&builder, operand->expr,
                       (struct cells){start + i * cell, cell, how.a, (int64_t)(how.b * cell)}))
            return false;
    return replace(operand, weave_finish(&builder));
}

bool operand_transpose(struct operand *operand)
{
    assert(operand->rank >= 2);
    uint64_t *last = operand->shape + operand->rank - 2;
    struct matrix_size matrix = {last[0], last[1], dtype_width(operand->dtype)};
    last[0] = matrix.columns;
    last[1] = matrix.rows;
    return replace(operand, expr_transposed(operand->expr, matrix));
}

bool operand_take_half(struct operand *operand, uint64_t run, bool second)
{
    uint64_t cell = run * step_of(operand, 1);
    AUTO_WEAVE_BUILDER struct weave_builder builder = {expr_size(operand->expr) / (2 * cell)};
    operand->shape[1] /= 2;
    return weave_add(&builder, operand->expr, (struct cells){second ? cell : 0, cell, 1}) &&
           replace(operand, weave_finish(&builder));
}

bool operand_interleave(struct operand *even, const struct operand *odd)
{
    struct cells row = {0, step_of(even, 1), 1};
    AUTO_WEAVE_BUILDER struct weave_builder builder = {expr_size(even->expr) / row.size};
    even->shape[1] *= 2;
    return weave_add(&builder, even->expr, row) && weave_add(&builder, odd->expr, row) &&
           replace(even, weave_finish(&builder));
}

bool operand_stack(struct operand *stack, struct operand *operands, size_t count)
{
    AUTO_WEAVE_BUILDER struct weave_builder builder = {1};
    *stack = (struct operand){NULL, operands->dtype, {count}, operands->rank + 1};
    assert(stack->rank <= COUNT_OF(stack->shape));
    memcpy(stack->shape + 1, operands->shape, operands->rank * sizeof *stack->shape);
    for (size_t i = 0; i < count; i++)
        if (operands[i].dtype != operands->dtype)
            stack->dtype = &dtypes[DTYPE_F32];
    for (struct operand *each = operands; each < operands + count; each++)
        if (!operand_recode(each, stack->dtype, NULL) ||
            !weave_add(&builder, each->expr, (struct cells){0, expr_size(each->expr), 1}))
            return false;
    return replace(stack, weave_finish(&builder));
}

bool operand_index(struct operand *one, const struct operand *stack, uint64_t index)
{
    uint64_t size = step_of(stack, 0);
    *one = (struct operand){expr_excerpt(stack->expr, index * size, size), stack->dtype,
                            .rank = stack->rank - 1};
    memcpy(one->shape, stack->shape + 1, one->rank * sizeof *one->shape);
    return one->expr;
}
