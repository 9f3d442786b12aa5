/* Layers and experts are numbered without a gap, whatever the config says. */
#include "review/config/fit.h"

static bool check_stack(struct fit *fit, const struct stack *stack)
{
    struct numbering before = stack->numbers[BEFORE], after = stack->numbers[AFTER];
    if (!before.count || has_gap(before) || !after.count)
        return true;
    if (!has_gap(after) && after.lowest <= before.lowest)
        return true;
    uint64_t missing = min_u64(before.lowest, after.lowest);
    for (const struct member *member;
         (member = outline_member(&fit->outline, stack, missing)) && member->exists[AFTER];)
        missing++;
    const char *path = arena_printf(&fit->outline.arena, "%s%" PRIu64, stack->name, missing);
    return path &&
           fit_warn_at(fit, path,
                       "this %s is missing, though they go on to %" PRIu64
                       "; %s, so renumber the later ones",
                       ends_with(stack->plain, "experts.") ? "expert" : "layer", after.highest,
                       source_is_gguf(fit->plan->source)
                           ? "llama.cpp would refuse the model"
                           : "a loader would fill the gap with random weights");
}

bool fit_gaps(struct fit *fit)
{
    /* An adapter's layers keep the numbers of those that they change. */
    if (fit->is_adapter)
        return true;
    VEC_EACH (stack, &fit->outline.stacks)
        if (!check_stack(fit, stack))
            return false;
    return true;
}
