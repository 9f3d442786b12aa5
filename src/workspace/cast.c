#include "workspace/cast.h"

#include "base/report.h"
#include "bytes/cast.h"
#include "draft/edits.h"
#include "format/component.h"
#include "tensor/convert.h"
#include "workspace/cast_harm.h"
#include "workspace/command.h"
#include "workspace/config_follow.h"

struct casting {
    struct workspace *ws;
    struct cast_result *result;
    struct plan plan;
    bool *chosen;
    struct named_spec *named; /* for each tensor of the plan */
    struct cast_harm harm;
    struct change change;
};

void cast_result_free(struct cast_result *result)
{
    free(result->names.items);
    arena_free(&result->arena);
}

/* Leaves only the tensors chosen that would change, and returns their size. */
static uint64_t leave_out_uncastable(struct casting *casting)
{
    struct cast_report *report = &casting->result->report;
    uint64_t size = 0;
    for (size_t i = 0; i < casting->plan.tensors.count; i++) {
        const struct planned *tensor = &casting->plan.tensors.items[i];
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

static bool find_roles(struct casting *casting)
{
    static const struct spec no_spec = {&dtypes[DTYPE_BOOL]};
    size_t count = casting->plan.tensors.count;
    if (!(casting->named = mem_zeroed(count, sizeof *casting->named)))
        return false;
    for (size_t i = 0; i < count; i++) {
        const struct planned *tensor = &casting->plan.tensors.items[i];
        casting->named[i] =
            (struct named_spec){tensor->name, tensor->spec ? tensor->spec : &no_spec};
    }
    return quantised_find_roles(casting->named, count);
}

static bool cast_one(struct casting *casting, size_t position)
{
    const struct planned *tensor = &casting->plan.tensors.items[position];
    struct cast_result *result = casting->result;
    AUTO_BYTES struct bytes *before = planned_bytes(&casting->plan, tensor);
    AUTO_HELD struct bytes *held = bytes_hold(before);
    struct losses losses;
    if (!held ||
        !cast_report_add(&result->report, &casting->named[position], bytes_reader(held), &losses))
        return false;

    struct spec spec = *tensor->spec;
    spec.dtype = result->report.to;
    AUTO_BYTES struct bytes *after = bytes_cast(before, tensor->spec->dtype, spec.dtype);
    if (!after)
        return FAIL_IN("%s", tensor->path);
    struct tensor_value value = {tensor->name, &spec, after, tensor->notes};
    if (!cast_harm_note(&casting->harm, position, &losses, &value.notes) ||
        !edit_set_tensor(&casting->change, &casting->ws->draft, tensor->path, value, false))
        return false;
    const char *name = arena_strdup(&result->arena, tensor->name);
    return name && VEC_PUSH(&result->names, name);
}

static bool cast_chosen(struct casting *casting)
{
    uint64_t size = leave_out_uncastable(casting);
    casting->harm = (struct cast_harm){&casting->plan, casting->chosen, casting->result->report.to};
    bool ok = cast_harm_measure(&casting->harm);
    progress_begin("checking the range", size);
    for (size_t i = 0; ok && i < casting->plan.tensors.count; i++)
        ok = !casting->chosen[i] || cast_one(casting, i);
    progress_end();
    return ok;
}

/* For each component, whether any of its tensors is chosen. The caller frees the result. */
static bool *find_chosen_components(const struct casting *casting)
{
    const struct plan *plan = &casting->plan;
    bool *chosen = mem_zeroed(component_count(plan->source), sizeof *chosen);
    for (size_t i = 0; chosen && i < plan->tensors.count; i++) {
        uint32_t component = component_of(plan->source, plan->tensors.items[i].name);
        if (casting->chosen[i] && component != NOT_FOUND)
            chosen[component] = true;
    }
    return chosen;
}

static bool cast_in_gate(struct casting *casting, const struct choice *choice)
{
    struct workspace *ws = casting->ws;
    const struct cast_report *report = &casting->result->report;
    if (!command_check_may_edit(ws) || !plan_build(&casting->plan, &ws->draft))
        return false;
    if (!(casting->chosen = choice_resolve(choice, &casting->plan, &ws->draft)))
        return false;
    AUTO_FREE bool *components = find_chosen_components(casting);
    if (!components || !find_roles(casting) || !cast_chosen(casting))
        return false;
    bool is_of_whole_model = !choice->globs || !choice->globs->count;
    if (is_of_whole_model &&
        !config_follow_cast(&casting->change, ws, report->to, components, choice->dry_run))
        return false;
    if (choice->dry_run)
        return true;
    AUTO_BUF struct buf summary = {0};
    buf_printf(&summary, "cast %s", report->to->name);
    buf_choice(&summary, choice);
    buf_printf(&summary, " (%zu tensor%s)", report->cast, plural(report->cast));
    return buf_ok(&summary) && command_apply(ws, &casting->change, summary.data);
}

bool cast_tensors(struct workspace *ws, const struct choice *choice, struct cast_result *result)
{
    struct casting casting = {ws, result};
    if (!command_begin(ws))
        return false;
    bool ok = cast_in_gate(&casting, choice);
    change_free(&casting.change);
    plan_free(&casting.plan);
    free(casting.named);
    free(casting.chosen);
    command_end(ws);
    return ok;
}
