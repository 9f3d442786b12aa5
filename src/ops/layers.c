#include "parts/layers.h"

#include "ops/edit.h"

enum { LISTS, DROP, STACK };

static bool check_arguments(const struct request *request)
{
    return !request->arguments[LISTS].count != !request->arguments[DROP].count ||
           REFUSE("give either the LISTs of the layers to keep, or --drop LIST");
}

static bool prepare(struct request *request)
{
    return check_arguments(request);
}

/* The two colons of 0::2 belong to its selector. */
static bool add_list(struct layers_request *wanted, const char *text, const char *model)
{
    const char *mark = strstr(text, SOURCE_MARK);
    if (!mark || !*model || !text[strspn(text, "0123456789:+-")])
        return VEC_PUSH(&wanted->lists, (struct layer_list){NULL, text});
    if (starts_with(model, NO_MODEL)) {
        error_set(EINVAL, "%.200s: %s", text, model + strlen(NO_MODEL));
        return FAIL_AS(ERROR_SOURCE);
    }
    const char *selector = mark + strlen(SOURCE_MARK);
    return VEC_PUSH(&wanted->lists, (struct layer_list){part_model_is_path(model) ? model : NULL,
                                                        *selector ? selector : ":"});
}

static void add_json(struct buf *out, const struct restacking *result)
{
    json_put_text(out, "stack", result->sources[0]->stack->name);
    json_begin_list(out, "layers");
    VEC_EACH (pick, &result->picks) {
        const struct other_model *other = result->sources[pick->source]->other;
        json_begin_object(out, NULL);
        json_put_text(out, "model", other ? other->path : NULL);
        json_put_count(out, "layer", pick->layer);
        json_end_object(out);
    }
    json_end_list(out);
}

static void add_result(const struct edit *edit, const struct restacking *result)
{
    const struct stack_source *target = result->sources[0];
    size_t count = result->picks.count;
    buf_changed_settings(edit->out, &target->config, edit->request->json);
    if (edit->request->json) {
        add_json(edit->out, result);
        return;
    }
    buf_printable(edit->out, target->stack->name);
    buf_printf(edit->out, "* %s %zu layer%s, where it had %" PRIu64 "\n",
               edit->request->dry_run ? "would have" : "has", count, plural(count),
               target->counts.own);
}

static bool restack(struct edit *edit, struct layers_request *wanted)
{
    const string_list *lists = &edit->request->arguments[LISTS];
    AUTO_OTHER_MODELS struct other_models others = edit_other_models(edit);
    CLEANUP(restacking_free) struct restacking result = {0};
    struct parts_step step = {&edit->plan, &edit->rework, &edit->files, &others};
    for (size_t i = 0; i < lists->count; i++) {
        buf_printf(&edit->summary, " %.200s", lists->items[i]);
        if (!add_list(wanted, lists->items[i], request_part_model(edit->request, i)))
            return false;
    }
    if (wanted->dropped)
        buf_printf(&edit->summary, " --drop %.200s", wanted->dropped);
    if (wanted->stack)
        buf_printf(&edit->summary, " --stack %.200s", wanted->stack);
    if (!layers_restack(&result, &step, wanted) || !edit_apply(edit, 0, NULL))
        return false;
    add_result(edit, &result);
    return true;
}

static bool layers(struct edit *edit)
{
    struct layers_request wanted = {.dropped = request_argument(edit->request, DROP),
                                    .stack = request_argument(edit->request, STACK)};
    bool ok = check_arguments(edit->request) && restack(edit, &wanted);
    free(wanted.lists.items);
    return ok;
}

const struct command layers_command = {
    .name = "layers",
    .synopsis = "layers [-n] [--json] [--commit] TARGET (LIST... | --drop LIST) [--stack PREFIX]",
    .summary = "Stage a new order of the layers: keep, drop or repeat them. The config follows.",
    .help =
        "A LIST is numbers and ranges joined by +, counted from 0, where 20:24 ends before 24.\n"
        "OTHER::LIST takes layers of another model.\n"
        "  --drop LIST     keep all layers but those\n"
        "  --stack PREFIX  choose among several stacks, such as a tower's\n"
        "  -n, --dry-run   only say what would change\n" COMMIT_HELP "\nExamples:\n"
        "  stfs layers mnt --drop 22:26\n"
        "  stfs layers mnt 0:20 other-model::10:30\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json",
    .parameters = {[LISTS] = {"LIST", PARAMETER_PART, .repeats = true},
                   [DROP] = {"--drop"},
                   [STACK] = {"--stack"}},
    .prepare = prepare,
    .edit = layers,
};
