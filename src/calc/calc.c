#include "calc/calc.h"

#include "base/report.h"
#include "draft/edits.h"
#include "edit/storing.h"
#include "expr/spliced.h"

static void free_results(const struct calculation *calculation, struct result *results)
{
    for (size_t i = 0; results && i < calculation->syntax.result_count; i++)
        expr_unref(results[i].bytes);
    free(results);
}

void calculation_free(struct calculation *calculation)
{
    VEC_EACH (subject, &calculation->subjects.list)
        free_results(calculation, subject->results);
    for (size_t i = 0; i < COUNT_OF(calculation->shared_results); i++)
        free_results(calculation, calculation->shared_results[i]);
    VEC_EACH (variable, &calculation->variables)
        expr_unref(variable->bytes);
    free(calculation->variables.items);
    rounds_free(&calculation->rounds);
    subjects_free(&calculation->subjects);
    other_models_free(&calculation->others);
    syntax_free(&calculation->syntax);
    map_free(&calculation->warnings);
    arena_free(&calculation->arena);
}

static bool survey(struct calculation *calculation)
{
    const struct syntax *syntax = &calculation->syntax;
    struct subjects *subjects = &calculation->subjects;
    struct plan *plan = calculation->plan;
    AUTO_FREE struct named_spec *roles = plan_roles(plan);
    if (!roles || !subjects_choose(subjects, plan, roles, workspace_draft(calculation->ws),
                                   calculation->choice))
        return false;
    if ((syntax_uses(syntax, SYNTAX_LAYER) || syntax_uses(syntax, SYNTAX_LAYERS)) &&
        !subjects_find_layers(subjects, plan))
        return false;
    VEC_EACH (variable, &calculation->variables)
        if (!variable_survey(variable, plan, roles, &calculation->arena))
            return false;
    for (size_t i = 0; i < COUNT_OF(calculation->shared_results); i++)
        if (!(calculation->shared_results[i] =
                  mem_zeroed(syntax->result_count, sizeof(struct result))))
            return false;
    VEC_EACH (subject, &subjects->list) {
        if (!(subject->results = mem_zeroed(syntax->result_count, sizeof(struct result))))
            return false;
        if (!evaluate(calculation, subject))
            return FAIL_AS(ERROR_REQUEST);
    }
    return true;
}

/* Formulas that each read a tensor twice would soon take hours to read. */
static bool keep_cheap(struct calculation *calculation, struct planned *tensor, uint64_t *stored)
{
    enum { PASSES_BORNE = 16, PILED_UP = 8 };
    const struct expr *bytes = tensor->bytes;
    return !bytes || bytes->effort.passes <= PASSES_BORNE || bytes->depth < PILED_UP ||
           store_planned(workspace_staged_files(calculation->ws), tensor, stored);
}

static bool gather_bytes(struct calculation *calculation)
{
    uint64_t stored = 0;
    if (!other_models_secure(&calculation->others))
        return false;
    VEC_EACH (variable, &calculation->variables) {
        if (variable->tensor && !variable->other &&
            !keep_cheap(calculation, variable->tensor, &stored))
            return false;
        if (!variable_load(variable, calculation->ws, calculation->plan))
            return false;
    }
    VEC_EACH (subject, &calculation->subjects.list) {
        if (!keep_cheap(calculation, subject->tensor, &stored))
            return false;
        AUTO_EXPR struct expr *whole = planned_expr(calculation->plan, subject->tensor);
        if (!whole ||
            !(subject->before = expr_of_parts(&(struct part){whole, subject->slice}, 1, 0)))
            return false;
    }
    tell_of_storing(stored);
    calculation->has_bytes = true;
    return true;
}

static bool run_rounds(struct calculation *calculation)
{
    for (bool is_done = false; !is_done;) {
        is_done = true;
        VEC_EACH (subject, &calculation->subjects.list) {
            if (!subject->after && !evaluate(calculation, subject))
                return false;
            is_done &= subject->after != NULL;
        }
        assert(is_done || calculation->rounds.written.count);
        if (!rounds_end_one(&calculation->rounds))
            return false;
    }
    return true;
}

/* The warnings of the values that go into a tensor go with them. */
static bool inherit_notes(struct calculation *calculation, struct subject *subject)
{
    bool keeps_own = subject->selector || syntax_uses(&calculation->syntax, SYNTAX_X);
    VEC_EACH (variable, &calculation->variables) {
        keeps_own |= variable->kind == VARIABLE_MODEL && !variable->other;
        if (variable->tensor &&
            !notes_join(&subject->notes, variable->tensor->notes, &calculation->arena))
            return false;
    }
    return !keeps_own || notes_join(&subject->notes, subject->tensor->notes, &calculation->arena);
}

static bool add_effects(struct calculation *calculation, const struct subject *subject,
                        struct change *change)
{
    const struct planned *tensor = subject->tensor;
    AUTO_EXPR struct expr *whole = planned_expr(calculation->plan, tensor);
    AUTO_EXPR struct expr *bytes =
        whole ? expr_spliced(&(struct part){whole, subject->slice}, subject->after) : NULL;
    if (!bytes)
        return FAIL_IN("%s", tensor->path);
    struct tensor_value value = {tensor->name, tensor->spec, bytes, subject->notes};
    return edit_set_tensor(change, workspace_draft(calculation->ws), tensor->path, value, false);
}

bool calculate(struct calculation *calculation, struct change *change)
{
    calculation->rounds.copies.intake.ws = calculation->ws;
    if (!survey(calculation))
        return false;
    if (calculation->choice->dry_run)
        return true;
    if (!gather_bytes(calculation))
        return false;
    progress_begin("computing", calculation->rounds.work);
    bool is_computed = run_rounds(calculation);
    progress_end();
    if (!is_computed)
        return false;
    VEC_EACH (subject, &calculation->subjects.list)
        if (!inherit_notes(calculation, subject))
            return false;
    if (!find_harm(calculation))
        return false;
    VEC_EACH (subject, &calculation->subjects.list)
        if (!add_effects(calculation, subject, change))
            return false;
    return true;
}
