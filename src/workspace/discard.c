#include "workspace/discard.h"

#include "draft/mirror.h"
#include "format/tamper.h"
#include "workspace/command.h"
#include "workspace/discard_files.h"
#include "workspace/scratch.h"
#include "workspace/steps.h"

void discard_result_free(struct discard_result *result)
{
    restoration_free(&result->names);
    source_unref(result->source);
    arena_free(&result->arena);
}

static bool add_restored(struct discard_result *result, const char *name, const char *from)
{
    struct restored_name copy = {arena_strdup(&result->arena, name)};
    if (!copy.name)
        return false;
    if (from) {
        copy.from = arena_strdup(&result->arena, from);
        if (!copy.from)
            return false;
    }
    return VEC_PUSH(&result->names.restored, copy);
}

static bool add_dropped(struct discard_result *result, const char *name)
{
    const char *copy = arena_strdup(&result->arena, name);
    return copy && VEC_PUSH(&result->names.dropped, copy);
}

static bool list_every_edit(struct workspace *ws, struct discard_result *result)
{
    AUTO_PLAN struct plan plan;
    /* Edits that cannot even be read must still be possible to drop. */
    if (!plan_build(&plan, &ws->draft))
        return last_error()->code != ENOMEM;
    VEC_EACH (tensor, &plan.tensors) {
        bool renamed = planned_is_renamed(tensor);
        if (!tensor->was && !add_dropped(result, tensor->name))
            return false;
        if ((renamed || planned_is_modified(tensor)) &&
            !add_restored(result, tensor->was->name, renamed ? tensor->name : NULL))
            return false;
    }
    VEC_EACH (file, &plan.files)
        if (!discard_list_file(result, file))
            return false;
    VEC_EACH (name, &plan.removed)
        if (!add_restored(result, *name, NULL))
            return false;
    return !plan.metadata_changed || add_restored(result, METADATA_KEY, NULL);
}

static bool drop_everything(struct workspace *ws)
{
    struct draft *draft = &ws->draft;
    char target[PATH_MAX];
    bool source_stays = source_check_in_place(draft->source);
    if (!setup_target(workspace_setup(ws), target) || !scratch_evacuate(ws, target, source_stays))
        return FAIL_HINT("remove that file if you do not need it");
    steps_forget_all(ws);
    if (!mirror_source(draft, draft->source, MIRROR_AFRESH))
        return workspace_freeze(ws);
    staged_forget_unused(&ws->journal.staged_files);
    journal_restart(&ws->journal);
    return stage_destroy(&ws->stage) || workspace_freeze(ws);
}

static bool discard_all(struct workspace *ws, bool dry_run, struct discard_result *result)
{
    if (!workspace_check_usable(ws) || !command_check_no_writer(ws))
        return false;
    if (!stage_is_attached(&ws->stage) && !ws->journal.staged_files.placed)
        return true;
    return list_every_edit(ws, result) && (dry_run || drop_everything(ws));
}

static bool copy_names(struct discard_result *result, const struct restoration *done)
{
    VEC_EACH (restored, &done->restored)
        if (!add_restored(result, restored->name, restored->from))
            return false;
    VEC_EACH (name, &done->dropped)
        if (!add_dropped(result, *name))
            return false;
    return true;
}

static bool discard_tensors(struct change *change, struct workspace *ws,
                            const struct sorted_choice *sorted, struct discard_result *result)
{
    CLEANUP(restoration_free) struct restoration done = {0};
    AUTO_GLOBS struct globs globs = {0};
    if (sorted->files.count && !sorted->tensors.count && !sorted->except_tensors.count)
        return true;
    if (sorted->files.count && !sorted->tensors.count)
        return FAIL(ENOENT, "--except names a tensor, but only files are chosen");
    if (!globs_init(&globs, &sorted->tensors, &sorted->except_tensors, ws->draft.source))
        return false;
    if (!restore_matching(change, &ws->draft, &ws->typed_ties, &globs, &done))
        return false;
    return copy_names(result, &done);
}

static bool discard_chosen(struct workspace *ws, const struct choice *choice,
                           struct discard_result *result)
{
    AUTO_CHANGE struct change change = {0};
    CLEANUP(sorted_choice_free) struct sorted_choice sorted;
    if (!choice_sort(&sorted, choice) || !command_check_may_edit(ws))
        return false;
    if (!discard_tensors(&change, ws, &sorted, result) ||
        !discard_files(&change, ws, &sorted, result))
        return false;
    if (choice->dry_run)
        return true;
    AUTO_BUF struct buf summary = {0};
    buf_str(&summary, "discard");
    buf_choice(&summary, choice);
    return buf_ok(&summary) && command_apply(ws, &change, summary.data);
}

bool discard_edits(struct workspace *ws, const struct choice *choice, struct discard_result *result)
{
    if (ws->options.read_only)
        return true;
    if (!command_begin(ws))
        return false;
    result->source = source_ref(ws->draft.source);
    bool ok = choice_is_everything(choice) ? discard_all(ws, choice->dry_run, result)
                                           : discard_chosen(ws, choice, result);
    command_end(ws);
    return ok;
}
