#include "merge/lycoris.h"

#include <math.h>

#include "expr/blended.h"
#include "expr/cast.h"
#include "expr/excerpt.h"
#include "expr/leaves.h"
#include "expr/low_rank.h"
#include "expr/tiled.h"
#include "expr/transposed.h"
#include "tensor/convert.h"

#define F32 (&dtypes[DTYPE_F32])

static const struct side {
    enum patch_part up, down, core, full;
} sides[] = {
    {PART_UP, PART_DOWN, PART_CORE, PART_FULL},
    {PART_UP_2, PART_DOWN_2, PART_CORE_2, PART_FULL_2},
};

bool part_is_factor(enum patch_part part)
{
    return part != PART_MAGNITUDE && part != PART_ALPHA && part != PART_WHOLE;
}

static bool is_matrix(const struct tensor *tensor)
{
    return tensor && tensor->spec.rank >= 2 && spec_count(&tensor->spec) &&
           convert_is_castable(tensor->spec.dtype);
}

static uint64_t rows_of(const struct tensor *matrix)
{
    return matrix->spec.shape[0];
}

/* A kernel goes with the columns. */
static uint64_t columns_of(const struct tensor *matrix)
{
    return spec_count(&matrix->spec) / rows_of(matrix);
}

static bool fail_as_malformed(const struct patch *patch)
{
    return FAIL(EINVAL, "the layer of \"%s\" lacks a factor, or its factors do not fit each other",
                patch->key);
}

/* `left` has as many columns as `right` has rows. */
static struct expr *multiplied(struct expr *left, const struct dtype *left_dtype,
                               const struct tensor *right, struct expr *right_bytes)
{
    uint64_t rows = expr_size(left) / dtype_width(left_dtype) / rows_of(right), size;
    if (!mul_u64(rows, columns_of(right), &size) || !mul_u64(size, sizeof(float), &size))
        return FAIL_NULL(EINVAL, "the product with \"%s\" is too large", right->name);
    AUTO_EXPR struct expr *zeros = expr_zeros(size);
    struct low_rank product = {
        {F32, columns_of(right), rows_of(right), 1}, left_dtype, right->spec.dtype};
    return zeros ? expr_low_rank(&product, (struct expr *[]){zeros, left, right_bytes, NULL})
                 : NULL;
}

/* Takes over the reference. */
static const struct tensor *computed(struct adapter *adapter, const struct tensor *from,
                                     struct spec spec, struct expr *bytes)
{
    if (!model_own(&adapter->source->model, bytes))
        return NULL;
    spec.shape = arena_copy(&adapter->arena, spec.shape, spec.rank * sizeof *spec.shape);
    struct tensor tensor = {from->name, spec, bytes, 0, expr_size(bytes)};
    return spec.shape ? arena_copy(&adapter->arena, &tensor, sizeof tensor) : NULL;
}

/* The core is [i, j, kernel] and down is [j, inputs]. Their product is [i, inputs, kernel]. */
static const struct tensor *absorb(struct adapter *adapter, const struct tensor *core,
                                   const struct tensor *down)
{
    const struct spec *spec = &core->spec;
    uint64_t kernel = columns_of(core) / rows_of(down), inputs = columns_of(down);
    AUTO_EXPR struct expr *core_bytes = tensor_expr(core);
    AUTO_EXPR struct expr *down_bytes = tensor_expr(down);
    uint64_t *shape = arena_copy(&adapter->arena, spec->shape, spec->rank * sizeof *shape);
    if (!core_bytes || !down_bytes || !shape)
        return NULL;
    shape[1] = inputs;
    AUTO_EXPR struct expr *left = expr_transposed(
        core_bytes, (struct matrix_size){rows_of(down), kernel, dtype_width(spec->dtype)});
    AUTO_EXPR struct expr *product = left ? multiplied(left, spec->dtype, down, down_bytes) : NULL;
    if (!product)
        return NULL;
    return computed(adapter, down, (struct spec){F32, shape, spec->rank},
                    expr_transposed(product, (struct matrix_size){kernel, inputs, sizeof(float)}));
}

const struct tensor *adapter_transposed(struct adapter *adapter, const struct tensor *matrix)
{
    AUTO_EXPR struct expr *bytes = tensor_expr(matrix);
    struct matrix_size size = {rows_of(matrix), columns_of(matrix),
                               dtype_width(matrix->spec.dtype)};
    uint64_t shape[] = {size.columns, size.rows};
    return bytes ? computed(adapter, matrix, (struct spec){matrix->spec.dtype, shape, 2},
                            expr_transposed(bytes, size))
                 : NULL;
}

bool patch_absorb_cores(struct adapter *adapter, struct patch *patch)
{
    const struct tensor **parts = patch->parts;
    for (const struct side *side = sides; side < sides + COUNT_OF(sides); side++) {
        const struct tensor *core = parts[side->core];
        if (!core)
            continue;
        if (!is_matrix(core) || !is_matrix(parts[side->down]) || !is_matrix(parts[side->up]) ||
            core->spec.shape[1] != rows_of(parts[side->down]))
            return fail_as_malformed(patch);
        parts[side->core] = NULL;
        if (!(parts[side->down] = absorb(adapter, core, parts[side->down])))
            return false;
        /* Beside a core, LoHa and LoKr store the up factor the other way round. */
        if (patch->form != FORM_LORA &&
            !(parts[side->up] = adapter_transposed(adapter, parts[side->up])))
            return false;
    }
    return true;
}

static struct matrix_size size_of_side(const struct patch *patch, const struct side *side)
{
    const struct tensor *full = patch->parts[side->full];
    return (struct matrix_size){rows_of(full ? full : patch->parts[side->up]),
                                columns_of(full ? full : patch->parts[side->down])};
}

bool lycoris_measure(struct patch *patch)
{
    for (const struct side *side = sides; side < sides + COUNT_OF(sides); side++) {
        const struct tensor *up = patch->parts[side->up], *down = patch->parts[side->down];
        bool is_sound = patch->parts[side->full]
                            ? is_matrix(patch->parts[side->full]) && !up && !down
                            : is_matrix(up) && is_matrix(down) && columns_of(up) == rows_of(down);
        /* With two ranks, nothing would tell which of them divides the alpha. */
        if (!is_sound || (down && patch->rank && patch->rank != rows_of(down)))
            return fail_as_malformed(patch);
        patch->rank = down ? rows_of(down) : patch->rank;
    }
    struct matrix_size first = size_of_side(patch, sides), second = size_of_side(patch, sides + 1);
    patch->is_oriented = true;
    patch->outputs = first.rows;
    patch->inputs = first.columns;
    bool fits = patch->form == FORM_LOHA
                    ? first.rows == second.rows && first.columns == second.columns
                    : mul_u64(first.rows, second.rows, &patch->outputs) &&
                          mul_u64(first.columns, second.columns, &patch->inputs);
    return fits || fail_as_malformed(patch);
}

static struct expr *expr_of_side(const struct patch *patch, struct expr *const *parts,
                                 const struct side *side)
{
    if (patch->parts[side->full])
        return expr_cast(parts[side->full], patch->parts[side->full]->spec.dtype, F32);
    return multiplied(parts[side->up], patch->parts[side->up]->spec.dtype, patch->parts[side->down],
                      parts[side->down]);
}

struct expr *lycoris_change(const struct patch *patch, struct expr *const *parts)
{
    AUTO_EXPR struct expr *first = expr_of_side(patch, parts, sides);
    AUTO_EXPR struct expr *second = expr_of_side(patch, parts, sides + 1);
    struct matrix_size tile = size_of_side(patch, sides + 1);
    struct tiling tiling = {patch->inputs, tile.rows, tile.columns, tile.columns};
    if (patch->form == FORM_LOHA)
        tiling.block_rows = tiling.block_columns = 1;
    AUTO_EXPR struct expr *whole = first && second ? expr_tiled(tiling, first, second) : NULL;
    uint64_t row = patch->inputs * sizeof(float);
    return whole ? expr_excerpt(whole, patch->first_output * row, patch->outputs * row) : NULL;
}

/* keep * matrix + weight * change, in the matrix's dtype. */
static struct expr *sum_of(double keep, struct expr *matrix, const struct dtype *dtype,
                           double weight, struct expr *change)
{
    struct blend_term terms[] = {{dtype, keep}, {F32, weight}};
    if (!matrix || !change)
        return NULL;
    return expr_blended(&(struct blend){BLEND_SUM, terms, 2}, (struct expr *[]){matrix, change});
}

struct expr *lycoris_add(const struct patch *patch, struct expr *const *parts,
                         struct product product, struct expr *matrix, struct expr *gains)
{
    struct matrix_size size = {patch->outputs, patch->inputs, sizeof(float)};
    AUTO_EXPR struct expr *usual = lycoris_change(patch, parts);
    AUTO_EXPR struct expr *change =
        usual && patch->transposed ? expr_transposed(usual, size) : expr_ref(usual);
    if (product.axis == GAINS_NONE)
        return sum_of(1, matrix, product.dtype, product.scale, change);
    uint64_t columns = product.columns, rows = size.rows * size.columns / columns;
    struct tiling tiling = product.axis == GAINS_BY_ROW
                               ? (struct tiling){columns, 1, columns, columns}
                               : (struct tiling){columns, rows, 1, columns};
    AUTO_EXPR struct expr *wide = matrix ? expr_cast(matrix, product.dtype, F32) : NULL;
    AUTO_EXPR struct expr *sum = sum_of(1, wide, F32, product.scale, change);
    AUTO_EXPR struct expr *gained = sum ? expr_tiled(tiling, gains, sum) : NULL;
    return sum_of(product.keep, matrix, product.dtype, 1, gained);
}

double lycoris_bound(const struct patch *patch, const float *largest)
{
    double bound = 1;
    for (const struct side *side = sides; side < sides + COUNT_OF(sides); side++) {
        double own = patch->parts[side->full]
                         ? largest[side->full]
                         : (double)patch->rank * largest[side->up] * largest[side->down];
        bound *= own < 1e30 ? own : INFINITY;
    }
    return bound;
}
