#include "review/config/extents.h"

/* A layer that has moved together with its entry in the config is expected to keep its shapes. */
static const struct spec *expected_spec(const struct fit *fit, const struct place *place)
{
    const struct tensor *was = place->tensor ? place->tensor->was : NULL;
    bool is_taken_whole =
        place->tensor && (place->tensor->unedited || notes_are_unchecked(place->tensor->notes));
    if (is_taken_whole && fit_allows_other_kind(fit, place->outer))
        return place->spec[AFTER];
    if (was && (!place->spec[BEFORE] || fit->has_new_placement))
        return &was->spec;
    return place->spec[BEFORE];
}

static bool take_axis(const struct fit *fit, const struct place *place, size_t axis,
                      struct extent *extent)
{
    const struct spec *before = expected_spec(fit, place), *after = place->spec[AFTER];
    if (!before || !after || !place->is_stored[AFTER] || before->rank != after->rank ||
        axis == after->rank || (place->is_optional && !name_is(place->own, HAS_TOKENS)))
        return false;
    struct shift shift = {before->shape[axis], after->shape[axis]};
    *extent = (struct extent){extent->next, place->name, place->own,   place->plain,
                              place->scope, shift,       .axis = axis, .rank = after->rank};
    return true;
}

static bool take_stack(const struct fit *fit, const struct stack *stack, struct extent *extent)
{
    struct shift shift = {stack->numbers[BEFORE].count, stack->numbers[AFTER].count};
    *extent = (struct extent){extent->next, stack->name,  stack->name + strlen(fit->prefix),
                              stack->plain, stack->scope, shift};
    extent->is_stack = true;
    extent->is_counted = stack->is_counted;
    /* An adapter may leave out any layers. */
    return shift.before && shift.after && (!fit->is_adapter || fit->is_strict);
}

bool extent_next(const struct fit *fit, struct extent *extent)
{
    const struct outline *outline = &fit->outline;
    size_t stacks = outline->stacks.count;
    while (extent->next < stacks)
        if (take_stack(fit, &outline->stacks.items[extent->next++], extent))
            return true;
    for (size_t axis = extent->rank ? extent->axis + 1 : 0;
         extent->next - stacks < outline->places.count; extent->next++, axis = 0)
        if (take_axis(fit, &outline->places.items[extent->next - stacks], axis, extent))
            return true;
    return false;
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
