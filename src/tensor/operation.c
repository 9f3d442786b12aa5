#include "tensor/operation.h"

#include <math.h>

#include "tensor/elementary.h"
#include "tensor/noise.h"

/* Values on their way through F64. */
enum { BLOCK = 256 };
_Static_assert(UNIFORM_SIZE % sizeof(lanes) == 0, "a uniform operand is whole vectors");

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
    if (working->id == DTYPE_F32) {
        noise_draw(seed, first, values, count);
        return;
    }
    for (size_t done = 0; done < count; done += BLOCK) {
        float block[BLOCK];
        size_t part = bytes_within(count, done, BLOCK);
        noise_draw(seed, first + done, block, part);
        decode_f64(&dtypes[DTYPE_F32], block, part, (double *)values + done);
    }
}

/* Where an operand has the values from this byte on. */
static const char *values_at(struct op_input operand, size_t offset)
{
    return (const char *)operand.values + (operand.is_uniform ? 0 : offset);
}

static void widen(struct op_input operand, const struct dtype *working, size_t offset,
                  double *values, size_t count)
{
    decode_f64(working, values_at(operand, offset), operand.is_uniform ? 1 : count, values);
    if (operand.is_uniform)
        operands_fill(&dtypes[DTYPE_F64], values[0], values, count);
}

/* F32 goes through F64, which nearly always gives the correctly rounded value. */
static void operate_in_f64(enum operation operation, const struct dtype *working, char *results,
                           const struct op_input *operands, size_t count)
{
    _Alignas(sizeof(doubles)) double values[BLOCK] = {0}, exponents[BLOCK] = {0};
    for (size_t done = 0; done < count; done += BLOCK) {
        size_t part = bytes_within(count, done, BLOCK), offset = dtype_size(working, done);
        widen(operands[0], working, offset, values, part);
        if (operation == OP_POWER)
            widen(operands[1], working, offset, exponents, part);
        doubles_apply(operation, values, exponents, part);
        store_block(values, working, results + offset, part);
    }
}

/* GCC compares vectors that are wider than the processor's one number at a time. */
typedef float narrow_floats __attribute__((vector_size(16), aligned(4), may_alias));
typedef double narrow_doubles __attribute__((vector_size(16), aligned(8), may_alias));

#define LOOP narrow_f32
#define REAL float
#define REALS narrow_floats
#define ROOT sqrtf
#include "tensor/operation_loop.h"

#define LOOP narrow_f64
#define REAL double
#define REALS narrow_doubles
#define ROOT sqrt
#include "tensor/operation_loop.h"

#define LOOP wide_f32
#define REAL float
#define REALS lanes
#define ROOT sqrtf
#include "tensor/operation_loop.h"

#define LOOP wide_f64
#define REAL double
#define REALS doubles
#define ROOT sqrt
#include "tensor/operation_loop.h"

static void loop_plain(enum operation operation, const struct dtype *working, void *results,
                       const struct op_input *operands, size_t size)
{
    if (working->id == DTYPE_F64)
        narrow_f64(operation, results, operands, size);
    else
        narrow_f32(operation, results, operands, size);
}

LANES_WIDE void loop_wide(enum operation operation, const struct dtype *working, void *results,
                          const struct op_input *operands, size_t size)
{
    if (working->id == DTYPE_F64)
        wide_f64(operation, results, operands, size);
    else
        wide_f32(operation, results, operands, size);
}

void operate(enum operation operation, const struct dtype *working, void *results,
             const struct op_input *operands, size_t count)
{
    if (operation == OP_EXP || operation == OP_LOG || operation == OP_POWER) {
        operate_in_f64(operation, working, results, operands, count);
        return;
    }
    __typeof__(&loop_plain) run = vectors_are_wide() ? loop_wide : loop_plain;
    size_t size = count * dtype_width(working), rest = size % UNIFORM_SIZE, whole = size - rest;
    if (whole)
        run(operation, working, results, operands, whole);
    if (!rest)
        return;
    doubles last[OPERANDS_MAX][UNIFORM_SIZE / sizeof(doubles)] = {0};
    struct op_input padded[OPERANDS_MAX] = {{&last[0]}, {&last[1]}, {&last[2]}};
    for (size_t i = 0; i < OPERANDS_MAX && i < operation_table[operation].operand_count; i++)
        memcpy(&last[i], values_at(operands[i], whole), rest);
    run(operation, working, last, padded, sizeof *last);
    memcpy((char *)results + whole, last, rest);
}
