#include "tensor/doubles.h"

#include "tensor/lanes.h"

/* A tile's sums stay in registers, and DEPTH rows of the right matrix in the cache. */
enum { TILE_ROWS = 4, DEPTH = 128 };

typedef double quad __attribute__((vector_size(32), aligned(8), may_alias));

struct doubles *doubles_new(size_t rows, size_t columns)
{
    uint64_t count;
    rows = div_round_up(rows, DOUBLES_STEP) * DOUBLES_STEP;
    columns = div_round_up(columns, DOUBLES_STEP) * DOUBLES_STEP;
    if (!mul_u64(rows, columns, &count))
        return FAIL_NULL(ENOMEM, "out of memory");
    struct doubles *matrix = mem_zeroed(count + sizeof *matrix / sizeof(double), sizeof(double));
    if (matrix)
        *matrix = (struct doubles){rows, columns};
    return matrix;
}

struct multiplication {
    const double *left;
    size_t row_stride, step_stride; /* in `left` */
    const struct doubles *right;
    struct doubles *sums;
    bool is_symmetric; /* so the tiles below the diagonal are left out */
};

LANES_LOOP void add_tile(const struct multiplication *work, size_t row, size_t column, size_t first)
{
    quad low[TILE_ROWS] = {0}, high[TILE_ROWS] = {0};
    size_t end = min_u64(first + DEPTH, work->right->rows);
    for (size_t k = first; k < end; k++) {
        const quad *line = (const quad *)(doubles_row(work->right, k) + column);
#pragma GCC unroll 4
        for (size_t i = 0; i < TILE_ROWS; i++) {
            double factor = work->left[(row + i) * work->row_stride + k * work->step_stride];
            low[i] += factor * line[0];
            high[i] += factor * line[1];
        }
    }
#pragma GCC unroll 4
    for (size_t i = 0; i < TILE_ROWS; i++) {
        quad *sums = (quad *)(doubles_row(work->sums, row + i) + column);
        sums[0] += low[i];
        sums[1] += high[i];
    }
}

LANES_LOOP void add_tiles(const struct multiplication *work)
{
    for (size_t first = 0; first < work->right->rows; first += DEPTH)
        for (size_t row = 0; row < work->sums->rows; row += TILE_ROWS)
            for (size_t column = work->is_symmetric ? row - row % DOUBLES_STEP : 0;
                 column < work->sums->columns; column += DOUBLES_STEP)
                add_tile(work, row, column, first);
}

LANES_WIDE void add_tiles_widely(const struct multiplication *work)
{
    add_tiles(work);
}

static struct doubles *multiply(struct multiplication work, size_t rows)
{
    if (!(work.sums = doubles_new(rows, work.right->columns)))
        return NULL;
    if (vectors_are_wide())
        add_tiles_widely(&work);
    else
        add_tiles(&work);
    return work.sums;
}

struct doubles *doubles_product(const struct doubles *left, const struct doubles *right)
{
    if (!left || !right)
        return NULL;
    assert(left->columns == right->rows);
    return multiply((struct multiplication){left->values, left->columns, 1, right}, left->rows);
}

struct doubles *doubles_gram(const struct doubles *matrix)
{
    if (!matrix)
        return NULL;
    struct doubles *gram = multiply(
        (struct multiplication){matrix->values, 1, matrix->columns, matrix, .is_symmetric = true},
        matrix->columns);
    for (size_t i = 0; gram && i < gram->rows; i++)
        for (size_t j = 0; j < i; j++)
            doubles_row(gram, i)[j] = doubles_row(gram, j)[i];
    return gram;
}
