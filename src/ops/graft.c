#include "parts/graft.h"

#include "edit/lending.h"
#include "listing/rows.h"
#include "ops/edit.h"

enum { OTHER, GLOBS, MISSING, PREFIXES };

static bool prepare(struct request *request)
{
    VEC_EACH (prefix, &request->arguments[PREFIXES])
        if (!strchr(*prefix, '='))
            return REFUSE(
                "--prefix needs FROM=TO, of which either may be empty, and not \"%.200s\"",
                *prefix);
    return true;
}

static void add_result(const struct edit *edit, const struct graft_result *result)
{
    const struct request *request = edit->request;
    const struct {
        const char *label;
        const string_list *names;
    } lists[] = {
        {"added", &result->added}, {"replaced", &result->replaced}, {"removed", &result->removed}};
    size_t count = result->added.count + result->replaced.count;
    for (size_t i = 0; i < COUNT_OF(lists); i++) {
        if (request->json)
            json_put_texts(edit->out, lists[i].label, lists[i].names);
        else
            buf_name_rows(edit->out, (struct row_style){lists[i].label, request->fold},
                          lists[i].names);
    }
    if (!request->json)
        buf_printf(edit->out, "%s %zu tensor%s\n", request->dry_run ? "would graft" : "grafted",
                   count, plural(count));
}

static bool graft_tensors(struct edit *edit)
{
    const struct request *request = edit->request;
    AUTO_OTHER_MODELS struct other_models others = edit_other_models(edit);
    CLEANUP(graft_result_free) struct graft_result result = {0};
    struct graft_request wanted = {request_argument(request, OTHER), &request->globs,
                                   &request->excepts, &request->arguments[PREFIXES],
                                   request->arguments[MISSING].count};
    struct parts_step step = {&edit->plan, &edit->rework, &edit->files, &others};
    if (wanted.other && str_eq(wanted.other, TARGET_ITSELF))
        return REFUSE("OTHER is TARGET itself; `stfs set` copies tensors within a model");
    if (!graft(&result, &step, &wanted))
        return false;
    size_t count = result.added.count + result.replaced.count;
    if (!count && !wanted.only_missing)
        return REFUSE("nothing would be grafted, since no tensor of %s is chosen", wanted.other);
    VEC_EACH (name, &result.added)
        if (!edit_check_new_name(edit, *name))
            return false;
    buf_printf(&edit->summary, " %.300s%s", wanted.other, wanted.only_missing ? " --missing" : "");
    VEC_EACH (prefix, wanted.prefixes)
        buf_printf(&edit->summary, " --prefix %.200s", *prefix);
    if (!edit_apply(edit, count, "tensor"))
        return false;
    add_result(edit, &result);
    return true;
}

const struct command graft_command = {
    .name = "graft",
    .synopsis =
        "graft [-n] [--json] [--commit] TARGET OTHER [GLOB...] [--missing] [--prefix FROM=TO]...",
    .summary = "Stage the matching tensors of another model, with their scales and ties.",
    .help =
        "  --missing       take only those that TARGET lacks, such as a head or a tower\n"
        "  --prefix FROM=TO  put TO in the place of FROM at the start of OTHER's names;\n"
        "                  without a GLOB, take only those names\n" GLOB_HELP COMMIT_HELP FOLD_HELP
        "\nExamples:\n"
        "  stfs graft tuned original --missing --commit\n"
        "  stfs graft sd.safetensors vae.safetensors --prefix =first_stage_model.\n",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --fold --no-fold",
    .parameters = {[OTHER] = {"OTHER", PARAMETER_MODEL},
                   [GLOBS] = {"GLOB", PARAMETER_GLOB, .repeats = true},
                   [MISSING] = {"--missing", PARAMETER_SWITCH},
                   [PREFIXES] = {"--prefix", .repeats = true}},
    .prepare = prepare,
    .edit = graft_tensors,
    .is_idempotent = true,
};
