#include "merge/survey.h"

#include "draft/globs.h"
#include "draft/names.h"

bool merging_add_tensor(struct merging *merging, struct planned tensor)
{
    struct plan *plan = &merging->plan;
    tensor.was = NULL;
    tensor.path = usual_path(tensor.name, draft_naming(workspace_draft(merging->ws)), DATA_SUFFIX,
                             &plan->arena);
    if (!tensor.path || !map_add(&plan->by_name, tensor.name, plan->tensors.count, NULL) ||
        !VEC_PUSH(&plan->tensors, tensor))
        return false;
    expr_ref(tensor.bytes);
    return true;
}

/* An adapter changes a head that is not stored by itself, and another model with the embedding. */
static bool choose_added(struct merging *merging, const bool *stored)
{
    const struct plan *plan = &merging->plan;
    const struct choice *choice = merging->choice;
    AUTO_GLOBS struct globs globs = {0};
    if (!(merging->chosen = mem_zeroed(plan->tensors.count, sizeof *stored)) ||
        !globs_init(&globs, choice->globs, choice->excepts, plan->source))
        return false;
    memcpy(merging->chosen, stored, merging->stored_count * sizeof *stored);
    for (size_t i = merging->stored_count; i < plan->tensors.count; i++)
        merging->chosen[i] = merging->recipe->method == METHOD_LORA
                                 ? globs_match(&globs, plan->tensors.items[i].name)
                                 : i == merging->tie.alias && stored[merging->tie.stored];
    return true;
}

bool merging_survey(struct merging *merging, const string_list *others)
{
    struct plan own = merging->plan;
    own.tensors.count = merging->stored_count;
    AUTO_FREE bool *stored =
        choice_resolve_beside(merging->choice, &own, workspace_draft(merging->ws), others);
    if (!stored || !choose_added(merging, stored))
        return false;
    size_t count = merging->plan.tensors.count;
    merging->named = plan_roles(&merging->plan);
    merging->outcomes = mem_zeroed(count, sizeof *merging->outcomes);
    if (!merging->named || !merging->outcomes)
        return false;
    for (size_t i = 0; i < count; i++)
        merging->outcomes[i].spec = *merging->named[i].spec;
    return true;
}
