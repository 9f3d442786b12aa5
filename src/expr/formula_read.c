/* All steps run on one block of elements, which stays in the processor's cache, and then the next.
 */
#include "expr/formula.h"
#include "tensor/convert.h"
#include "tensor/ruin.h"

/* In elements. The second is shared among the inputs. */
enum { BLOCK = 1024, WINDOWS = 1 << 16 };
enum { CACHE_LINE = 64 };

/* An input, and the elements of it that were read last. */
struct window {
    const struct expr *input;
    struct formula_input layout;
    uint64_t total;
    uint64_t run;    /* so many elements of the result in a row take it in the same way: */
    bool is_uniform; /* as one value, or else in its own order */
    uint64_t first, count, room;
    char *data;
    char *block;             /* room for a block of its values */
    struct op_input operand; /* its values for the block at hand */
};

struct reading {
    const struct formula *formula;
    const struct dtype *working;
    struct window *windows;
    struct op_input *stack;
    char *levels;  /* room for a block at each height of the stack */
    char *numbers; /* a uniform operand for each step that is a number */
    uint64_t end;
};

static struct window open_window(const struct expr *expr, size_t position, size_t wanted)
{
    const struct formula *formula = &((const struct formula_expr *)expr)->formula;
    struct window window = {expr->inputs[position], formula->inputs[position], .run = 1};
    window.total = expr_size(window.input) / dtype_width(window.layout.dtype);
    uint64_t share = div_round_up(WINDOWS / BLOCK, formula->input_count) * BLOCK;
    window.room = min_u64(min_u64(window.total, wanted), share);
    for (size_t i = 0; i < formula->result.rank; i++) {
        uint64_t length = formula->result.shape[formula->result.rank - 1 - i];
        bool repeats = !(window.layout.axes >> i & 1);
        if (window.run == 1)
            window.is_uniform = repeats;
        if (length > 1 && repeats != window.is_uniform)
            break;
        window.run *= length;
    }
    return window;
}

/* Which of the input's elements goes with that of the result. */
static uint64_t find_element(const struct spec *result, uint64_t axes, uint64_t at)
{
    uint64_t element = 0, stride = 1;
    for (size_t axis = result->rank; axis-- && at; at /= result->shape[axis], axes >>= 1) {
        if (!(axes & 1))
            continue;
        element += at % result->shape[axis] * stride;
        stride *= result->shape[axis];
    }
    return element;
}

/* No more elements can be needed than the result has `left`. */
static bool move_window(struct window *window, uint64_t element, uint64_t left)
{
    size_t width = dtype_width(window->layout.dtype);
    if (element >= window->first && element < window->first + window->count)
        return true;
    bool holds_all = window->room == window->total;
    window->first = holds_all ? 0 : element;
    window->count =
        holds_all ? window->total : min_u64(min_u64(window->room, left), window->total - element);
    return expr_read(window->input, window->data, window->count * width, window->first * width);
}

/* A block that takes one value, or values that need no decoding, is not written out. */
static bool load_input(const struct reading *reading, struct window *window, uint64_t at,
                       size_t count)
{
    const struct dtype *dtype = window->layout.dtype, *working = reading->working;
    size_t width = dtype_width(working);
    window->operand = (struct op_input){window->block};
    for (size_t done = 0, run; done < count; done += run, at += run) {
        uint64_t element = find_element(&reading->formula->result, window->layout.axes, at);
        if (!move_window(window, element, reading->end - at))
            return false;
        const char *data = window->data + (element - window->first) * dtype_width(dtype);
        char *values = window->block + done * width;
        run = (size_t)min_u64(count - done, window->run - at % window->run);
        if (window->is_uniform) {
            double number;
            decode_f64(dtype, data, 1, &number);
            window->operand.is_uniform = run == count;
            operands_fill(working, number, values, run == count ? UNIFORM_SIZE / width : run);
            continue;
        }
        run = (size_t)min_u64(run, window->first + window->count - element);
        if (run == count && dtype == working)
            window->operand.values = data;
        else
            operands_load(dtype, data, working, values, run);
    }
    return true;
}

/* It changes hardly any block, and looking is quicker. */
static bool is_idle(const struct reading *reading, enum operation operation,
                    struct op_input operand, size_t count)
{
    return operation == OP_NAN_TO_NUM && !operand.is_uniform &&
           floats_are_finite(reading->working, operand.values, count);
}

static bool run_steps(const struct reading *reading, uint64_t at, size_t count)
{
    const struct formula *formula = reading->formula;
    const struct dtype *working = reading->working;
    size_t height = 0;
    for (size_t i = 0; i < formula->input_count; i++)
        if (!load_input(reading, &reading->windows[i], at, count))
            return false;
    for (size_t i = 0; i < formula->step_count; i++) {
        struct formula_step step = formula->steps[i];
        if (step.kind == STEP_OPERATION)
            height -= operation_table[step.word].operand_count;
        char *level = reading->levels + height * BLOCK * dtype_width(working);
        struct op_input result = {level}, *operands = &reading->stack[height++];
        if (step.kind == STEP_INPUT)
            result = reading->windows[step.word].operand;
        else if (step.kind == STEP_NUMBER)
            result = (struct op_input){reading->numbers + i * UNIFORM_SIZE, .is_uniform = true};
        else if (step.kind == STEP_NOISE)
            operands_draw(working, step.word, at, level, count);
        else if (is_idle(reading, (enum operation)step.word, *operands, count))
            result = *operands;
        else
            operate((enum operation)step.word, working, level, operands, count);
        *operands = result;
    }
    return true;
}

/* A NaN is rare, so the block is rounded first, and only then again with its NaNs settled. */
static void store_block(const struct reading *reading, char *data, size_t count)
{
    const struct dtype *dtype = reading->formula->result.dtype;
    if (!reading->stack->is_uniform) {
        convert_floats(reading->working, reading->stack->values, dtype, data, count);
        if (floats_are_finite(dtype, data, count))
            return;
    }
    operate(OP_SETTLE, reading->working, reading->levels, reading->stack, count);
    convert_floats(reading->working, reading->levels, dtype, data, count);
}

static size_t size_of_data(const struct window *window)
{
    return div_round_up(dtype_size(window->layout.dtype, window->room), CACHE_LINE) * CACHE_LINE;
}

/* Returns the memory, for the caller to free. */
static char *make_room(struct reading *reading, size_t height)
{
    const struct formula *formula = reading->formula;
    size_t width = dtype_width(reading->working), block_size = BLOCK * width;
    size_t levels_size = height * block_size, numbers_size = formula->step_count * UNIFORM_SIZE;
    size_t size = CACHE_LINE + levels_size + numbers_size + height * sizeof *reading->stack;
    for (size_t i = 0; i < formula->input_count; i++)
        size += block_size + size_of_data(&reading->windows[i]);
    char *memory = mem_alloc(size);
    if (!memory)
        return NULL;
    reading->levels = memory + -(uintptr_t)memory % CACHE_LINE;
    reading->numbers = reading->levels + levels_size;
    char *next = reading->numbers + numbers_size;
    for (size_t i = 0; i < formula->input_count; i++) {
        struct window *window = &reading->windows[i];
        window->block = next;
        window->data = next + block_size;
        next = window->data + size_of_data(window);
    }
    reading->stack = (struct op_input *)next;
    for (size_t i = 0; i < formula->step_count; i++)
        if (formula->steps[i].kind == STEP_NUMBER)
            operands_fill(reading->working, formula->steps[i].number,
                          reading->numbers + i * UNIFORM_SIZE, UNIFORM_SIZE / width);
    return memory;
}

bool formula_read(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    const struct formula_expr *self = (const struct formula_expr *)expr;
    AUTO_FREE struct window *windows = mem_zeroed(expr->input_count, sizeof *windows);
    if (!windows)
        return false;
    for (size_t i = 0; i < expr->input_count; i++)
        windows[i] = open_window(expr, i, count);
    struct reading reading = {&self->formula, working_dtype(self->formula.result.dtype), windows,
                              .end = first + count};
    AUTO_FREE char *memory = make_room(&reading, self->height);
    for (size_t done = 0; memory && done < count; done += BLOCK) {
        size_t part = bytes_within(count, done, BLOCK);
        if (!run_steps(&reading, first + done, part))
            return false;
        store_block(&reading, data + done * expr->width, part);
    }
    return memory;
}
