#include "expr/low_rank.h"

#include "expr/elements.h"

/* A chunk is still in the processor's cache when it is added to. */
enum { CHUNK_ELEMENTS = 1 << 17, CHUNK_ROWS = 1024 };

static const char *const axis_words[GAIN_AXES] = {"none", "rows", "columns"};

struct low_rank_expr {
    struct expr expr;
    struct low_rank low_rank;
};

static const struct low_rank *low_rank_of(const struct expr *expr)
{
    return &((const struct low_rank_expr *)expr)->low_rank;
}

static bool read_floats(const struct expr *input, const struct dtype *dtype, uint64_t first,
                        size_t count, float *values)
{
    return read_converted(input, dtype, &dtypes[DTYPE_F32], values, first, count);
}

/* What every row needs: the packed right factor, and behind it any gains of the columns. */
static bool fill_columns(const struct expr *expr, float *values)
{
    const struct low_rank *self = low_rank_of(expr);
    size_t columns = self->product.columns;
    float *row = values + product_packed_count(&self->product);
    for (size_t k = 0; k < self->product.rank; k++) {
        if (!read_floats(expr->inputs[LOW_RANK_RIGHT], self->right, k * columns, columns, row))
            return false;
        product_pack_row(&self->product, k, row, values);
    }
    return self->product.axis != GAINS_BY_COLUMN ||
           read_floats(expr->inputs[LOW_RANK_GAINS], &dtypes[DTYPE_F32], 0, columns, row);
}

static struct cached_block *load_columns(const void *expr, uint64_t position, uint64_t size)
{
    const struct product *product = &low_rank_of(expr)->product;
    size = (product_packed_count(product) + product->columns) * sizeof(float);
    AUTO_BLOCK struct cached_block *block = block_new(0, 1, size);
    return block && fill_columns(expr, memset(block->data, 0, size)) ? block_ref(block) : NULL;
}

static const struct block_kind columns_kind = {0, load_columns};

static bool read_chunk(const struct expr *expr, const float *packed, char *data, uint64_t first,
                       size_t count)
{
    const struct low_rank *self = low_rank_of(expr);
    const struct product *product = &self->product;
    size_t width = expr->width, rank = product->rank;
    uint64_t row = first / product->columns;
    size_t column = first % product->columns, rows = div_round_up(column + count, product->columns);
    AUTO_FREE float *left = mem_alloc(rows * (rank + 1) * sizeof *left);
    if (!left ||
        !read_floats(expr->inputs[LOW_RANK_LEFT], self->left, row * rank, rows * rank, left))
        return false;
    const float *gains = packed + product_packed_count(product);
    if (product->axis == GAINS_BY_ROW) {
        float *row_gains = left + rows * rank;
        if (!read_floats(expr->inputs[LOW_RANK_GAINS], &dtypes[DTYPE_F32], row, rows, row_gains))
            return false;
        gains = row_gains;
    }
    if (!expr_read(expr->inputs[LOW_RANK_MATRIX], data, count * width, first * width))
        return false;
    product_add(product, (struct product_run){data, column, count, left, packed, gains});
    return true;
}

static bool read_elements(const struct expr *expr, char *data, uint64_t first, size_t count)
{
    const struct product *product = &low_rank_of(expr)->product;
    AUTO_BLOCK struct cached_block *block = cache_take(expr->blocks, 0);
    if (!block)
        return false;
    /* Chunks end with a row, since whole rows are multiplied several at a time. */
    uint64_t rows = min_u64(div_round_up(CHUNK_ELEMENTS / 8, product->columns) * 8, CHUNK_ROWS);
    for (size_t done = 0, part; done < count; done += part) {
        part = min_u64(count - done, rows * product->columns - (first + done) % product->columns);
        if (!read_chunk(expr, block->data, data + done * expr->width, first + done, part))
            return false;
    }
    /* Threads finish in any order, so the last bytes need not be the last to be read. */
    uint64_t size = count * expr->width;
    if (atomic_fetch_add(&block->served, size) + size >= expr_size(expr))
        block->is_spent = true;
    return true;
}

static void describe_low_rank(const struct expr *expr, struct buf *record)
{
    const struct low_rank *self = low_rank_of(expr);
    record_word(record, self->product.dtype->name);
    record_word(record, self->left->name);
    record_word(record, self->right->name);
    record_number(record, self->product.columns);
    record_number(record, self->product.rank);
    record_real(record, self->product.scale);
    record_real(record, self->product.keep);
    record_word(record, axis_words[self->product.axis]);
}

static size_t count_inputs(const struct product *product)
{
    return product->axis == GAINS_NONE ? LOW_RANK_GAINS : LOW_RANK_INPUTS;
}

static struct expr *restore_low_rank(const struct stored_expr *stored)
{
    struct low_rank self = {0};
    self.product.dtype = record_next_dtype(stored->words);
    self.left = record_next_dtype(stored->words);
    self.right = record_next_dtype(stored->words);
    self.product.columns = record_next_number(stored->words);
    self.product.rank = record_next_number(stored->words);
    self.product.scale = (float)record_next_real(stored->words);
    self.product.keep = (float)record_next_real(stored->words);
    const char *axis = record_next_word(stored->words);
    while (self.product.axis < GAIN_AXES && !str_eq(axis, axis_words[self.product.axis]))
        self.product.axis++;
    if (self.product.axis == GAIN_AXES || stored->input_count != count_inputs(&self.product))
        return FAIL_NULL(EINVAL, "a malformed low-rank sum");
    return expr_low_rank(&self, stored->inputs);
}

const struct expr_kind low_rank_kind = {
    "low-rank",
    read_by_elements,
    .describe = describe_low_rank,
    .restore = restore_low_rank,
    .read_elements = read_elements,
    .blocks = &columns_kind,
};

static bool holds(const struct expr *input, const struct dtype *dtype, uint64_t rows,
                  uint64_t columns)
{
    uint64_t size;
    if (!mul_u64(rows, columns, &size) || !mul_u64(size, dtype_width(dtype), &size))
        return false;
    return size && size == expr_size(input);
}

static bool is_sound(const struct low_rank *self, struct expr *const *inputs)
{
    const struct product *product = &self->product;
    if (!holds(inputs[LOW_RANK_RIGHT], self->right, product->rank, product->columns))
        return false;
    uint64_t rows = expr_size(inputs[LOW_RANK_LEFT]) / dtype_width(self->left) / product->rank;
    uint64_t gains = product->axis == GAINS_BY_ROW ? rows : product->columns;
    if (product->axis != GAINS_NONE && !holds(inputs[LOW_RANK_GAINS], &dtypes[DTYPE_F32], gains, 1))
        return false;
    return holds(inputs[LOW_RANK_LEFT], self->left, rows, product->rank) &&
           holds(inputs[LOW_RANK_MATRIX], product->dtype, rows, product->columns);
}

struct expr *expr_low_rank(const struct low_rank *low_rank, struct expr *const *inputs)
{
    if (!is_sound(low_rank, inputs))
        return FAIL_NULL(EINVAL, "the factors of a low-rank sum do not fit its matrix");
    const struct product *product = &low_rank->product;
    struct expr *expr = expr_new((struct expr_recipe){
        &low_rank_kind, sizeof(struct low_rank_expr), expr_size(inputs[LOW_RANK_MATRIX]), inputs,
        count_inputs(product), dtype_width(product->dtype)});
    if (expr)
        ((struct low_rank_expr *)expr)->low_rank = *low_rank;
    return expr;
}

struct expr *expr_low_rank_over(const struct expr *sum, struct expr *matrix,
                                const struct dtype *dtype)
{
    struct low_rank low_rank = *low_rank_of(sum);
    struct expr *inputs[LOW_RANK_INPUTS] = {matrix};
    for (size_t i = LOW_RANK_LEFT; i < sum->input_count; i++)
        inputs[i] = sum->inputs[i];
    low_rank.product.dtype = dtype;
    return expr_low_rank(&low_rank, inputs);
}
