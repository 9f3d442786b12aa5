#include "calc/results.h"

#include "expr/leaves.h"
#include "expr/low_rank.h"
#include "expr/transposed.h"
#include "tensor/convert.h"

/* The most that the shortest of a product's three lengths may be. */
enum { THIN = 64, THIN_BETWEEN = 256 };

bool rounds_end_one(struct rounds *rounds)
{
    if (!copies_finish(&rounds->copies))
        return false;
    VEC_EACH (each, &rounds->written) {
        struct result *result = *each;
        if (!(result->bytes = copies_bytes(&rounds->copies, result->offset, result->size)))
            return false;
        result->state = RESULT_BYTES;
    }
    rounds->written.count = 0;
    copies_free(&rounds->copies);
    rounds->copies.size = 0;
    return true;
}

void rounds_free(struct rounds *rounds)
{
    copies_free(&rounds->copies);
    free(rounds->written.items);
}

static bool append(void *context, const void *data, size_t size, uint64_t offset)
{
    return copies_add(context, data, size, &offset);
}

static bool keep_one(void *context, const void *data, size_t size, uint64_t offset)
{
    memcpy(context, data, size);
    return true;
}

static bool compute(struct rounds *rounds, struct result *result, const struct reduction *reduction,
                    struct expr *values)
{
    AUTO_HELD struct expr *held = expr_hold(values);
    struct byte_reader reader = expr_reader(held);
    uint64_t count = reduction->outer * reduction->inner;
    if (count > 1) {
        *result = (struct result){RESULT_WRITTEN, .offset = rounds->copies.size,
                                  .size = dtype_size(reduction->to, count)};
        return reduce(reduction, &reader, &(struct byte_writer){append, &rounds->copies}) &&
               VEC_PUSH(&rounds->written, result);
    }
    char one[sizeof(double)];
    if (!reduce(reduction, &reader, &(struct byte_writer){keep_one, one}))
        return false;
    decode_f64(reduction->to, one, 1, &result->number);
    result->state = RESULT_NUMBER;
    return true;
}

const struct array *array_reduce(struct site site, enum reduction_rule rule,
                                 const struct array *array, size_t axis, bool keeps_axes)
{
    if (!array || !(array = array_reshape(site.arrays, array, array->spec.shape, array->spec.rank)))
        return NULL;
    uint64_t shape[FORMULA_RANK_MAX];
    struct spec spec = {site.arrays->working, shape};
    struct reduction reduction = {rule, 1, 1, 1, array->spec.dtype, spec.dtype};
    for (size_t i = 0; i < array->spec.rank; i++) {
        bool goes = axis == ALL_AXES || i == axis;
        uint64_t length = array->spec.shape[i];
        *(goes ? &reduction.length : i < axis ? &reduction.outer : &reduction.inner) *= length;
        if (!goes || keeps_axes)
            shape[spec.rank++] = goes ? 1 : length;
    }
    struct array *reduced = array_awaited(site.arrays, spec, array->varies);
    struct result *result = array->varies ? site.own : site.shared;
    if (!reduced)
        return NULL;
    if (result->state == RESULT_UNSEEN) {
        site.rounds->work += dtype_size(reduction.from, spec_count(&array->spec));
        result->state = RESULT_AWAITED;
    }
    if (result->state == RESULT_AWAITED && !array->is_pending &&
        !compute(site.rounds, result, &reduction, array->bytes))
        return NULL;
    if (result->state == RESULT_NUMBER)
        *reduced = (struct array){ARRAY_NUMBER, reduced->spec, .varies = reduced->varies,
                                  .number = result->number};
    return result->bytes ? array_fill(site.arrays, reduced, expr_ref(result->bytes)) : reduced;
}

/* The array with its last two axes, or its only one, replaced by these. */
static const struct array *with_last_axes(struct arrays *arrays, const struct array *array,
                                          const uint64_t *last, size_t count)
{
    uint64_t shape[FORMULA_RANK_MAX + 1];
    if (!array)
        return NULL;
    size_t kept = array->spec.rank > 2 ? array->spec.rank - 2 : 0;
    for (size_t i = 0; i < kept + count; i++)
        shape[i] = i < kept ? array->spec.shape[i] : last[i - kept];
    return array_reshape(arrays, array, shape, kept + count);
}

/* [rows, between] times [between, columns]. */
struct lengths {
    uint64_t rows, between, columns;
};

/* The result would be larger than its factors, so it is computed whenever it is read. */
static const struct array *multiply_lazily(struct arrays *arrays, const struct array *left,
                                           const struct array *right, struct lengths size)
{
    struct spec spec = {arrays->working, (uint64_t[]){size.rows, size.columns}, 2};
    struct array *product = array_awaited(arrays, spec, left->varies || right->varies);
    if (!product || left->is_pending || right->is_pending)
        return product;
    AUTO_EXPR struct expr *zeros = expr_zeros(dtype_size(spec.dtype, spec_count(&spec)));
    AUTO_EXPR struct expr *first =
        array_compile(left, &(struct spec){spec.dtype, left->spec.shape, 2}, NULL);
    AUTO_EXPR struct expr *second =
        array_compile(right, &(struct spec){spec.dtype, right->spec.shape, 2}, NULL);
    if (!zeros || !first || !second)
        return NULL;
    struct low_rank sum = {
        {spec.dtype, size.columns, size.between, .scale = 1}, spec.dtype, spec.dtype};
    struct expr *inputs[LOW_RANK_INPUTS] = {zeros, first, second};
    return array_fill(arrays, product, expr_low_rank(&sum, inputs));
}

static const struct array *transpose(struct arrays *arrays, const struct array *array,
                                     struct lengths size)
{
    if (size.columns == 1 || array->is_pending)
        return array;
    struct matrix_size matrix = {size.between, size.columns, dtype_width(array->spec.dtype)};
    return array_fill(arrays, array_awaited(arrays, array->spec, array->varies),
                      expr_transposed(array->bytes, matrix));
}

/* A sum over the products of all pairs, laid out so that the larger factor is read in order. */
static const struct array *multiply_now(struct site site, const struct array *left,
                                        const struct array *right, struct lengths size)
{
    struct arrays *arrays = site.arrays;
    bool is_turned = size.columns < size.rows || size.columns == 1;
    const struct array *factors[2];
    if (is_turned) {
        factors[0] = with_last_axes(arrays, left, (uint64_t[]){size.rows, 1, size.between}, 3);
        factors[1] = with_last_axes(arrays, transpose(arrays, right, size),
                                    (uint64_t[]){1, size.columns, size.between}, 3);
    } else {
        factors[0] = with_last_axes(arrays, left, (uint64_t[]){size.rows, size.between, 1}, 3);
        factors[1] = with_last_axes(arrays, right, (uint64_t[]){1, size.between, size.columns}, 3);
    }
    const struct array *pairs = array_operate(arrays, OP_MULTIPLY, factors);
    return pairs ? array_reduce(site, REDUCE_SUM, pairs, pairs->spec.rank - (is_turned ? 1 : 2),
                                false)
                 : NULL;
}

static const struct array *multiply(struct site site, const struct array *left,
                                    const struct array *right, struct lengths size)
{
    uint64_t side = min_u64(size.rows, size.columns);
    bool are_matrices = left->spec.rank == 2 && right->spec.rank == 2;
    if (size.between == 1)
        return array_operate(site.arrays, OP_MULTIPLY, (const struct array *[]){left, right});
    if (are_matrices && size.between <= min_u64(side, THIN_BETWEEN) &&
        site.arrays->working->id == DTYPE_F32)
        return multiply_lazily(site.arrays, left, right, size);
    if (min_u64(side, size.between) <= THIN)
        return multiply_now(site, left, right, size);
    return FAIL_NULL(EINVAL, "@ needs a side that is at most %d thick, and these are %s and %s",
                     THIN, shape_label(&left->spec).text, shape_label(&right->spec).text);
}

const struct array *array_product(struct site site, const struct array *left,
                                  const struct array *right)
{
    const struct spec *a = &left->spec, *b = &right->spec;
    if (!a->rank || !b->rank)
        return FAIL_NULL(EINVAL, "@ takes vectors and matrices; multiply by a number with *");
    struct lengths size = {a->rank > 1 ? a->shape[a->rank - 2] : 1, a->shape[a->rank - 1],
                           b->rank > 1 ? b->shape[b->rank - 1] : 1};
    if (size.between != b->shape[b->rank > 1 ? b->rank - 2 : 0])
        return FAIL_NULL(EINVAL, "the shapes %s and %s do not fit for @", shape_label(a).text,
                         shape_label(b).text);
    left = with_last_axes(site.arrays, left, (uint64_t[]){size.rows, size.between}, 2);
    right = with_last_axes(site.arrays, right, (uint64_t[]){size.between, size.columns}, 2);
    const struct array *product = left && right ? multiply(site, left, right, size) : NULL;
    if (a->rank > 1 && b->rank > 1)
        return product;
    /* The axis that made a matrix of a vector goes again. */
    uint64_t remaining = a->rank > 1 ? size.rows : size.columns;
    return with_last_axes(site.arrays, product, &remaining, a->rank > 1 || b->rank > 1 ? 1 : 0);
}
