#include "merge/overlap.h"

#include "expr/weave.h"

bool specs_overlap(const struct spec *a, const struct spec *b)
{
    bool agree = a->rank == b->rank && spec_count(a) && spec_count(b);
    for (size_t axis = 2; agree && axis < a->rank; axis++)
        agree = a->shape[axis] == b->shape[axis];
    return agree;
}

struct overlap overlap_of(const struct spec *spec)
{
    return (struct overlap){
        {spec->rank > 0 ? spec->shape[0] : 1, spec->rank > 1 ? spec->shape[1] : 1}};
}

void overlap_narrow(struct overlap *overlap, const struct spec *spec)
{
    for (size_t axis = 0; axis < COUNT_OF(overlap->extents); axis++)
        overlap->extents[axis] = min_u64(overlap->extents[axis], overlap_of(spec).extents[axis]);
}

uint64_t overlap_count(struct overlap overlap, const struct spec *spec)
{
    uint64_t count = overlap.extents[0] * overlap.extents[1];
    for (size_t axis = 2; axis < spec->rank; axis++)
        count *= spec->shape[axis];
    return count;
}

/* Each row's first `size` bytes. With `start`, those come from there, and the rest stays. */
static struct expr *weave_rows(uint64_t rows, struct expr *whole, uint64_t size, struct expr *start)
{
    AUTO_WEAVE_BUILDER struct weave_builder builder = {rows};
    struct cells rest = {size, expr_size(whole) / rows - size, 1};
    if (!weave_add(&builder, start ? start : whole, (struct cells){0, size, 1}) ||
        (start && !weave_add(&builder, whole, rest)))
        return NULL;
    return weave_finish(&builder);
}

/* The size of the shared rows, with all their channels. */
static uint64_t size_of_rows(struct overlap overlap, struct expr *whole, const struct spec *spec)
{
    return expr_size(whole) / overlap_of(spec).extents[0] * overlap.extents[0];
}

struct expr *overlap_cut(struct overlap overlap, struct expr *whole, const struct spec *spec)
{
    uint64_t count = overlap_count(overlap, spec), rows = overlap.extents[0];
    if (count == spec_count(spec))
        return expr_ref(whole);
    AUTO_EXPR struct expr *top = weave_rows(1, whole, size_of_rows(overlap, whole, spec), NULL);
    return top ? weave_rows(rows, top, count / rows * dtype_width(spec->dtype), NULL) : NULL;
}

struct expr *overlap_paste(struct overlap overlap, struct expr *whole, const struct spec *spec,
                           struct expr *part)
{
    if (expr_size(part) == expr_size(whole))
        return expr_ref(part);
    uint64_t size = size_of_rows(overlap, whole, spec), rows = overlap.extents[0];
    AUTO_EXPR struct expr *top = weave_rows(1, whole, size, NULL);
    AUTO_EXPR struct expr *merged =
        top ? weave_rows(rows, top, expr_size(part) / rows, part) : NULL;
    return merged ? weave_rows(1, whole, size, merged) : NULL;
}
