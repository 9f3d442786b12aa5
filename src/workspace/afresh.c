#include "workspace/afresh.h"

#include "base/report.h"
#include "draft/mirror.h"
#include "format/tamper.h"
#include "workspace/internal.h"
#include "workspace/scratch.h"

static void forget_steps(struct workspace *ws)
{
    history_free(&ws->history);
    ws->step.open = false;
    ws->standing.had_resumed = ws->standing.resumed = false;
}

bool afresh_discard(struct workspace *ws)
{
    struct draft *draft = &ws->draft;
    char target[PATH_MAX];
    bool source_stays = source_check_in_place(draft->source);
    if (!setup_target(workspace_setup(ws), target) || !scratch_evacuate(ws, target, source_stays))
        return FAIL_HINT("remove that file if you do not need it");
    forget_steps(ws);
    if (!mirror_source(draft, draft->source, MIRROR_AFRESH))
        return workspace_freeze(ws);
    staged_forget_unused(&ws->journal.staged_files);
    journal_restart(&ws->journal);
    return stage_destroy(&ws->stage) || workspace_freeze(ws);
}

static uint64_t stamp_old_folder(struct workspace *ws)
{
    CLEANUP(companions_free) struct companions companions = {0};
    uint64_t stamp;
    bool is_stamped = workspace_companions(ws, ws->draft.source, &companions) &&
                      companions_stamp(&companions, &stamp);
    return is_stamped ? stamp : 0;
}

bool afresh_show_saved(struct workspace *ws, struct saved_model saved)
{
    if (!workspace_lock_source(ws, saved.source))
        return false;
    locks_drop_shares(&ws->locks);
    forget_steps(ws);
    journal_restart(&ws->journal);
    if (!mirror_source(&ws->draft, saved.source, MIRROR_AFTER_COMMIT))
        return false;
    draft_lock(&ws->draft);
    bool named = !saved.output || path_copy(ws->output, saved.output);
    ws->output_pending = false;
    /* The layout of `.as/model` depends on those two. */
    draft_count_edit(&ws->draft, REACH_WEIGHTS);
    draft_unlock(&ws->draft);
    ws->standing.old_folder_stamp = saved.fits_old_folder ? stamp_old_folder(ws) : 0;
    return named;
}

static bool drop_old_stage(struct workspace *ws)
{
    /* A journal that is not attached is another mount's. */
    if (!stage_is_attached(&ws->stage))
        return true;
    staged_forget_unused(&ws->journal.staged_files);
    if (!stage_is_stranded(&ws->stage))
        return stage_destroy(&ws->stage);
    notice("the edits also stay in %s, which cannot be written; once it can, `stfs discard` drops "
           "them",
           ws->stage.folder);
    return true;
}

bool afresh_leave_stage(struct workspace *ws)
{
    return drop_old_stage(ws) && workspace_locate_stage(ws);
}
