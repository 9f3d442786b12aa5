#include "calc/calc.h"

#include "base/report.h"
#include "draft/roles.h"
#include "listing/rows.h"
#include "ops/edit.h"
#include "ops/part_source.h"
#include "ops/template.h"

enum { FORMULA, GLOBS, LETS };

static bool add_name(string_list *names, const char *binding, struct arena *arena)
{
    size_t length = strcspn(binding, "=");
    const char *name = arena_copy(arena, binding, length);
    if (!name)
        return false;
    if (!binding[length] || !binding[length + 1])
        return FAIL(EINVAL, "write it as NAME=VALUE");
    VEC_EACH (earlier, names)
        if (str_eq(*earlier, name))
            return FAIL(EINVAL, "%.40s is given twice", name);
    return syntax_check_name(name) && VEC_PUSH(names, name);
}

static bool read_formula(struct calculation *calculation, const struct request *request)
{
    const string_list *bindings = &request->arguments[LETS];
    AUTO_VEC string_list names = {0};
    if (bindings->count > VARIABLES_MAX)
        return FAIL(EINVAL, "--let can be given at most %d times", VARIABLES_MAX);
    VEC_EACH (binding, bindings)
        if (!add_name(&names, *binding, &calculation->arena))
            return FAIL_IN("--let %.200s", *binding);
    if (!syntax_parse(&calculation->syntax, request_argument(request, FORMULA), &names))
        return false;
    for (size_t i = 0; i < names.count; i++) {
        if (!(calculation->syntax.used_variables >> i & 1))
            return FAIL(EINVAL, "--let %.40s: the formula does not use it", names.items[i]);
        if (!VEC_PUSH(&calculation->variables, (struct variable){names.items[i]}))
            return false;
    }
    return true;
}

static bool prepare(struct request *request)
{
    CLEANUP(calculation_free) struct calculation calculation = {0};
    return read_formula(&calculation, request);
}

/* For a VALUE that is no PART. */
static bool find_outside(struct calculation *calculation, struct variable *variable,
                         const char *text, const char *model)
{
    char *end;
    variable->number = strtod(text, &end);
    bool is_own = str_eq(model, OWN_MODEL), is_file = part_model_is_path(model);
    /* A checkpoint's folder may be named by its step. */
    if (!is_own && !is_file) {
        variable->kind = VARIABLE_NUMBER;
        return !*end || REFUSE("there is no tensor \"%.200s\", and no such model or file: %s", text,
                               model + (*model != '\0'));
    }
    variable->path = model;
    variable->kind = is_file && ends_with(model, ".npy") ? VARIABLE_NPY : VARIABLE_MODEL;
    return is_own || variable->kind == VARIABLE_NPY ||
           (variable->other = other_models_open(&calculation->others, model));
}

static bool find_value(struct calculation *calculation, const struct request *request,
                       size_t position)
{
    struct variable *variable = &calculation->variables.items[position];
    struct plan *own = calculation->plan;
    const char *text = strchr(request->arguments[LETS].items[position], '=') + 1;
    const char *path =
        position < request->part_paths.count ? request->part_paths.items[position] : "";
    const char *model = request_part_model(request, position);
    struct part_source source;
    struct named_part named;
    if (ends_with(path, DATA_SUFFIX) && !plan_find_tied(own, text) &&
        !(text = name_of_path(path, own->source, &calculation->arena)))
        return FAIL_AS(ERROR_REQUEST);
    if (!part_source_find(&source, &calculation->others, own, text, model) ||
        !template_find_part(&named, source.plan, source.text, &calculation->arena))
        return false;
    if (!named.tensor)
        return source.text != text || !*model ? part_source_refuse(source, named.name)
                                              : find_outside(calculation, variable, text, model);
    struct plan *plan = source.other ? &source.other->plan : own;
    variable->kind = VARIABLE_PART;
    variable->other = source.other;
    variable->tensor = &plan->tensors.items[named.tensor - plan->tensors.items];
    variable->selector = named.selector;
    return true;
}

static void add_json(struct buf *out, const struct subjects *subjects)
{
    json_begin_list(out, "computed");
    VEC_EACH (subject, &subjects->list)
        json_put_text(out, NULL, subject->tensor->name);
    json_end_list(out);
    json_put_count(out, "left_alone", subjects->left_alone);
}

static void add_text(struct buf *out, const struct subjects *subjects,
                     const struct request *request)
{
    AUTO_ROWS struct rows rows = {0};
    size_t count = subjects->list.count;
    /* Their shapes would keep many tensors from sharing a line. */
    bool is_brief = request->fold == FOLD_CHANGES && count > 1;
    VEC_EACH (subject, &subjects->list)
        rows_add(&rows,
                 (struct fold_entry){subject->tensor->name, NULL,
                                     is_brief ? NULL : spec_label(&subject->slice.part).text});
    buf_rows(out, (struct row_style){"computed", request->fold}, &rows);
    buf_printf(out, "%s the formula for %zu tensor%s\n",
               request->dry_run ? "would stage" : "staged", count, plural(count));
    if (subjects->left_alone)
        buf_printf(out, "left %zu tensor%s alone: empty, or not of a floating-point dtype\n",
                   subjects->left_alone, plural(subjects->left_alone));
}

static int compare_with_subject(const void *tensor, const void *subject)
{
    return compare_u64((uintptr_t)tensor, (uintptr_t)((const struct subject *)subject)->tensor);
}

static void tell_of_ties(const struct plan *plan, const struct subjects *subjects)
{
    const struct pair *first = NULL;
    size_t count = 0;
    VEC_EACH (tie, &plan->ties.pairs)
        if (bsearch(plan_find(plan, tie->value), subjects->list.items, subjects->list.count,
                    sizeof(struct subject), compare_with_subject) &&
            !count++)
            first = tie;
    if (first)
        notice("\"%s\" is tied to \"%s\"%s, so both get the values, once", first->key, first->value,
               count > 1 ? ", as others are" : "");
}

static bool calc(struct edit *edit)
{
    const struct request *request = edit->request;
    CLEANUP(calculation_free)
    struct calculation calculation = {edit->ws, &edit->plan, &edit->files, &edit->choice,
                                      edit_other_models(edit)};
    if (!read_formula(&calculation, request))
        return FAIL_AS(ERROR_REQUEST);
    for (size_t i = 0; i < calculation.variables.count; i++)
        if (!find_value(&calculation, request, i))
            return FAIL_IN("--let %s", calculation.variables.items[i].name);
    if (!calculate(&calculation, &edit->change))
        return false;
    buf_printf(&edit->summary, " '%s'", calculation.syntax.text);
    VEC_EACH (binding, &request->arguments[LETS])
        buf_printf(&edit->summary, " --let %.200s", *binding);
    if (!edit_apply(edit, calculation.subjects.list.count, "tensor"))
        return false;
    if (request->json)
        add_json(edit->out, &calculation.subjects);
    else
        add_text(edit->out, &calculation.subjects, request);
    tell_of_ties(&edit->plan, &calculation.subjects);
    return true;
}

const struct command calc_command = {
    .name = "calc",
    .synopsis = "calc [-n] [--json] [--commit] TARGET FORMULA [GLOB[@SELECTOR]...] [OPTIONS]",
    .summary = "Stage a formula's value for the matching floating-point tensors, or parts of them.",
    .help =
        "A FORMULA is written and broadcast as in NumPy. x is the tensor, layer the number of its\n"
        "layer, and layers their count. It has + - * / ** @, comparisons, and these functions:\n"
        "  where abs sign sqrt exp log round minimum maximum clip nan_to_num isnan outer\n"
        "  randn(SEED); sum mean std min max norm, of all values or with an axis and "
        "keepdims=True\n"
        "  --let NAME=VALUE  name a PART as for `stfs set`, a .npy file, a number, or a model,\n"
        "                  which stands for its tensor of the same name; it can be "
        "repeated\n" GLOB_HELP COMMIT_HELP FOLD_HELP "\nExamples:\n"
        "  stfs calc mnt 'clip(nan_to_num(x), -8, 8)'\n"
        "  stfs calc mnt 'x - outer(d, d @ x)' '*.down_proj.weight' --let d=direction.npy\n",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --fold --no-fold",
    .parameters = {[FORMULA] = {"FORMULA", PARAMETER_FORMULA},
                   [GLOBS] = {"GLOB", PARAMETER_GLOB, .repeats = true},
                   [LETS] = {"--let", PARAMETER_BINDING, .repeats = true}},
    .prepare = prepare,
    .edit = calc,
};
