#include "calc/array.h"

#include <stdio.h>

void arrays_free(struct arrays *arrays)
{
    VEC_EACH (expr, &arrays->made)
        expr_unref(*expr);
    free(arrays->made.items);
    arena_free(&arrays->arena);
}

struct spec_label shape_label(const struct spec *spec)
{
    struct spec_label label = spec_label(spec), shape;
    snprintf(shape.text, sizeof shape.text, "%s", strchrnul(label.text, '['));
    return shape;
}

struct array *array_awaited(struct arrays *arrays, struct spec spec, bool varies)
{
    uint64_t count = 1;
    if (spec.rank > FORMULA_RANK_MAX)
        return FAIL_NULL(EINVAL, "a value has over %d axes", FORMULA_RANK_MAX);
    for (size_t i = 0; i < spec.rank; i++)
        if (!mul_u64(count, spec.shape[i], &count) || count > arrays->most)
            return FAIL_NULL(EINVAL, "this would be %s, which is far larger than its inputs",
                             shape_label(&spec).text);
    assert(count);
    struct array *array = arena_alloc(&arrays->arena, sizeof *array);
    const struct spec *copy = spec_copy(&spec, &arrays->arena);
    if (!array || !copy)
        return NULL;
    *array = (struct array){ARRAY_BYTES, *copy, .is_pending = true, .varies = varies};
    return array;
}

struct array *array_number(struct arrays *arrays, double number)
{
    struct array *array = arena_alloc(&arrays->arena, sizeof *array);
    if (array)
        *array = (struct array){ARRAY_NUMBER, {arrays->working}, .number = number};
    return array;
}

struct array *array_fill(struct arrays *arrays, struct array *array, struct expr *bytes)
{
    if (!array || !bytes || !VEC_PUSH(&arrays->made, bytes)) {
        expr_unref(bytes);
        return NULL;
    }
    array->bytes = bytes;
    array->is_pending = false;
    return array;
}

/* Counted from the last axis. It is 1 beyond the first. */
static uint64_t length_at(const struct spec *spec, size_t from_end)
{
    return from_end < spec->rank ? spec->shape[spec->rank - 1 - from_end] : 1;
}

static struct array *broadcast(struct arrays *arrays, const struct array *const *operands,
                               size_t count)
{
    uint64_t shape[FORMULA_RANK_MAX];
    struct spec spec = {arrays->working, shape};
    for (size_t i = 0; i < count; i++)
        spec.rank = (size_t)max_u64(spec.rank, operands[i]->spec.rank);
    for (size_t axis = 0; axis < spec.rank; axis++) {
        const struct spec *longest = &operands[0]->spec;
        for (size_t i = 1; i < count; i++) {
            const struct spec *next = &operands[i]->spec;
            if (length_at(longest, axis) == 1)
                longest = next;
            if (length_at(next, axis) != 1 && length_at(next, axis) != length_at(longest, axis))
                return FAIL_NULL(EINVAL, "the shapes %s and %s do not broadcast",
                                 shape_label(longest).text, shape_label(next).text);
        }
        shape[spec.rank - 1 - axis] = length_at(longest, axis);
    }
    return array_awaited(arrays, spec, false);
}

const struct array *array_operate(struct arrays *arrays, enum operation operation,
                                  const struct array *const *operands)
{
    size_t count = operation_table[operation].operand_count;
    double numbers[OPERANDS_MAX] = {0};
    for (size_t i = 0; i < count; i++)
        if (!operands[i])
            return NULL;
    struct array *result = broadcast(arrays, operands, count);
    if (!result)
        return NULL;
    *result = (struct array){ARRAY_NUMBER, result->spec, .operation = operation};
    for (size_t i = 0; i < count; i++) {
        result->operands[i] = operands[i];
        result->is_pending |= operands[i]->is_pending;
        result->varies |= operands[i]->varies;
        numbers[i] = operands[i]->number;
        if (operands[i]->kind != ARRAY_NUMBER)
            result->kind = ARRAY_OPERATION;
    }
    if (result->kind == ARRAY_NUMBER) {
        struct op_input values[] = {{&numbers[0]}, {&numbers[1]}, {&numbers[2]}};
        operate(operation, &dtypes[DTYPE_F64], &result->number, values, 1);
    }
    return result;
}

const struct array *array_reshape(struct arrays *arrays, const struct array *array,
                                  const uint64_t *shape, size_t rank)
{
    if (!array)
        return NULL;
    struct array *result =
        array_awaited(arrays, (struct spec){array->spec.dtype, shape, rank}, array->varies);
    if (!result || array->is_pending)
        return result;
    assert(spec_count(&result->spec) == spec_count(&array->spec));
    return array_fill(arrays, result,
                      array->bytes ? expr_ref(array->bytes)
                                   : array_compile(array, &array->spec, NULL));
}

bool array_fits(const struct array *array, const struct spec *spec)
{
    for (size_t axis = 0; axis < array->spec.rank; axis++) {
        uint64_t length = length_at(&array->spec, axis);
        if (length != 1 && length != length_at(spec, axis))
            return false;
    }
    return true;
}

struct program {
    VEC(struct formula_step) steps;
    VEC(struct formula_input) inputs;
    VEC(struct expr *) bytes;
};

static void program_free(struct program *program)
{
    free(program->steps.items);
    free(program->inputs.items);
    free(program->bytes.items);
}

/* Each input is read once, however often the formula names it. */
static bool find_input(struct program *program, const struct array *array, uint64_t *position)
{
    struct formula_input input = {array->spec.dtype};
    for (size_t axis = 0; axis < array->spec.rank; axis++)
        input.axes |= (uint64_t)(length_at(&array->spec, axis) > 1) << axis;
    for (*position = 0; *position < program->bytes.count; ++*position) {
        struct formula_input known = program->inputs.items[*position];
        if (known.axes == input.axes && known.dtype == input.dtype &&
            expr_is_same(program->bytes.items[*position], array->bytes))
            return true;
    }
    return VEC_PUSH(&program->inputs, input) && VEC_PUSH(&program->bytes, array->bytes);
}

static size_t count_operands(const struct array *array)
{
    return array->kind == ARRAY_OPERATION ? operation_table[array->operation].operand_count : 0;
}

static bool add_steps(struct program *program, const struct array *array)
{
    struct formula_step step = {STEP_OPERATION, {array->operation}};
    for (size_t i = 0; i < count_operands(array); i++)
        if (!add_steps(program, array->operands[i]))
            return false;
    if (array->kind == ARRAY_NUMBER)
        step = (struct formula_step){STEP_NUMBER, {.number = array->number}};
    if (array->kind == ARRAY_BYTES) {
        step.kind = STEP_INPUT;
        if (!find_input(program, array, &step.word))
            return false;
    }
    return VEC_PUSH(&program->steps, step);
}

static bool uses(const struct array *array, const struct array *wanted)
{
    for (size_t i = 0; i < count_operands(array); i++)
        if (uses(array->operands[i], wanted))
            return true;
    return array == wanted;
}

struct expr *array_compile(const struct array *array, const struct spec *result,
                           const struct array *first)
{
    assert(!array->is_pending && array_fits(array, result));
    CLEANUP(program_free) struct program program = {0};
    uint64_t position;
    if ((first && uses(array, first) && !find_input(&program, first, &position)) ||
        !add_steps(&program, array))
        return NULL;
    struct formula formula = {*result, program.inputs.items, program.inputs.count,
                              program.steps.items, program.steps.count};
    return expr_formula(&formula, program.bytes.items);
}
