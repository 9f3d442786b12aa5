#include "draft/edits.h"
#include "draft/globs.h"
#include "edit/lending.h"
#include "merge/head.h"

void merge_result_free(struct merge_result *result)
{
    free(result->merged.items);
    free(result->must_stay.items);
    free(result->overflowed_in.items);
    arena_free(&result->arena);
}

/* An adapter changes a head that is not stored by itself, and another model with the embedding. */
static bool choose_alias(struct merging *merging)
{
    const struct head_tie *tie = &merging->tie;
    const struct choice *choice = merging->choice;
    size_t count = merging->plan.tensors.count;
    AUTO_GLOBS struct globs globs = {0};
    if (tie->alias == NOT_FOUND || tie->alias_is_stored)
        return true;
    bool *chosen = mem_zeroed(count, sizeof *chosen);
    if (!chosen)
        return false;
    memcpy(chosen, merging->chosen, (count - 1) * sizeof *chosen);
    free(merging->chosen);
    merging->chosen = chosen;
    if (!globs_init(&globs, choice->globs, choice->excepts, merging->plan.source))
        return false;
    chosen[tie->alias] = merging->recipe->method == METHOD_LORA
                             ? globs_match(&globs, merging->plan.tensors.items[tie->alias].name)
                             : chosen[tie->stored];
    return true;
}

static bool survey(struct merging *merging)
{
    merging->chosen = choice_resolve(merging->choice, &merging->plan, workspace_draft(merging->ws));
    if (!merging->chosen)
        return false;
    if (!workspace_companions(merging->ws, merging->plan.source, &merging->companions) ||
        !head_find(merging) || !choose_alias(merging))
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

static bool list_merged(struct merging *merging)
{
    struct merge_result *result = merging->result;
    for (size_t i = 0; i < merging->plan.tensors.count; i++) {
        if (!merging->chosen[i])
            continue;
        const char *name = arena_strdup(&result->arena, merging->named[i].name);
        if (!name || !VEC_PUSH(&result->merged, name))
            return false;
    }
    if (result->merged.count)
        return true;
    return REFUSE("nothing would be merged: no chosen tensor %s",
                  merging->recipe->method == METHOD_LORA ? "is one that the adapter changes"
                                                         : "holds floating-point values");
}

static bool add_effects(struct merging *merging)
{
    for (size_t i = 0; i < merging->plan.tensors.count; i++) {
        const struct planned *tensor = &merging->plan.tensors.items[i];
        const struct outcome *outcome = &merging->outcomes[i];
        struct tensor_value value = {tensor->name, &outcome->spec, outcome->bytes, tensor->notes};
        if (!outcome->bytes)
            continue;
        if (!notes_join(&value.notes, outcome->notes, &merging->arena) ||
            !notes_join(&value.notes, merging->notes, &merging->arena) ||
            !edit_set_tensor(merging->change, workspace_draft(merging->ws), tensor->path, value,
                             false))
            return false;
    }
    return true;
}

static bool check_inputs_current(struct merging *merging)
{
    VEC_EACH (source, &merging->opened)
        if (!lender_check_current(*source))
            return false;
    return true;
}

static bool merge_in_gate(struct merging *merging)
{
    if (!survey(merging))
        return false;
    bool merged =
        merging->recipe->method == METHOD_LORA ? merge_adapter(merging) : merge_models(merging);
    if (!merged || !check_inputs_current(merging) || !list_merged(merging) || !head_untie(merging))
        return false;
    if (merging->dry_run)
        return true;
    return merging_count_overflows(merging) && merging_check_rounding(merging) &&
           add_effects(merging);
}

bool merge_into(struct workspace *ws, struct plan *plan, struct recipe *recipe,
                const struct choice *choice, struct source_options options, struct change *change,
                struct merge_result *result)
{
    struct merging merging = {ws, recipe, options, choice->dry_run, result, choice, *plan};
    merging.change = change;
    *plan = (struct plan){0};
    bool ok = merge_in_gate(&merging);
    for (size_t i = 0; merging.outcomes && i < merging.plan.tensors.count; i++)
        expr_unref(merging.outcomes[i].bytes);
    VEC_EACH (source, &merging.opened)
        source_unref(*source);
    free(merging.opened.items);
    free(merging.outcomes);
    free(merging.named);
    free(merging.chosen);
    map_free(&merging.warnings);
    companions_free(&merging.companions);
    plan_free(&merging.plan);
    arena_free(&merging.arena);
    return ok;
}
