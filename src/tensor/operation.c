#include "tensor/operation.h"

#include <math.h>

#include "tensor/elementary.h"

/* Values on their way through F64. */
enum { BLOCK = 256 };

const struct operation_traits operation_table[OPERATIONS] = {
    [OP_ADD] = {"+", 2},
    [OP_SUBTRACT] = {"-", 2},
    [OP_MULTIPLY] = {"*", 2},
    [OP_DIVIDE] = {"/", 2},
    [OP_POWER] = {"**", 2},
    [OP_LESS] = {"<", 2},
    [OP_AT_MOST] = {"<=", 2},
    [OP_GREATER] = {">", 2},
    [OP_AT_LEAST] = {">=", 2},
    [OP_EQUAL] = {"==", 2},
    [OP_UNEQUAL] = {"!=", 2},
    [OP_NEGATE] = {"(-)", 1},
    [OP_SQUARE] = {"(**2)", 1},
    [OP_ABS] = {"abs", 1},
    [OP_SIGN] = {"sign", 1},
    [OP_SQRT] = {"sqrt", 1},
    [OP_EXP] = {"exp", 1},
    [OP_LOG] = {"log", 1},
    [OP_ROUND] = {"round", 1},
    [OP_ISNAN] = {"isnan", 1},
    [OP_MINIMUM] = {"minimum", 2},
    [OP_MAXIMUM] = {"maximum", 2},
    [OP_CLIP] = {"clip", 3},
    [OP_WHERE] = {"where", 3},
    [OP_NAN_TO_NUM] = {"nan_to_num", 2},
    [OP_SETTLE] = {"(settle)", 1},
};

enum operation operation_named(const char *word)
{
    enum operation operation = 0;
    while (operation < OPERATIONS && !str_eq(word, operation_table[operation].word))
        operation++;
    return operation;
}

bool dtype_is_operand(const struct dtype *dtype)
{
    return convert_is_castable(dtype) || dtype->kind == KIND_SIGNED ||
           dtype->kind == KIND_UNSIGNED || dtype->kind == KIND_BOOL;
}

/* The block is whole, so that this becomes vector code. */
static void narrow(const double block[static BLOCK], float *values, size_t count)
{
    float narrowed[BLOCK];
    for (size_t i = 0; i < BLOCK; i++)
        narrowed[i] = (float)block[i];
    memcpy(values, narrowed, count * sizeof *values);
}

void operands_load(const struct dtype *from, const void *data, const struct dtype *working,
                   void *values, size_t count)
{
    if (working->id == DTYPE_F64) {
        decode_f64(from, data, count, values);
    } else if (from->kind == KIND_FLOAT) {
        floats_load(from, data, count, values);
    } else {
        double block[BLOCK] = {0};
        for (size_t done = 0; done < count; done += BLOCK) {
            size_t part = bytes_within(count, done, BLOCK);
            decode_f64(from, (const char *)data + dtype_size(from, done), part, block);
            narrow(block, (float *)values + done, part);
        }
    }
}

void operands_fill(const struct dtype *working, double number, void *values, size_t count)
{
    float *floats = values, narrowed = (float)number;
    size_t done = 0;
    if (working->id == DTYPE_F64) {
        while (done < count)
            ((double *)values)[done++] = number;
        return;
    }
    for (; done + LANES <= count; done += LANES)
        for (size_t lane = 0; lane < LANES; lane++)
            floats[done + lane] = narrowed;
    while (done < count)
        floats[done++] = narrowed;
}

static void store_block(const double block[static BLOCK], const struct dtype *working, void *values,
                        size_t count)
{
    if (working->id == DTYPE_F64)
        memcpy(values, block, count * sizeof *block);
    else
        narrow(block, values, count);
}

void operands_draw(const struct dtype *working, uint64_t seed, uint64_t first, void *values,
                   size_t count)
{
    double block[BLOCK] = {0};
    for (size_t done = 0; done < count; done += BLOCK) {
        size_t part = bytes_within(count, done, BLOCK);
        doubles_draw(seed, first + done, block, part);
        store_block(block, working, (char *)values + dtype_size(working, done), part);
    }
}

/* F32 goes through F64, which nearly always gives the correctly rounded value. */
static void operate_in_f64(enum operation operation, const struct dtype *working, char *a,
                           const char *b, size_t count)
{
    double values[BLOCK] = {0}, exponents[BLOCK] = {0};
    for (size_t done = 0; done < count; done += BLOCK) {
        size_t part = bytes_within(count, done, BLOCK), offset = dtype_size(working, done);
        decode_f64(working, a + offset, part, values);
        if (operation == OP_POWER)
            decode_f64(working, b + offset, part, exponents);
        doubles_apply(operation, values, exponents, part);
        store_block(values, working, a + offset, part);
    }
}

#define LOOP loop_f32
#define REAL float
#define REALS lanes
#define BITS lane_bits
#define ROOT(value) ((value) = sqrtf(value))
#include "tensor/operation_loop.h"

#define LOOP loop_f64
#define REAL double
#define REALS doubles
#define BITS double_masks
#define ROOT(value) ((value) = sqrt(value))
#include "tensor/operation_loop.h"

struct operands {
    void *a;
    const void *b, *c;
    size_t size;
};

LANES_LOOP void loop(enum operation operation, const struct dtype *working, struct operands run)
{
    if (working->id == DTYPE_F64)
        loop_f64(operation, run.a, run.b, run.c, run.size);
    else
        loop_f32(operation, run.a, run.b, run.c, run.size);
}

static void loop_plain(enum operation operation, const struct dtype *working, struct operands run)
{
    loop(operation, working, run);
}

LANES_WIDE void loop_wide(enum operation operation, const struct dtype *working,
                          struct operands run)
{
    loop(operation, working, run);
}

void operate(enum operation operation, const struct dtype *working, void *a, const void *b,
             const void *c, size_t count)
{
    if (operation == OP_EXP || operation == OP_LOG || operation == OP_POWER) {
        operate_in_f64(operation, working, a, b, count);
        return;
    }
    __typeof__(&loop_plain) run = vectors_are_wide() ? loop_wide : loop_plain;
    size_t size = count * dtype_width(working), rest = size % sizeof(lanes), whole = size - rest;
    run(operation, working, (struct operands){a, b, c, whole});
    if (!rest)
        return;
    const char *given[OPERANDS_MAX] = {a, b, c};
    doubles last[OPERANDS_MAX] = {0};
    for (size_t i = 0; i < OPERANDS_MAX && i < operation_table[operation].operand_count; i++)
        memcpy(&last[i], given[i] + whole, rest);
    run(operation, working, (struct operands){&last[0], &last[1], &last[2], sizeof *last});
    memcpy((char *)a + whole, last, rest);
}
