#include "edit/cast.h"

#include "base/json_writer.h"
#include "base/report.h"
#include "edit/cast_harm.h"
#include "expr/cast.h"
#include "format/component.h"
#include "format/source_tensor.h"
#include "tensor/convert.h"

struct casting {
    struct plan *plan;
    struct cast_result *result;
    bool *chosen;
    struct named_spec *named; /* for each tensor of the plan */
    struct cast_harm harm;
};

void cast_result_free(struct cast_result *result)
{
    free(result->names.items);
    free(result->configs_follow);
    arena_free(&result->arena);
}

/* Leaves only the tensors chosen that would change, and returns their size. */
static uint64_t leave_out_uncastable(struct casting *casting)
{
    struct cast_report *report = &casting->result->report;
    uint64_t size = 0;
    for (size_t i = 0; i < casting->plan->tensors.count; i++) {
        const struct planned *tensor = &casting->plan->tensors.items[i];
        if (!casting->chosen[i])
            continue;
        if (convert_is_castable(tensor->spec->dtype) && tensor->spec->dtype != report->to) {
            size += tensor->size;
        } else {
            casting->chosen[i] = false;
            report->left_alone++;
        }
    }
    return size;
}

static bool cast_one(struct casting *casting, size_t position)
{
    struct planned *tensor = &casting->plan->tensors.items[position];
    struct cast_result *result = casting->result;
    AUTO_EXPR struct expr *before = planned_expr(casting->plan, tensor);
    AUTO_HELD struct expr *held = expr_hold(before);
    struct losses losses;
    if (!held ||
        !cast_report_add(&result->report, &casting->named[position], expr_reader(held), &losses))
        return false;

    struct spec *spec = spec_copy(tensor->spec, &casting->plan->arena);
    if (!spec || !cast_harm_note(&casting->harm, position, &losses, &tensor->notes))
        return false;
    spec->dtype = result->report.to;
    AUTO_EXPR struct expr *after = expr_cast(before, tensor->spec->dtype, spec->dtype);
    if (!after)
        return FAIL_IN("%s", tensor->path);
    expr_unref(tensor->bytes);
    tensor->unedited = expr_as_tensor(after, casting->plan->source);
    tensor->bytes = tensor->unedited ? NULL : expr_ref(after);
    tensor->spec = spec;
    tensor->size = expr_size(after);
    const char *name = arena_strdup(&result->arena, tensor->name);
    return name && VEC_PUSH(&result->names, name);
}

static bool cast_chosen(struct casting *casting)
{
    uint64_t size = leave_out_uncastable(casting);
    casting->harm = (struct cast_harm){casting->plan, casting->chosen, casting->result->report.to};
    bool ok = cast_harm_measure(&casting->harm);
    progress_begin("checking the range", size);
    for (size_t i = 0; ok && i < casting->plan->tensors.count; i++)
        ok = !casting->chosen[i] || cast_one(casting, i);
    progress_end();
    return ok;
}

/* For each component, whether any of its tensors is chosen. The caller frees the result. */
static bool *find_chosen_components(const struct casting *casting)
{
    const struct plan *plan = casting->plan;
    bool *chosen = mem_zeroed(component_count(plan->source), sizeof *chosen);
    for (size_t i = 0; chosen && i < plan->tensors.count; i++) {
        uint32_t component = component_of(plan->source, plan->tensors.items[i].name);
        if (casting->chosen[i] && component != NOT_FOUND)
            chosen[component] = true;
    }
    return chosen;
}

bool cast_plan(struct plan *plan, const struct draft *draft, const struct choice *choice,
               struct cast_result *result)
{
    AUTO_FREE bool *chosen = choice_resolve(choice, plan, draft);
    struct casting casting = {plan, result, chosen};
    if (!chosen)
        return false;
    bool is_of_whole_model = !choice->globs || !choice->globs->count;
    if (is_of_whole_model && !(result->configs_follow = find_chosen_components(&casting)))
        return false;
    bool ok = (casting.named = plan_roles(plan)) && cast_chosen(&casting);
    free(casting.named);
    return ok;
}

void json_put_cast(struct buf *out, const struct cast_result *result)
{
    const struct cast_report *report = &result->report;
    json_put_texts(out, "cast", &result->names);
    json_put_text(out, "dtype", report->to->name);
    json_put_count(out, "overflowed", report->losses.overflowed);
    json_put_count(out, "underflowed", report->losses.underflowed);
    json_put_count(out, "left_alone", report->left_alone);
}
