/* Reads each component's config, and runs the checks of fit.h on it. */
#include "arch/config.h"
#include "arch/layer_keys.h"
#include "edit/config_follow.h"
#include "format/companions/names.h"
#include "format/component.h"
#include "review/config/gguf.h"
#include "review/difference.h"
#include "review/rules.h"

/* The gaps come first, and the counts before the sizes, which leave counted stacks alone. */
static fit_check *const checks[] = {
    fit_gaps,    fit_lost_settings, fit_layer_counts, fit_lists,        fit_positions,
    fit_tensors, fit_switches,      fit_sizes,        fit_shapes,       fit_relations,
    fit_tokens,  fit_ties,          fit_dtype,        fit_quantisation,
};

static bool names_architecture(const struct statements *statements)
{
    VEC_EACH (statement, &statements->list)
        if (statement->before.text.at && key_names_architecture(statement->key))
            return true;
    return false;
}

static bool read_config(struct fit *fit, const char *path)
{
    struct statements *statements = &fit->statements;
    if (!companion_text(fit->review, path, BEFORE, &statements->before) ||
        !companion_text(fit->review, path, AFTER, &statements->after))
        return false;
    bool is_removed = statements->before.data && !statements->after.data;
    if (is_removed)
        buf_str(&statements->after, "{}");
    bool is_read = statements->before.data && statements_read(statements);
    if (statements->before.data && !is_read && last_error()->code != EINVAL)
        return false;
    bool is_needed = is_read && names_architecture(statements);
    if (!is_read || is_removed)
        statements_free(statements);
    return !is_removed || !is_needed ||
           fit_warn(fit, "no loader builds the model without this file; put it back");
}

static bool is_whole_quantisation(const struct statement *statement)
{
    return statement->role == KEY_QUANTISATION && key_role(statement->name) == KEY_QUANTISATION;
}

static bool gains_quantisation(const struct statements *statements)
{
    VEC_EACH (statement, &statements->list)
        if (is_whole_quantisation(statement) && statement->after.number &&
            !statement->before.number)
            return true;
    return false;
}

/* Tools rewrite `architectures` and add keys that were left out, and mean no change by that. */
static bool rebuilds(const struct fit *fit, const struct statement *statement)
{
    if (is_whole_quantisation(statement))
        return !fit->recoded.dense[AFTER] && !statement->before.number != !statement->after.number;
    if (statement->role != KEY_ARCHITECTURE || !statement_has_changed(statement))
        return false;
    if (str_eq(statement->name, PRUNED_HEADS_KEY))
        return statement->after.number;
    return !statement_home(statement) && statement->before.text.at && statement->after.text.at;
}

static bool tells_layers_apart(const struct statement *statement)
{
    enum key_role role = statement->role;
    if (role == KEY_PLACEMENT || role == KEY_PERIOD || role == KEY_QUANTISATION)
        return true;
    const struct layer_rule *rule =
        statement->after.text.at ? layer_rule_of(statement->name, *statement->after.text.at) : NULL;
    return rule && rule->form >= FORM_LIST && rule->form <= FORM_PHASES;
}

static void survey(struct fit *fit)
{
    VEC_EACH (statement, &fit->statements.list) {
        fit->is_rebuilt |= rebuilds(fit, statement);
        bool places = tells_layers_apart(statement) &&
                      !(statement->role == KEY_QUANTISATION && fit->recoded.dense[AFTER]);
        fit->has_placement |= places && config_value_is_on(statement->after.text);
        fit->has_new_placement |= places && statement_has_changed(statement);
    }
    fit->is_strict = fit->review->saves_files && !fit->is_rebuilt &&
                     config_is_its_own(&fit->review->companions) &&
                     names_architecture(&fit->statements);
}

/* Whether it is such a matrix, and comes before `first`, which may be NULL. */
static bool is_first(const struct fit *fit, const char *name, const struct spec *spec,
                     enum trait trait, const char *first)
{
    if (!spec || spec->rank != 2 || !starts_with(name, fit->prefix))
        return false;
    /* Those inside layers are no part of the model's own input or output. */
    return !find_number(name) && name_is(name + strlen(fit->prefix), trait) &&
           (!first || strcmp(name, first) < 0);
}

static void find_matrix(const struct fit *fit, enum trait trait, const struct planned **new,
                        const struct tensor **old)
{
    VEC_EACH (tensor, &fit->plan->tensors)
        if (is_first(fit, tensor->name, tensor->spec, trait, *new ? (*new)->name : NULL))
            *new = tensor;
    VEC_EACH (tensor, &fit->plan->source->model.tensors)
        if (is_first(fit, tensor->name, &tensor->spec, trait, *old ? (*old)->name : NULL))
            *old = tensor;
}

/* A cast, or a change of values, leaves the structure as it was. */
static bool changes_structure(const struct plan *plan, const char *config)
{
    struct tensor_difference difference = tensor_difference_of(plan);
    return difference.in_shapes || difference.in_names || plan_find_file(plan, config);
}

static bool build_outline(struct fit *fit)
{
    const struct statement *type = statement_find(&fit->statements, TYPE_KEY);
    if (type && stated_starts(type->before, '"'))
        fit->model_type =
            arena_copy(&fit->outline.arena, type->before.text.at + 1, type->before.text.length - 2);
    return outline_build(&fit->outline, fit->plan, fit->prefix, fit->model_type,
                         fit->recoded.dense);
}

static bool check_component(struct fit *fit, size_t component)
{
    char path[PATH_MAX];
    bool is_mistrals = names_consolidated_weights(path_name(fit->review->companions.model));
    if (!path_format(path, "%s%s", fit->prefix, is_mistrals ? PARAMS_FILE : CONFIG_FILE))
        return false;
    fit->shown_as = arena_printf(&fit->plan->arena, COMPANIONS_FOLDER "/%s", path);
    if (!fit->shown_as || !read_config(fit, path))
        return false;
    if (!recoded_review(&fit->recoded, fit->review, component,
                        gains_quantisation(&fit->statements)))
        return false;
    survey(fit);
    find_matrix(fit, IS_EMBEDDING, &fit->embedding, &fit->old_embedding);
    find_matrix(fit, IS_HEAD, &fit->head, &fit->old_head);
    if (changes_structure(fit->plan, path) && !build_outline(fit))
        return false;
    for (size_t i = 0; i < COUNT_OF(checks); i++)
        if (!checks[i](fit))
            return false;
    return true;
}

bool review_config(struct review *review)
{
    struct plan *plan = &review->plan;
    if (!plan_has_changes(plan))
        return true;
    bool ok = true, is_adapter = source_looks_like_adapter(plan->source);
    for (size_t i = 0; ok && i < component_count(plan->source); i++) {
        struct fit fit = {review, plan, component_at(plan->source, i).prefix,
                          .earlier_warnings = plan->warnings.count, .is_adapter = is_adapter};
        ok = source_is_gguf(plan->source)
                 ? fit_gguf(&fit)
                 : !plan_has_tensors_of(plan, fit.prefix) || check_component(&fit, i);
        statements_free(&fit.statements);
        outline_free(&fit.outline);
        recoded_free(&fit.recoded);
    }
    return ok;
}
