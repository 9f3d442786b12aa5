#include "draft/globs.h"
#include "listing/moves.h"
#include "ops/edit.h"

struct removing {
    struct edit *edit;
    struct globs globs;
    string_list names; /* the ties come last */
    string_list kept;
};

static void removing_free(struct removing *removing)
{
    globs_free(&removing->globs);
    free(removing->names.items);
    free(removing->kept.items);
}

static bool consider(struct removing *removing, const char *name)
{
    if (!globs_match(&removing->globs, name))
        return VEC_PUSH(&removing->kept, name);
    return VEC_PUSH(&removing->names, name) && rework_remove(&removing->edit->rework, name);
}

static void add_text(struct buf *out, const struct removing *removing, size_t tensors)
{
    const struct request *request = removing->edit->request;
    size_t ties = removing->names.count - tensors;
    AUTO_ROWS struct rows rows = {0};
    VEC_EACH (name, &removing->names)
        rows_add(&rows, (struct fold_entry){*name});
    buf_moves_among(out, (struct row_style){"removed", request->fold}, &rows, &removing->kept);
    buf_printf(out, "%s %zu tensor%s", request->dry_run ? "would remove" : "removed", tensors,
               plural(tensors));
    if (ties)
        buf_printf(out, " and %zu tie%s", ties, plural(ties));
    buf_char(out, '\n');
}

static bool remove_all(struct edit *edit)
{
    const struct request *request = edit->request;
    CLEANUP(removing_free) struct removing removing = {edit};
    if (!globs_init(&removing.globs, &request->globs, &request->excepts, edit->plan.source))
        return false;
    VEC_EACH (tensor, &edit->plan.tensors)
        if (!consider(&removing, tensor->name))
            return false;
    size_t tensors = removing.names.count;
    VEC_EACH (tie, &edit->plan.ties.pairs)
        if (!consider(&removing, tie->key))
            return false;
    if (!globs_check_used(&removing.globs))
        return false;
    if (!removing.names.count)
        return REFUSE("nothing would be removed, since --except spares every match");
    if (!edit_apply(edit, removing.names.count, "tensor"))
        return false;
    if (request->json)
        json_put_texts(edit->out, "removed", &removing.names);
    else
        add_text(edit->out, &removing, tensors);
    return true;
}

const struct command rm_command = {
    .name = "rm",
    .synopsis = "rm [-n] [--json] [--commit] TARGET GLOB... [--except GLOB]...",
    .summary = "Stage the removal of the matching tensors and ties.",
    .help =
        "A tie that stays keeps the values of a tensor that goes.\n" GLOB_HELP COMMIT_HELP FOLD_HELP
        "\nExample:\n"
        "  stfs rm model.safetensors 'model_ema.*' --commit\n",
    .min_operands = 2,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --fold --no-fold",
    .parameters = {{"GLOB", PARAMETER_GLOB, .repeats = true}},
    .edit = remove_all,
};
