#include "edit/cast.h"

#include "arch/patterns.h"
#include "base/json_writer.h"
#include "base/report.h"
#include "edit/cast_harm.h"
#include "expr/recoded.h"
#include "format/component.h"
#include "format/gguf/settings.h"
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

/* llama.cpp adds the last two to F32 values, and its own quantiser spares the routers. */
static bool must_stay_f32(const struct planned *tensor)
{
    return gguf_must_be_f32(tensor->name, tensor->spec) ||
           matches_any("*.ffn_gate_inp* position_embd.* token_types.*", tensor->name);
}

static bool is_unfit(const struct source *source, const struct planned *tensor,
                     const struct dtype *to)
{
    const struct spec *spec = tensor->spec;
    return source_is_gguf(source) && to->id != DTYPE_F32 &&
           (must_stay_f32(tensor) || spec->shape[spec->rank - 1] % to->block);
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
        const struct dtype *from = tensor->spec->dtype;
        casting->chosen[i] = false;
        if (from == report->to || !(convert_is_castable(from) || dtype_has_blocks(from))) {
            report->left_alone++;
        } else if (is_unfit(casting->plan->source, tensor, report->to)) {
            report->unfit++;
        } else {
            casting->chosen[i] = true;
            size += tensor->size;
        }
    }
    return size;
}

/* A block has no Inf or NaN that could stand for what it cannot hold. */
static bool check_fits_blocks(const struct losses *losses, const struct dtype *to)
{
    if (!dtype_has_blocks(to) || (!losses_leave_range(losses) && !losses_empty_tensor(losses)))
        return true;
    return FAIL(EINVAL, "%s %s; leave the tensor out with --except",
                losses_leave_range(losses) ? "it has NaN, Inf, or a value that is too large for"
                                           : "most of its values are too small for",
                to->name);
}

static bool cast_one(struct casting *casting, size_t position)
{
    struct planned *tensor = &casting->plan->tensors.items[position];
    struct cast_result *result = casting->result;
    AUTO_EXPR struct expr *before = planned_expr(casting->plan, tensor);
    AUTO_HELD struct expr *held = expr_hold(before);
    struct losses losses;
    if (!held)
        return false;
    AUTO_EXPR struct expr *after = expr_cast_any(before, tensor->spec->dtype, result->report.to);
    if (!after)
        return FAIL_IN("%s", tensor->path);
    if (!cast_report_add(&result->report, &casting->named[position], expr_reader(held), &losses))
        return false;
    if (!check_fits_blocks(&losses, result->report.to))
        return FAIL_IN("%s", tensor->path);

    struct spec *spec = spec_copy(tensor->spec, &casting->plan->arena);
    if (!spec || !cast_harm_note(&casting->harm, position, &losses, &tensor->notes))
        return false;
    spec->dtype = result->report.to;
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

static bool check_container(const struct source *source, const struct dtype *to)
{
    uint32_t number;
    if (source_is_gguf(source))
        return dtype_to_ggml(to, &number) || REFUSE("a GGUF file cannot hold %s", to->name);
    return !dtype_has_blocks(to) || REFUSE("only a GGUF file can hold %s; `stfs convert SOURCE "
                                           "OUT.gguf --dtype TYPE` makes one",
                                           to->name);
}

bool cast_plan(struct plan *plan, const struct draft *draft, const struct choice *choice,
               struct cast_result *result)
{
    AUTO_FREE bool *chosen = choice_resolve(choice, plan, draft);
    struct casting casting = {plan, result, chosen};
    if (!chosen || !check_container(plan->source, result->report.to))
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
    json_put_count(out, "left_alone", report->left_alone + report->unfit);
}
