#include "merge/norms.h"

#include <math.h>

#include "tensor/convert.h"
#include "tensor/scan.h"

struct squares {
    uint64_t columns;
    enum gain_axis axis;
    size_t count;
    double *sums; /* `count` for each half */
};

static double sum_of_squares(const double *values, size_t count)
{
    /* Four sums, so that no addition waits for the one before it. */
    double sums[4] = {0};
    size_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (size_t j = 0; j < 4; j++)
            sums[j] += values[i + j] * values[i + j];
    for (; i < count; i++)
        sums[0] += values[i] * values[i];
    return (sums[0] + sums[1]) + (sums[2] + sums[3]);
}

static void add_squares(void *state, struct scan_block block)
{
    const struct squares *squares = state;
    double values[SCAN_BLOCK], *sums = squares->sums + block.part * squares->count;
    decode_f64(&dtypes[DTYPE_F32], block.a, block.count, values);
    for (size_t done = 0, part; done < block.count; done += part) {
        uint64_t row = (block.first + done) / squares->columns;
        uint64_t column = (block.first + done) % squares->columns;
        part = (size_t)min_u64(block.count - done, squares->columns - column);
        if (squares->axis == GAINS_BY_ROW)
            sums[row] += sum_of_squares(values + done, part);
        for (size_t i = 0; squares->axis == GAINS_BY_COLUMN && i < part; i++)
            sums[column + i] += values[done + i] * values[done + i];
    }
}

double *measure_norms(struct expr *matrix, uint64_t columns, enum gain_axis axis)
{
    AUTO_HELD struct expr *held = expr_hold(matrix);
    uint64_t elements = expr_size(held) / sizeof(float);
    size_t count = axis == GAINS_BY_ROW ? elements / columns : columns;
    struct spec spec = {&dtypes[DTYPE_F32], &elements, 1};
    struct tensor_reader reader = {&spec, expr_reader(held)};
    double *norms = mem_zeroed(2 * count, sizeof *norms);
    if (!norms)
        return NULL;
    struct squares squares = {columns, axis, count, norms};
    if (!scan_run(&(struct scan){&reader, NULL, add_squares, &squares, SCAN_STORED_PARTS})) {
        free(norms);
        return NULL;
    }
    for (size_t i = 0; i < count; i++)
        norms[i] = sqrt(norms[i] + norms[count + i]);
    return norms;
}
