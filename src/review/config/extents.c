#include "review/config/extents.h"

/* A layer that has moved together with its entry in the config is expected to keep its shapes. */
static const struct spec *expected_spec(const struct fit *fit, const struct place *place)
{
    const struct tensor *was = place->tensor ? place->tensor->was : NULL;
    if (was && (!place->spec[BEFORE] || fit->has_new_placement))
        return &was->spec;
    return place->spec[BEFORE];
}

static bool visit_axes(const struct fit *fit, const struct place *place, extent_visitor *visit,
                       void *context)
{
    const struct spec *before = expected_spec(fit, place), *after = place->spec[AFTER];
    if (!before || !after || !place->is_stored[AFTER] || before->rank != after->rank)
        return true;
    struct extent extent = {place->name, place->own, place->plain, .rank = after->rank,
                            .scope = place->scope};
    bool is_ignored = place->is_optional && !name_is(place->own, HAS_TOKENS);
    for (; !is_ignored && extent.axis < after->rank; extent.axis++) {
        extent.shift = (struct shift){before->shape[extent.axis], after->shape[extent.axis]};
        if (!visit(context, &extent))
            return false;
    }
    return true;
}

bool extents_visit(const struct fit *fit, extent_visitor *visit, void *context)
{
    /* An adapter may leave out any layers. */
    bool has_stacks = !fit->is_adapter || fit->is_strict;
    VEC_EACH (stack, &fit->outline.stacks) {
        struct extent extent = {
            stack->name,
            stack->name + strlen(fit->prefix),
            stack->plain,
            true,
            stack->is_counted,
            .scope = stack->scope,
            .shift = {stack->numbers[BEFORE].count, stack->numbers[AFTER].count}};
        if (has_stacks && extent.shift.before && extent.shift.after && !visit(context, &extent))
            return false;
    }
    VEC_EACH (place, &fit->outline.places)
        if (!visit_axes(fit, place, visit, context))
            return false;
    return true;
}

const char *extent_describe(const struct extent *extent, struct arena *arena)
{
    uint64_t size = extent->shift.after;
    if (extent->is_stack)
        return arena_printf(arena, "%s* has %" PRIu64 " %s%s", extent->name, size,
                            name_is(extent->own, HAS_EXPERTS) ? "expert" : "layer", plural(size));
    if (extent->axis && extent->rank > 2)
        return arena_printf(arena, "%s has %" PRIu64 " on axis %zu", extent->name, size,
                            extent->axis);
    return arena_printf(arena, "%s has %" PRIu64 " %s%s", extent->name, size,
                        extent->axis ? "column" : "row", plural(size));
}
