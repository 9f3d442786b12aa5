#include <fnmatch.h>

#include "draft/companion_edits.h"
#include "draft/restore.h"
#include "listing/moves.h"
#include "ops/edit.h"
#include "workspace/afresh.h"
#include "workspace/command.h"

/* The patterns, by what they name. Those for companions start with .as/model/. */
struct sorted_choice {
    string_list tensors, except_tensors, files, except_files;
};

static void add_json(struct buf *out, const struct restoration *done)
{
    json_begin_list(out, "restored");
    VEC_EACH (restored, &done->restored)
        json_put_text(out, NULL, restored->name);
    json_end_list(out);
    json_put_texts(out, "dropped", &done->dropped);
}

static bool names_a_file(const char *name)
{
    return starts_with(name, COMPANIONS_FOLDER "/") || str_eq(name, METADATA_KEY);
}

/* No file may hide in a pattern or a count of tensors. */
static void add_briefly(const struct edit *edit, const struct restoration *done)
{
    struct row_style restoring = {"restored", FOLD_CHANGES, " from "};
    struct row_style dropping = {"dropped", FOLD_CHANGES};
    AUTO_ROWS struct rows tensors = {0};
    AUTO_ROWS struct rows files = {0};
    VEC_EACH (restored, &done->restored)
        rows_add(names_a_file(restored->name) ? &files : &tensors,
                 (struct fold_entry){restored->name, restored->from});
    buf_moves(edit->out, restoring, &tensors, &edit->draft->source->model);
    buf_rows(edit->out, (struct row_style){restoring.label}, &files);
    VEC_EACH (name, &done->dropped)
        rows_add(names_a_file(*name) ? &files : &tensors, (struct fold_entry){*name});
    buf_rows(edit->out, dropping, &tensors);
    buf_rows(edit->out, (struct row_style){dropping.label}, &files);
}

static void add_text(const struct edit *edit, const struct restoration *done)
{
    folding fold = edit->request->fold;
    struct row_style style = {"restored", fold, " from "};
    AUTO_ROWS struct rows plain = {0};
    AUTO_ROWS struct rows moved = {0};
    if (!done->restored.count && !done->dropped.count)
        buf_str(edit->out, "no tensor differs from the source\n");
    else if (edit->request->dry_run)
        buf_str(edit->out, "without -n, these would be restored or dropped:\n");
    if (fold == FOLD_CHANGES) {
        add_briefly(edit, done);
        return;
    }
    VEC_EACH (restored, &done->restored)
        rows_add(fold && restored->from ? &moved : &plain,
                 (struct fold_entry){restored->name, restored->from});
    buf_rows(edit->out, style, &plain);
    buf_moves(edit->out, style, &moved, &edit->draft->source->model);
    buf_name_rows(edit->out, (struct row_style){"dropped", fold}, &done->dropped);
}

/* The names do not outlast the edits, so this comes before those are dropped. */
static bool add_result(const struct edit *edit, const struct restoration *done)
{
    if (edit->request->json)
        add_json(edit->out, done);
    else
        add_text(edit, done);
    return buf_ok(edit->out);
}

static bool list_restored(struct restoration *done, const char *name, const char *from)
{
    return VEC_PUSH(&done->restored, (struct restored_name){name, from});
}

static bool list_file(struct restoration *done, const struct planned_file *file)
{
    return file->was ? list_restored(done, file->shown_as, NULL)
                     : VEC_PUSH(&done->dropped, file->shown_as);
}

static bool list_every_edit(const struct edit *edit)
{
    AUTO_PLAN struct plan plan;
    CLEANUP(restoration_free) struct restoration done = {0};
    /* Edits that cannot even be read must still be possible to drop. */
    if (!plan_build(&plan, edit->draft))
        return last_error()->code != ENOMEM && add_result(edit, &done);
    VEC_EACH (tensor, &plan.tensors) {
        bool renamed = planned_is_renamed(tensor);
        if (!tensor->was && !VEC_PUSH(&done.dropped, tensor->name))
            return false;
        if ((renamed || planned_is_modified(tensor)) &&
            !list_restored(&done, tensor->was->name, renamed ? tensor->name : NULL))
            return false;
    }
    VEC_EACH (file, &plan.files)
        if (!list_file(&done, file))
            return false;
    VEC_EACH (name, &plan.removed)
        if (!list_restored(&done, *name, NULL))
            return false;
    if (plan.metadata_changed && !list_restored(&done, METADATA_KEY, NULL))
        return false;
    return add_result(edit, &done);
}

static bool discard_all(const struct edit *edit)
{
    struct workspace *ws = edit->ws;
    if (!workspace_check_usable(ws) || !command_check_no_writer(ws))
        return false;
    if (!workspace_may_have_edits(ws))
        return add_result(edit, &(struct restoration){0});
    return list_every_edit(edit) && (edit->request->dry_run || afresh_discard(ws));
}

static bool sort_patterns(const string_list *patterns, string_list *tensors, string_list *files)
{
    VEC_EACH (pattern, patterns) {
        string_list *list = starts_with(*pattern, COMPANIONS_FOLDER "/") ? files : tensors;
        if (!VEC_PUSH(list, *pattern))
            return false;
    }
    return true;
}

static void sorted_choice_free(struct sorted_choice *sorted)
{
    free(sorted->tensors.items);
    free(sorted->except_tensors.items);
    free(sorted->files.items);
    free(sorted->except_files.items);
}

/* A folder stands for all that is in it. */
static bool matches(const char *pattern, const struct planned_file *file)
{
    return str_eq(pattern, file->shown_as) ||
           fnmatch(pattern, file->shown_as, FNM_LEADING_DIR) == 0;
}

static bool any_matches(const string_list *patterns, const struct planned_file *file)
{
    VEC_EACH (pattern, patterns)
        if (matches(*pattern, file))
            return true;
    return false;
}

static bool check_used(const string_list *patterns, const struct plan *plan)
{
    VEC_EACH (pattern, patterns) {
        bool used = false;
        VEC_EACH (file, &plan->files)
            used = used || matches(*pattern, file);
        if (!used)
            return REFUSE("no edited file matches \"%s\"", *pattern);
    }
    return true;
}

static bool discard_files(struct edit *edit, const struct sorted_choice *sorted,
                          struct restoration *done)
{
    struct plan *plan = &edit->plan;
    bool wants_all = !sorted->files.count && !sorted->tensors.count;
    if (!wants_all && !sorted->files.count && !sorted->except_files.count)
        return true;
    if (!plan_build(plan, edit->draft) || !check_used(&sorted->files, plan) ||
        !check_used(&sorted->except_files, plan))
        return false;
    VEC_EACH (file, &plan->files) {
        bool wanted = wants_all || any_matches(&sorted->files, file);
        if (!wanted || any_matches(&sorted->except_files, file))
            continue;
        companion_restore(&edit->change, edit->draft, file->path);
        if (!list_file(done, file))
            return false;
    }
    return true;
}

static bool discard_tensors(struct edit *edit, const struct sorted_choice *sorted,
                            struct restoration *done)
{
    AUTO_GLOBS struct globs globs = {0};
    if (sorted->files.count && !sorted->tensors.count)
        return !sorted->except_tensors.count ||
               REFUSE("--except names a tensor, but only files are chosen");
    return globs_init(&globs, &sorted->tensors, &sorted->except_tensors, edit->draft->source) &&
           restore_matching(&edit->change, edit->draft, edit->typed_ties, &globs, done);
}

static bool discard_chosen(struct edit *edit)
{
    CLEANUP(restoration_free) struct restoration done = {0};
    CLEANUP(sorted_choice_free) struct sorted_choice sorted = {0};
    if (!sort_patterns(edit->choice.globs, &sorted.tensors, &sorted.files) ||
        !sort_patterns(edit->choice.excepts, &sorted.except_tensors, &sorted.except_files))
        return false;
    if (!command_check_may_edit(edit->ws) || !discard_tensors(edit, &sorted, &done) ||
        !discard_files(edit, &sorted, &done))
        return false;
    return add_result(edit, &done) && edit_apply(edit, 0, NULL);
}

static bool discard(struct edit *edit)
{
    if (workspace_options(edit->ws)->read_only)
        return add_result(edit, &(struct restoration){0});
    return choice_is_everything(&edit->choice) ? discard_all(edit) : discard_chosen(edit);
}

const struct command discard_command = {
    .name = "discard",
    .synopsis = "discard [-n] [--json] [--fold] TARGET [GLOB...] [--except GLOB]...",
    .summary = "Drop the staged edits, or restore just the matching tensors.",
    .help = TARGET_HELP
    "The GLOB __metadata__ restores the metadata, and one such as .as/model/config.json a "
    "file.\n" FOLD_HELP GLOB_HELP COMMIT_HELP "\nExample:\n"
    "  stfs discard mnt 'model.layers.0.*'\n",
    .min_operands = 1,
    .max_operands = SIZE_MAX,
    .family = FAMILY_EDIT,
    .flags = "--dry-run --json --except --fold --no-fold",
    .parameters = {{"GLOB", PARAMETER_GLOB, .repeats = true}},
    .edit = discard,
    .goes_back = true,
};
