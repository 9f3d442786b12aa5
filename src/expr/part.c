#include "expr/part.h"

#include "expr/nibbles.h"
#include "expr/transposed.h"
#include "expr/weave.h"

/* The elements that the axes from `axis` on make. */
static uint64_t count_from(const struct spec *spec, size_t axis)
{
    return spec_count(&(struct spec){spec->dtype, spec->shape + axis, spec->rank - axis});
}

/* The bytes of `count` elements. With `spread`, each has its own. */
static uint64_t size_of(const struct slice *slice, bool spread, uint64_t count)
{
    return spread ? count : dtype_size(slice->whole->dtype, count);
}

/* For a transposition; 0 if elements share their bytes, and so cannot be transposed. */
static uint64_t width_of(const struct slice *slice, bool spread)
{
    return spread ? 1 : slice->whole->dtype->bits / 8;
}

static bool axis_keeps_bytes_whole(const struct slice *slice, size_t axis)
{
    const struct axis_choice *choice = &slice->axes[axis];
    uint64_t unit = count_from(slice->whole, axis + 1), block = slice->whole->dtype->block;
    if (unit % block == 0)
        return true;
    if (unit * slice->whole->shape[axis] % block)
        return false;
    for (const struct index_run *run = choice->runs; run < choice->runs + choice->run_count; run++)
        if (run->step != 1 || run->first * unit % block || run->count * unit % block)
            return false;
    return true;
}

bool part_keeps_bytes_whole(const struct slice *slice)
{
    if (slice->whole->dtype->block == 1)
        return true;
    for (size_t axis = 0; axis < slice->whole->rank; axis++)
        if (!slice_takes_axis_whole(slice, axis) && !axis_keeps_bytes_whole(slice, axis))
            return false;
    return !slice->rows;
}

/* The axes before this one have been taken already, and left `rows` rows. */
static struct expr *take_axis(struct expr *input, const struct slice *slice, size_t axis,
                              uint64_t rows, bool spread)
{
    const struct axis_choice *choice = &slice->axes[axis];
    uint64_t unit = count_from(slice->whole, axis + 1);
    AUTO_WEAVE_BUILDER struct weave_builder builder = {rows};
    for (const struct index_run *run = choice->runs; run < choice->runs + choice->run_count;
         run++) {
        uint64_t size = size_of(slice, spread, (run->step == 1 ? run->count : 1) * unit);
        struct cells cells = {size_of(slice, spread, run->first * unit), size, 1};
        if (run->step != 1)
            cells = (struct cells){cells.offset, size, run->count, run->step * (int64_t)size};
        if (!weave_add(&builder, input, cells))
            return NULL;
    }
    return weave_finish(&builder);
}

static void replace(struct expr **expr, struct expr *next)
{
    expr_unref(*expr);
    *expr = next;
}

static struct expr *take_axes(struct expr *whole, const struct slice *slice, bool spread)
{
    struct expr *expr = expr_ref(whole);
    uint64_t rows = 1;
    for (size_t axis = 0; expr && axis < slice->whole->rank; axis++) {
        if (!slice_takes_axis_whole(slice, axis))
            replace(&expr, take_axis(expr, slice, axis, rows, spread));
        rows *= slice->axes[axis].count;
    }
    return expr;
}

/* What the last two axes were transposed from, if the slice leaves matrices of them. Else NULL. */
static struct expr *find_untransposed(const struct expr *whole, const struct slice *slice,
                                      bool spread)
{
    size_t rank = slice->whole->rank;
    if (rank < 2 || slice->axes[rank - 2].count < 2 || slice->axes[rank - 1].count < 2)
        return NULL;
    const uint64_t *last = slice->whole->shape + rank - 2;
    return expr_untransposed(whole,
                             (struct matrix_size){last[0], last[1], width_of(slice, spread)});
}

/* A transposition is quick only in order, so the axes are taken first and the part is turned. */
static struct expr *take_axes_before_turning(struct expr *plain, const struct slice *slice,
                                             bool spread)
{
    AUTO_ARENA struct arena arena = {0};
    size_t rank = slice->whole->rank, row = rank - 2, column = rank - 1;
    uint64_t *shape = arena_copy(&arena, slice->whole->shape, rank * sizeof *shape);
    struct axis_choice *axes = arena_copy(&arena, slice->axes, rank * sizeof *axes);
    if (!shape || !axes)
        return NULL;
    shape[row] = slice->whole->shape[column];
    shape[column] = slice->whole->shape[row];
    axes[row] = slice->axes[column];
    axes[column] = slice->axes[row];
    struct spec whole = {slice->whole->dtype, shape, rank};
    AUTO_EXPR struct expr *taken = take_axes(plain, &(struct slice){&whole, axes}, spread);
    struct matrix_size matrix = {axes[row].count, axes[column].count, width_of(slice, spread)};
    return taken ? expr_transposed(taken, matrix) : NULL;
}

/* The part is not empty. With `spread`, each of its elements gets a byte. */
static struct expr *take_part(const struct part *part, bool spread)
{
    const struct slice *slice = &part->slice;
    AUTO_EXPR struct expr *whole = spread ? expr_spread(part->tensor) : expr_ref(part->tensor);
    if (!whole)
        return NULL;
    struct expr *plain = find_untransposed(whole, slice, spread);
    struct expr *expr =
        plain ? take_axes_before_turning(plain, slice, spread) : take_axes(whole, slice, spread);
    struct matrix_size matrix = {slice->rows, slice->columns, width_of(slice, spread)};
    if (expr && matrix.rows)
        replace(&expr, expr_transposed(expr, matrix));
    return expr;
}

static struct expr *join(const struct part *parts, size_t count, size_t axis, bool spread)
{
    AUTO_WEAVE_BUILDER struct weave_builder builder = {1};
    for (const struct part *part = parts; part < parts + count; part++) {
        const struct spec *spec = &part->slice.part;
        if (!spec_count(spec))
            continue;
        AUTO_EXPR struct expr *expr = take_part(part, spread);
        if (!expr || count == 1)
            return expr_ref(expr);
        builder.rows = spec_count(spec) / count_from(spec, axis);
        if (!weave_add(&builder, expr, (struct cells){0, expr_size(expr) / builder.rows, 1}))
            return NULL;
    }
    return weave_finish(&builder);
}

static bool must_spread(const struct slice *slice, size_t axis)
{
    const struct spec *spec = &slice->part;
    if (!spec_count(spec))
        return false;
    return !part_keeps_bytes_whole(slice) || count_from(spec, axis) % spec->dtype->block;
}

static bool check_spreadable(const struct dtype *dtype)
{
    if (dtype->id == DTYPE_F4)
        return true;
    if (dtype_has_blocks(dtype))
        return FAIL(EINVAL,
                    "the values of %s can be moved only in whole blocks of %u along the last axis; "
                    "first `stfs cast` the tensor to F32",
                    dtype->name, dtype->block);
    return FAIL(EINVAL,
                "the format does not say how %s is packed, so its elements can be moved only in "
                "whole groups of four",
                dtype->name);
}

bool part_check(const struct slice *slice)
{
    uint64_t size;
    return spec_size(&slice->part, &size) &&
           (!must_spread(slice, 0) || check_spreadable(slice->part.dtype));
}

struct expr *expr_of_parts(const struct part *parts, size_t count, size_t axis)
{
    assert(count > 0);
    bool spread = false, is_odd = false;
    for (const struct part *part = parts; part < parts + count; part++) {
        spread |= must_spread(&part->slice, axis);
        is_odd ^= spec_count(&part->slice.part) % 2;
    }
    if (!spread)
        return join(parts, count, axis, false);
    if (!check_spreadable(parts->slice.part.dtype))
        return NULL;
    if (is_odd)
        return FAIL_NULL(EINVAL, "an odd number of F4 elements does not fill whole bytes");
    AUTO_EXPR struct expr *joined = join(parts, count, axis, true);
    return joined ? expr_packed(joined) : NULL;
}
