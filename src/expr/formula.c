#include "expr/formula.h"

#include <math.h>

#include "expr/elements.h"
#include "tensor/convert.h"

static const char *const step_words[] = {
    [STEP_INPUT] = "input", [STEP_NUMBER] = "number", [STEP_NOISE] = "noise"};

static const struct formula *formula_of(const struct expr *expr)
{
    return &((const struct formula_expr *)expr)->formula;
}

/* A number is stored as its bits, since it may be Inf or NaN. */
static void describe_formula(const struct expr *expr, struct buf *record)
{
    const struct formula *formula = formula_of(expr);
    record_word(record, formula->result.dtype->name);
    record_number(record, formula->result.rank);
    for (size_t i = 0; i < formula->result.rank; i++)
        record_number(record, formula->result.shape[i]);
    for (size_t i = 0; i < formula->input_count; i++) {
        record_word(record, formula->inputs[i].dtype->name);
        record_number(record, formula->inputs[i].axes);
    }
    record_number(record, formula->step_count);
    for (size_t i = 0; i < formula->step_count; i++) {
        struct formula_step step = formula->steps[i];
        bool operates = step.kind == STEP_OPERATION;
        record_word(record, operates ? operation_table[step.word].word : step_words[step.kind]);
        if (!operates)
            record_number(record, step.word);
    }
}

static struct formula_step next_step(struct record *words)
{
    const char *word = record_next_word(words);
    for (enum step_kind kind = 0; kind < COUNT_OF(step_words); kind++)
        if (str_eq(word, step_words[kind]))
            return (struct formula_step){kind, {record_next_number(words)}};
    return (struct formula_step){STEP_OPERATION, {operation_named(word)}};
}

static struct expr *restore_formula(const struct stored_expr *stored)
{
    struct record *words = stored->words;
    uint64_t shape[FORMULA_RANK_MAX];
    struct formula formula = {{record_next_dtype(words), shape},
                              .input_count = stored->input_count};
    if ((formula.result.rank = record_next_number(words)) > FORMULA_RANK_MAX)
        return FAIL_NULL(EINVAL, "a malformed formula");
    for (size_t i = 0; i < formula.result.rank; i++)
        shape[i] = record_next_number(words);
    AUTO_FREE struct formula_input *inputs = mem_zeroed(formula.input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < formula.input_count; i++) {
        inputs[i].dtype = dtype_find(record_next_word(words));
        inputs[i].axes = record_next_number(words);
    }
    if ((formula.step_count = record_next_number(words)) > FORMULA_STEPS_MAX)
        return FAIL_NULL(EINVAL, "a malformed formula");
    AUTO_FREE struct formula_step *steps = mem_zeroed(formula.step_count, sizeof *steps);
    for (size_t i = 0; steps && i < formula.step_count; i++)
        steps[i] = next_step(words);
    formula.inputs = inputs;
    formula.steps = steps;
    return inputs && steps ? expr_formula(&formula, stored->inputs) : NULL;
}

const struct expr_kind formula_kind = {"formula", read_by_elements, .describe = describe_formula,
                                       .restore = restore_formula, .read_elements = formula_read};

/* Returns 0 unless the steps are sound. */
static size_t measure_stack(const struct formula *formula)
{
    size_t height = 0, highest = 0;
    for (size_t i = 0; i < formula->step_count; i++) {
        struct formula_step step = formula->steps[i];
        if (step.kind == STEP_INPUT && step.word >= formula->input_count)
            return 0;
        if (step.kind == STEP_OPERATION) {
            if (step.word >= OPERATIONS || operation_table[step.word].operand_count > height)
                return 0;
            height -= operation_table[step.word].operand_count;
        }
        highest = (size_t)max_u64(highest, ++height);
    }
    return height == 1 ? highest : 0;
}

static bool input_fits(const struct spec *result, struct formula_input input, uint64_t size)
{
    if (!input.dtype || !dtype_is_operand(input.dtype))
        return false;
    uint64_t count = 1;
    for (size_t i = 0; i < result->rank; i++)
        count *= input.axes >> i & 1 ? result->shape[result->rank - 1 - i] : 1;
    return mul_u64(count, dtype_width(input.dtype), &count) && count == size;
}

/* A shallow input has a fixed cost, but deep ones may be made of the same bytes, which doubles. */
static float estimate_passes(const struct expr *expr)
{
    enum { SHALLOW = 3 };
    float sum = 0;
    for (size_t i = 0; i < expr->input_count; i++)
        sum += expr->inputs[i]->depth > SHALLOW ? expr->inputs[i]->effort.passes : 0;
    return fmaxf(sum, expr->effort.passes);
}

/* Copies to `*next`, and moves that on. */
static const void *append(char **next, const void *data, size_t size)
{
    const void *copy = size ? memcpy(*next, data, size) : *next;
    *next += size;
    return copy;
}

struct expr *expr_formula(const struct formula *formula, struct expr *const *inputs)
{
    const struct spec *result = &formula->result;
    size_t height = measure_stack(formula);
    uint64_t size;
    bool is_sound = height && formula->step_count <= FORMULA_STEPS_MAX &&
                    formula->input_count <= formula->step_count &&
                    result->rank <= FORMULA_RANK_MAX && convert_is_castable(result->dtype) &&
                    spec_size(result, &size) && size;
    for (size_t i = 0; is_sound && i < formula->input_count; i++)
        is_sound = input_fits(result, formula->inputs[i], expr_size(inputs[i]));
    if (!is_sound)
        return FAIL_NULL(EINVAL, "a malformed formula");

    size_t shape_size = result->rank * sizeof *result->shape;
    size_t inputs_size = formula->input_count * sizeof *formula->inputs;
    size_t steps_size = formula->step_count * sizeof *formula->steps;
    struct expr *expr = expr_new((struct expr_recipe){
        &formula_kind, sizeof(struct formula_expr) + shape_size + inputs_size + steps_size, size,
        inputs, formula->input_count, dtype_width(result->dtype)});
    if (!expr)
        return NULL;
    struct formula_expr *self = (struct formula_expr *)expr;
    char *next = (char *)(self + 1);
    self->formula = *formula;
    self->formula.result = (struct spec){result->dtype, NULL, result->rank};
    self->formula.result.shape = append(&next, result->shape, shape_size);
    self->formula.inputs = append(&next, formula->inputs, inputs_size);
    self->formula.steps = append(&next, formula->steps, steps_size);
    self->height = height;
    expr->effort.passes = estimate_passes(expr);
    return expr;
}

struct expr *expr_formula_as(const struct expr *expr, const struct dtype *dtype)
{
    struct formula formula = *formula_of(expr);
    formula.result.dtype = dtype;
    return expr_formula(&formula, expr->inputs);
}

struct expr *expr_formula_subject(const struct expr *expr)
{
    if (expr->kind != &formula_kind || !expr->input_count)
        return NULL;
    const struct formula *formula = formula_of(expr);
    bool is_alike = formula->inputs[0].dtype == formula->result.dtype &&
                    expr_size(expr->inputs[0]) == expr_size(expr);
    return is_alike ? expr->inputs[0] : NULL;
}
