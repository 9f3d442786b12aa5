/* All steps run on one block of elements, which stays in the processor's cache, and then the next.
 */
#include "expr/formula.h"
#include "tensor/convert.h"

/* In elements. The second is shared among the inputs. */
enum { BLOCK = 1024, WINDOWS = 1 << 16 };

/* An input, and the elements of it that were read last. */
struct window {
    const struct expr *input;
    struct formula_input layout;
    uint64_t total;
    uint64_t run;    /* so many elements of the result in a row take it in the same way: */
    bool is_uniform; /* as one value, or else in its own order */
    uint64_t first, count, room;
    char *data;
};

struct reading {
    const struct formula *formula;
    const struct dtype *working;
    struct window *windows;
    char *stack;
    size_t level_size;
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

static bool load_input(const struct reading *reading, struct window *window, char *values,
                       uint64_t at, size_t count)
{
    const struct dtype *dtype = window->layout.dtype, *working = reading->working;
    for (size_t run; count; count -= run, at += run, values += run * dtype_width(working)) {
        uint64_t element = find_element(&reading->formula->result, window->layout.axes, at);
        if (!move_window(window, element, reading->end - at))
            return false;
        const char *data = window->data + (element - window->first) * dtype_width(dtype);
        run = (size_t)min_u64(count, window->run - at % window->run);
        if (window->is_uniform) {
            double number;
            decode_f64(dtype, data, 1, &number);
            operands_fill(working, number, values, run);
        } else {
            run = (size_t)min_u64(run, window->first + window->count - element);
            operands_load(dtype, data, working, values, run);
        }
    }
    return true;
}

/* Leaves the values at the bottom of the stack. */
static bool run_steps(const struct reading *reading, uint64_t at, size_t count)
{
    const struct formula *formula = reading->formula;
    const struct dtype *working = reading->working;
    size_t size = reading->level_size;
    char *top = reading->stack;
    for (size_t i = 0; i < formula->step_count; i++, top += size) {
        struct formula_step step = formula->steps[i];
        switch (step.kind) {
        case STEP_INPUT:
            if (!load_input(reading, &reading->windows[step.word], top, at, count))
                return false;
            break;
        case STEP_NUMBER:
            operands_fill(working, step.number, top, count);
            break;
        case STEP_NOISE:
            operands_draw(working, step.word, at, top, count);
            break;
        case STEP_OPERATION: {
            size_t taken = operation_table[step.word].operand_count;
            top -= taken * size;
            operate((enum operation)step.word, working, top, top + size,
                    taken > 2 ? top + 2 * size : NULL, count);
        }
        }
    }
    operate(OP_SETTLE, working, reading->stack, NULL, NULL, count);
    return true;
}

bool formula_read(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    enum { CACHE_LINE = 64 };
    const struct formula_expr *self = (const struct formula_expr *)expr;
    const struct dtype *dtype = self->formula.result.dtype, *working = working_dtype(dtype);
    AUTO_FREE struct window *windows = mem_zeroed(expr->input_count, sizeof *windows);
    if (!windows)
        return false;
    struct reading reading = {&self->formula, working, windows, .end = first + count};
    reading.level_size = BLOCK * dtype_width(working);
    size_t size = self->height * reading.level_size;
    for (size_t i = 0; i < expr->input_count; i++) {
        windows[i] = open_window(expr, i, count);
        size += dtype_size(windows[i].layout.dtype, windows[i].room);
    }
    AUTO_FREE char *memory = mem_alloc(size + CACHE_LINE);
    if (!memory)
        return false;
    reading.stack = memory + -(uintptr_t)memory % CACHE_LINE;
    char *next = reading.stack + self->height * reading.level_size;
    for (size_t i = 0; i < expr->input_count; i++) {
        windows[i].data = next;
        next += dtype_size(windows[i].layout.dtype, windows[i].room);
    }

    for (size_t done = 0; done < count; done += BLOCK) {
        size_t part = bytes_within(count, done, BLOCK);
        if (!run_steps(&reading, first + done, part))
            return false;
        convert_floats(working, reading.stack, dtype, data + done * expr->width, part);
    }
    return true;
}
