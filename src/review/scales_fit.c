/*
 * Whether a weight and a scale still go together. No scheme is needed for that: a grid of scales
 * divides each axis of its weight evenly, so a code that is traced back to the source tells which
 * scale it had there.
 */
#include <assert.h>

#include "expr/transposed.h"
#include "review/scales.h"

enum { RANK_LIMIT = 8, CODES_TRACED = 1 << 19, FEWEST_ALONG_AXIS = 64 };

struct grid {
    uint64_t shape[RANK_LIMIT]; /* 1 behind its last axis */
    size_t rank, width;
    struct expr *bytes; /* for a planned tensor */
};

/* Index i of a weight's axis has the scale at i * times / over. */
struct ratio {
    uint64_t times, over;
};

struct fitting {
    struct scaling *scaling;
    struct scaled_pair pair;
    struct grid weight, scale;
    struct ratio ratios[RANK_LIMIT];
};

static bool is_as_stored(const struct member *member)
{
    return !member->lineage.is_rearranged &&
           spec_same_shape(member->tensor->spec, member->origin->spec);
}

static bool has_same_values(const struct scaling *scaling, struct scaled_pair pair, bool *same)
{
    const struct tensor *old = tensor_of(scaling, pair.old_scale);
    struct tensor new = planned_tensor(pair.scale->tensor);
    /* A single value or a vector may have another shape. */
    if (spec_count(&old->spec) == 1 || spec_count(&old->spec) == *old->spec.shape) {
        new.spec.rank = old->spec.rank;
        new.spec.shape = old->spec.shape;
    }
    return tensors_are_equal(&new, old, same);
}

/* Returns false for a tensor whose elements cannot be followed. */
static bool make_grid(struct grid *grid, const struct spec *spec)
{
    size_t width = spec->dtype->block == 1 ? dtype_width(spec->dtype) : 0;
    *grid = (struct grid){.rank = spec->rank, .width = width};
    for (size_t axis = 0; axis < RANK_LIMIT; axis++)
        grid->shape[axis] = axis < spec->rank ? spec->shape[axis] : 1;
    return spec->rank <= RANK_LIMIT && grid->width && spec_count(spec) &&
           spec_count(spec) <= UINT32_MAX * MIB;
}

static void swap_axes(struct grid *grid, size_t rank)
{
    uint64_t rows = grid->shape[rank - 2];
    grid->shape[rank - 2] = grid->shape[rank - 1];
    grid->shape[rank - 1] = rows;
}

static bool turn_back(struct grid *grid)
{
    if (grid->rank < 2)
        return false;
    const uint64_t *last = grid->shape + grid->rank - 2;
    struct expr *plain =
        expr_untransposed(grid->bytes, (struct matrix_size){last[0], last[1], grid->width});
    if (!plain)
        return false;
    grid->bytes = plain;
    swap_axes(grid, grid->rank);
    return true;
}

/* Two transpositions go together. Returns false if there is only one, and that matters. */
static bool turn_both_back(struct fitting *fitting)
{
    struct grid *weight = &fitting->weight, *scale = &fitting->scale;
    const struct dtype *codes = fitting->pair.weight->tensor->spec->dtype;
    bool is_scale_turned = turn_back(scale);
    if (!turn_back(weight))
        return !is_scale_turned;
    /* Codes that share an element would not part. */
    if (codes->kind != KIND_FLOAT && codes->id != DTYPE_I8)
        return false;
    if (is_scale_turned)
        return true;
    /* To turn a single row or column moves no byte. */
    swap_axes(scale, weight->rank);
    return scale->shape[weight->rank - 2] == 1 || scale->shape[weight->rank - 1] == 1;
}

/* A ragged grid does not tell the size of its blocks, but makers take a power of two. */
static struct ratio ratio_of(uint64_t codes, uint64_t scales)
{
    assert(codes && scales);
    if (scales > codes)
        return (struct ratio){scales, codes};
    uint64_t least = div_round_up(codes, scales), block = 1;
    while (block < least)
        block *= 2;
    bool is_usual = scales > 1 && div_round_up(codes, block) == scales;
    return (struct ratio){1, is_usual ? block : least};
}

static uint64_t scale_index(struct ratio ratio, uint64_t index)
{
    uint64_t product;
    return mul_u64(index, ratio.times, &product) ? product / ratio.over : UINT64_MAX;
}

static size_t rank_without_ones(const struct grid *grid)
{
    size_t rank = grid->rank;
    while (rank && grid->shape[rank - 1] == 1)
        rank--;
    return rank;
}

/* Takes the ratios that the source had, and returns whether the new shapes keep them. */
static bool keeps_ratios(struct fitting *fitting, const struct grid *weight,
                         const struct grid *scale)
{
    /* Axes come and go in front, as with experts, or behind with a size of 1. */
    bool is_same_rank = weight->rank == fitting->weight.rank;
    size_t old_rank = is_same_rank ? weight->rank : rank_without_ones(weight);
    size_t rank = is_same_rank ? weight->rank : rank_without_ones(&fitting->weight);
    for (size_t axis = 0; axis < RANK_LIMIT; axis++) {
        size_t old = axis + old_rank - rank;
        uint64_t codes = old < old_rank ? weight->shape[old] : 1;
        uint64_t scales = old < old_rank ? scale->shape[old] : 1;
        struct ratio *ratio = &fitting->ratios[axis];
        bool is_one_for_all = scales == 1 && fitting->scale.shape[axis] == 1;
        *ratio = is_one_for_all ? (struct ratio){0, 1} : ratio_of(codes, scales);
        uint64_t needed;
        if (!mul_u64(fitting->weight.shape[axis], ratio->times, &needed) ||
            fitting->scale.shape[axis] != max_u64(div_round_up(needed, ratio->over), 1))
            return false;
    }
    return true;
}

static int compare_ranges(const void *left, const void *right)
{
    const struct tensor *a = *(const struct tensor *const *)left;
    const struct tensor *b = *(const struct tensor *const *)right;
    return a->expr != b->expr ? compare_u64(a->expr->serial, b->expr->serial)
                              : compare_u64(a->start, b->start);
}

static bool sort_weights(struct scaling *scaling)
{
    const struct source *source = scaling->review->plan.source;
    VEC_EACH (tensor, &source->model.tensors)
        if (scaling->before[source_position(source, tensor)].scales && tensor->size &&
            !VEC_PUSH(&scaling->by_place, tensor))
            return false;
    VEC_SORT(&scaling->by_place, compare_ranges);
    return true;
}

static int compare_with_range(const void *key, const void *item)
{
    const struct tensor *byte = *(const struct tensor *const *)key;
    const struct tensor *tensor = *(const struct tensor *const *)item;
    bool is_inside = byte->expr == tensor->expr && byte->start - tensor->start < tensor->size;
    return is_inside ? 0 : compare_ranges(key, item);
}

/* The quantised weight of the source that a span lies in, or NULL. */
static const struct tensor *weight_at(const struct scaling *scaling, struct span span)
{
    if (!scaling->by_place.count)
        return NULL;
    const struct tensor *byte =
        &(struct tensor){.expr = (struct expr *)span.origin, .start = span.offset};
    const struct tensor **found = bsearch(&byte, scaling->by_place.items, scaling->by_place.count,
                                          sizeof(const struct tensor *), compare_with_range);
    return found ? *found : NULL;
}

/* A place in a tensor of the source. */
struct element {
    const struct tensor *tensor;
    uint64_t offset;
};

/* The scale that a code of the source has. Its tensor is NULL if there is no such scale. */
static struct element old_scale_of(const struct fitting *fitting, struct element code)
{
    const struct scaling *scaling = fitting->scaling;
    const struct named_spec *old =
        scaling->before[source_position(scaling->review->plan.source, code.tensor)].scales;
    while (old && !str_eq(old->ending, fitting->pair.old_scale->ending))
        old = old->next;
    struct grid weight, scale;
    if (!old || !make_grid(&weight, &code.tensor->spec) || !make_grid(&scale, old->spec) ||
        !spec_same_dtype(old->spec, fitting->pair.scale->tensor->spec))
        return (struct element){0};
    uint64_t rest = code.offset / weight.width, offset = 0, stride = scale.width;
    for (size_t axis = RANK_LIMIT; axis--;) {
        uint64_t codes = weight.shape[axis], scales = scale.shape[axis];
        offset += stride * min_u64(scale_index(ratio_of(codes, scales), rest % codes), scales - 1);
        stride *= scales;
        rest /= codes;
    }
    return (struct element){tensor_of(scaling, old), offset};
}

static bool check_code(const struct fitting *fitting, const uint64_t *index, bool *fits)
{
    const struct source *source = fitting->scaling->review->plan.source;
    uint64_t code = 0, scale = 0, ours = 0, theirs = 0;
    size_t width = fitting->scale.width;
    for (size_t axis = 0; axis < RANK_LIMIT; axis++) {
        code = code * fitting->weight.shape[axis] + index[axis];
        scale =
            scale * fitting->scale.shape[axis] + scale_index(fitting->ratios[axis], index[axis]);
    }
    struct span span;
    if (!expr_locate(fitting->weight.bytes, code * fitting->weight.width, 1, &span))
        return false;
    const struct tensor *weight = weight_at(fitting->scaling, span);
    if (!weight)
        return true;
    struct element old =
        old_scale_of(fitting, (struct element){weight, span.offset - weight->start});
    *fits = old.tensor;
    if (!old.tensor || !expr_locate(fitting->scale.bytes, scale * width, 1, &span))
        return !old.tensor;
    if (span.origin == old.tensor->expr && span.offset == old.tensor->start + old.offset)
        return true;
    if (!expr_read(fitting->scale.bytes, &ours, width, scale * width) ||
        !source_read(source, old.tensor, &theirs, width, old.offset))
        return false;
    *fits = ours == theirs;
    return true;
}

/* Slices move whole rows and columns, so the edges of the weight show where all of them went. */
static bool check_edge(const struct fitting *fitting, size_t along, bool is_far, bool *fits)
{
    const uint64_t *shape = fitting->weight.shape;
    uint64_t index[RANK_LIMIT];
    uint64_t most = max_u64(CODES_TRACED / (fitting->scaling->rearranged + 1), FEWEST_ALONG_AXIS);
    for (size_t axis = 0; axis < RANK_LIMIT; axis++)
        index[axis] = is_far ? shape[axis] - 1 : 0;
    for (index[along] = 0; *fits && index[along] < shape[along];
         index[along] += div_round_up(shape[along], most))
        if (!check_code(fitting, index, fits))
            return false;
    return true;
}

static bool check_grid(struct scaling *scaling, struct scaled_pair pair, bool *fits)
{
    const struct plan *plan = &scaling->review->plan;
    struct fitting fitting = {scaling, pair};
    struct grid old_weight, old_scale;
    if (!make_grid(&old_weight, pair.weight->origin->spec) ||
        !make_grid(&old_scale, pair.old_scale->spec) ||
        !make_grid(&fitting.weight, pair.weight->tensor->spec) ||
        !make_grid(&fitting.scale, pair.scale->tensor->spec) ||
        rank_without_ones(&old_scale) > old_weight.rank) {
        *fits = spec_count(pair.old_scale->spec) == 1 || !is_as_stored(pair.scale);
        return true;
    }
    AUTO_EXPR struct expr *weight = planned_expr(plan, pair.weight->tensor);
    AUTO_EXPR struct expr *scale = planned_expr(plan, pair.scale->tensor);
    AUTO_HELD struct expr *held_weight = fitting.weight.bytes = expr_hold(weight);
    AUTO_HELD struct expr *held_scale = fitting.scale.bytes = expr_hold(scale);
    if (!weight || !scale || (!scaling->by_place.count && !sort_weights(scaling)))
        return false;
    *fits = turn_both_back(&fitting) && keeps_ratios(&fitting, &old_weight, &old_scale);
    for (size_t axis = 0; *fits && axis < fitting.weight.rank; axis++)
        if (!check_edge(&fitting, axis, false, fits) || !check_edge(&fitting, axis, true, fits))
            return false;
    return true;
}

bool scales_fit(struct scaling *scaling, struct scaled_pair pair, bool *fits)
{
    const struct spec *new = pair.weight->tensor->spec, *old = pair.weight->origin->spec;
    bool is_written = !pair.weight->lineage.from;
    *fits = true;
    if (pair.scale->lineage.is_written)
        return true;
    /* A new weight may go with another's scales, but not with its old ones in another dtype. */
    if (is_written && (pair.scale->origin != pair.old_scale || !spec_same_dtype(new, old))) {
        *fits = pair.scale->origin != pair.old_scale;
        return true;
    }
    bool keeps_shape = spec_same_shape(new, old);
    if (is_written && keeps_shape)
        return true;
    if (pair.old_scale->use == SCALE_GRID && !is_as_stored(pair.weight))
        return check_grid(scaling, pair, fits);
    if (!has_same_values(scaling, pair, fits))
        return false;
    if (pair.old_scale->use == SCALE_SHAPE && !keeps_shape)
        *fits = !*fits;
    return true;
}
