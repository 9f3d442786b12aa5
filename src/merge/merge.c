#include "arch/names.h"
#include "draft/edits.h"
#include "edit/lending.h"
#include "merge/head.h"
#include "merge/survey.h"

void merge_result_free(struct merge_result *result)
{
    free(result->merged.items);
    free(result->must_stay.items);
    free(result->overflowed_in.items);
    arena_free(&result->arena);
}

static const char *name_after(struct merging *merging, size_t position)
{
    const char *name = merging->named[position].name;
    if (!merging->prefix || position >= merging->stored_count)
        return name;
    return arena_printf(&merging->arena, "%s%s", merging->prefix, name);
}

static bool list_merged(struct merging *merging)
{
    struct merge_result *result = merging->result;
    for (size_t i = 0; i < merging->plan.tensors.count; i++) {
        if (!merging->chosen[i])
            continue;
        const char *name = name_after(merging, i);
        if (!name || !(name = arena_strdup(&result->arena, name)) ||
            !VEC_PUSH(&result->merged, name))
            return false;
    }
    if (result->merged.count)
        return true;
    return REFUSE("nothing would be merged: no chosen tensor %s",
                  merging->recipe->method == METHOD_LORA ? "is one that the adapter changes"
                                                         : "holds floating-point values");
}

static bool value_of(struct merging *merging, size_t position, struct tensor_value *value)
{
    const struct planned *tensor = &merging->plan.tensors.items[position];
    const struct outcome *outcome = &merging->outcomes[position];
    *value = (struct tensor_value){tensor->name, &outcome->spec, outcome->bytes, tensor->notes};
    return notes_join(&value->notes, outcome->notes, &merging->arena) &&
           notes_join(&value->notes, merging->notes, &merging->arena);
}

static bool set_tensors(struct merging *merging)
{
    for (size_t i = 0; i < merging->plan.tensors.count; i++) {
        struct tensor_value value;
        if (merging->outcomes[i].bytes &&
            (!value_of(merging, i, &value) ||
             !edit_set_tensor(merging->files->change, workspace_draft(merging->ws),
                              merging->plan.tensors.items[i].path, value, false)))
            return false;
    }
    return true;
}

static bool rework_tensor(struct merging *merging, struct rework *rework, size_t position)
{
    const struct outcome *outcome = &merging->outcomes[position];
    const char *old = merging->named[position].name, *new = name_after(merging, position);
    bool is_stored = position < merging->stored_count;
    struct tensor_value value;
    if (outcome->is_dropped)
        return !is_stored || rework_remove(rework, old);
    if (!new)
        return false;
    if (!outcome->bytes)
        return new == old || rework_move(rework, old, new);
    if (!value_of(merging, position, &value) || (new != old && !rework_remove(rework, old)))
        return false;
    value.name = new;
    return rework_put(rework, value);
}

/* An untied encoder and decoder each need a copy of the embedding. */
static bool add_readers(struct merging *merging, struct rework *rework)
{
    const struct head_pair *pair = merging->pair;
    uint32_t embedding = map_get(&merging->plan.by_name, pair->embedding);
    AUTO_EXPR struct expr *bytes = merging_bytes(merging, embedding);
    struct tensor_value value;
    if (!bytes || !value_of(merging, embedding, &value))
        return false;
    value.bytes = bytes;
    for (size_t i = 0; i < COUNT_OF(pair->readers); i++) {
        value.name = pair->readers[i];
        if (!plan_find(&merging->plan, value.name) && !rework_put(rework, value))
            return false;
    }
    return true;
}

/* A rework needs the plan without the tensors that the merge has added to its own. */
static bool add_effects(struct merging *merging, struct plan *plan, struct rework *rework)
{
    bool adds_readers = merging->tie.is_parted && merging->pair->readers[0];
    bool changes_names = merging->prefix || adds_readers;
    for (size_t i = 0; i < merging->plan.tensors.count; i++)
        changes_names |= merging->outcomes[i].is_dropped;
    if (!changes_names)
        return set_tensors(merging);
    if (!plan_build(plan, workspace_draft(merging->ws)))
        return false;
    for (size_t i = 0; i < merging->plan.tensors.count; i++)
        if (!rework_tensor(merging, rework, i))
            return false;
    return !adds_readers || add_readers(merging, rework);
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
    if (!head_find(merging))
        return false;
    bool merged = merging->recipe->method == METHOD_LORA
                      ? merge_adapter(merging)
                      : merging_survey(merging, NULL) && merge_models(merging);
    if (!merged || !check_inputs_current(merging) || !list_merged(merging) || !head_untie(merging))
        return false;
    if (merging->dry_run)
        return true;
    return merging_count_overflows(merging) && merging_check_rounding(merging);
}

bool merge_into(struct workspace *ws, struct plan *plan, struct recipe *recipe,
                const struct choice *choice, struct source_options options,
                struct edited_files *files, struct rework *rework, struct merge_result *result)
{
    struct merging merging = {ws, recipe, options, choice->dry_run, result, choice, *plan};
    merging.stored_count = plan->tensors.count;
    merging.files = files;
    *plan = (struct plan){0};
    bool ok = merge_in_gate(&merging) && (merging.dry_run || add_effects(&merging, plan, rework));
    for (size_t i = 0; merging.outcomes && i < merging.plan.tensors.count; i++)
        expr_unref(merging.outcomes[i].bytes);
    VEC_EACH (source, &merging.opened)
        source_unref(*source);
    free(merging.opened.items);
    free(merging.outcomes);
    free(merging.named);
    free(merging.chosen);
    map_free(&merging.warnings);
    plan_free(&merging.plan);
    arena_free(&merging.arena);
    return ok;
}
