/*
 * The results are cut into *tiles*, and the axis into *parts*. A task of the pool reduces one part
 * for one tile, and the parts are then joined in order.
 */
#include "tensor/reduction.h"

#include <math.h>

#include "base/pool.h"
#include "base/report.h"
#include "tensor/convert.h"
#include "tensor/operation.h"

/* In elements. */
enum { TILE = 8192, PART = 1 << 19, CHUNK = 1 << 15, BLOCK = 1024 };

#define WIDE (&dtypes[DTYPE_F64])

struct extent {
    uint64_t outer, length, inner;
};

struct reducing {
    const struct reduction *reduction;
    const struct byte_reader *values;
    enum operation join;
    struct extent step; /* of a task */
    uint64_t parts, tiles_across, window;
    double *partial; /* a tile for each task of the window */
};

struct task {
    struct extent first, size;
    double *results;
};

static struct task task_at(const struct reducing *reducing, uint64_t index)
{
    const struct reduction *whole = reducing->reduction;
    struct extent step = reducing->step;
    uint64_t tile = index / reducing->parts;
    struct extent first = {tile / reducing->tiles_across * step.outer,
                           index % reducing->parts * step.length,
                           tile % reducing->tiles_across * step.inner};
    struct extent size = {min_u64(step.outer, whole->outer - first.outer),
                          min_u64(step.length, whole->length - first.length),
                          min_u64(step.inner, whole->inner - first.inner)};
    uint64_t place = index % reducing->window * step.outer * step.inner;
    return (struct task){first, size, reducing->partial + place};
}

/* `others` is NULL for an operation that has one operand. */
static void update(enum operation operation, double *values, const double *others, size_t count)
{
    operate(operation, WIDE, values, (struct op_input[]){{values}, {others}}, count);
}

/* Leaves the result in the first. */
static void join_pairwise(enum operation join, double *values, size_t count)
{
    for (size_t half; (half = count / 2); count -= half)
        update(join, values, values + count - half, half);
}

/* `at` counts the task's elements before these. */
static void take_block(const struct reducing *reducing, const struct task *task, uint64_t at,
                       double *values, size_t count)
{
    enum reduction_rule rule = reducing->reduction->rule;
    struct extent size = task->size;
    if (rule == REDUCE_NORM || rule == REDUCE_RMS)
        update(OP_SQUARE, values, NULL, count);
    for (size_t run; count; count -= run, values += run, at += run) {
        double *results = task->results + at / (size.length * size.inner) * size.inner;
        if (size.inner > 1) {
            run = (size_t)min_u64(count, size.inner - at % size.inner);
            update(reducing->join, results + at % size.inner, values, run);
        } else {
            run = (size_t)min_u64(count, size.length - at % size.length);
            join_pairwise(reducing->join, values, run);
            update(reducing->join, results, values, 1);
        }
    }
}

static bool run_task(void *context, uint64_t index)
{
    const struct reducing *reducing = context;
    const struct reduction *whole = reducing->reduction;
    struct task task = task_at(reducing, index);
    struct extent first = task.first, size = task.size;
    uint64_t total = size.outer * size.length * size.inner;
    uint64_t start = (first.outer * whole->length + first.length) * whole->inner + first.inner;
    /* A task's elements lie together, unless its tile has only some of the columns. */
    uint64_t stretch = size.inner == whole->inner ? total : size.inner;
    size_t width = dtype_width(whole->from);
    AUTO_FREE char *raw = mem_alloc((size_t)min_u64(stretch, CHUNK) * width);
    if (!raw)
        return false;
    double neutral = whole->rule == REDUCE_MIN   ? INFINITY
                     : whole->rule == REDUCE_MAX ? -INFINITY
                                                 : 0;
    operands_fill(WIDE, neutral, task.results, (size_t)(size.outer * size.inner));
    for (uint64_t at = 0, count; at < total; at += count) {
        count = min_u64(stretch - at % stretch, CHUNK);
        uint64_t offset = (start + at / stretch * whole->inner + at % stretch) * width;
        if (!reducing->values->read(reducing->values->context, raw, count * width, offset))
            return false;
        for (size_t done = 0; done < count; done += BLOCK) {
            _Alignas(UNIFORM_SIZE) double block[BLOCK];
            size_t part = bytes_within(count, done, BLOCK);
            decode_f64(whole->from, raw + done * width, part, block);
            take_block(reducing, &task, at + done, block, part);
        }
    }
    return progress_add(total * width);
}

static bool write_tile(const struct reduction *reduction, const struct task *task, double *totals,
                       const struct byte_writer *results)
{
    enum reduction_rule rule = reduction->rule;
    size_t count = (size_t)(task->size.outer * task->size.inner),
           width = dtype_width(reduction->to);
    for (size_t i = 0; i < count && (rule == REDUCE_MEAN || rule == REDUCE_RMS); i++)
        totals[i] /= (double)reduction->length;
    if (rule == REDUCE_NORM || rule == REDUCE_RMS)
        update(OP_SQRT, totals, NULL, count);
    update(OP_SETTLE, totals, NULL, count);
    convert_floats(WIDE, totals, reduction->to, task->results, count);
    uint64_t position = task->first.outer * reduction->inner + task->first.inner;
    return results->write(results->context, task->results, count * width, position * width);
}

static struct extent choose_step(const struct reduction *whole)
{
    uint64_t inner = min_u64(whole->inner, TILE), length = min_u64(whole->length, PART / inner);
    bool takes_all = inner == whole->inner && length == whole->length;
    uint64_t outer = takes_all ? min_u64(PART / (length * inner), TILE / inner) : 1;
    return (struct extent){min_u64(outer, whole->outer), length, inner};
}

bool reduce(const struct reduction *reduction, const struct byte_reader *values,
            const struct byte_writer *results)
{
    struct extent step = choose_step(reduction);
    enum reduction_rule rule = reduction->rule;
    struct reducing reducing = {reduction,
                                values,
                                rule == REDUCE_MIN   ? OP_MINIMUM
                                : rule == REDUCE_MAX ? OP_MAXIMUM
                                                     : OP_ADD,
                                step,
                                div_round_up(reduction->length, step.length),
                                div_round_up(reduction->inner, step.inner)};
    uint64_t tasks =
        div_round_up(reduction->outer, step.outer) * reducing.tiles_across * reducing.parts;
    size_t tile = (size_t)(step.outer * step.inner);
    reducing.window = min_u64(pool_window(), tasks);
    AUTO_FREE double *totals = mem_alloc((reducing.window + 1) * tile * sizeof *totals);
    if (!totals)
        return false;
    reducing.partial = totals + tile;

    struct job job = {run_task, &reducing, tasks, reducing.window};
    bool ok = true;
    job_begin(&job, 0);
    for (uint64_t index = 0; ok && index < tasks; index++) {
        job_move(&job, index);
        if (!(ok = job_await(&job, index + 1)))
            break;
        struct task task = task_at(&reducing, index);
        size_t count = (size_t)(task.size.outer * task.size.inner);
        if (task.first.length)
            update(reducing.join, totals, task.results, count);
        else
            memcpy(totals, task.results, count * sizeof *totals);
        if (task.first.length + task.size.length == reduction->length)
            ok = write_tile(reduction, &task, totals, results);
    }
    job_end(&job);
    return ok;
}
