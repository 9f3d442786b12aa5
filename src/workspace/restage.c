#include "workspace/restage.h"

#include "base/report.h"
#include "base/shell.h"
#include "draft/mirror.h"
#include "draft/relayout.h"
#include "draft/roles.h"
#include "format/quant_summary.h"
#include "journal/resume.h"
#include "open/other_name.h"
#include "open/stage_note.h"
#include "workspace/internal.h"
#include "workspace/steps.h"

/* Leaves the draft as it was, but as the outcome of `change` alone. */
static bool sum_up_as_one_step(struct workspace *ws, struct change *change)
{
    struct draft *draft = &ws->draft;
    if (!mirror_difference(change, draft) || !mirror_source(draft, draft->source, MIRROR_AFRESH))
        return false;
    change->kind = change_reach(change, draft) == REACH_NONE ? CHANGE_ASIDE : CHANGE_NEW_STEP;
    change->program = "stfs";
    return history_apply(&ws->history, draft, change);
}

/* One rename replaces the old journal, so a crash leaves either. */
static bool replace_journal(struct workspace *ws, const struct change *change)
{
    AUTO_BUF struct buf records = {0};
    struct journal_head head = workspace_head(ws);
    /* Scratch files alone must stay independent of the source. */
    ws->journal.bound |= change->kind == CHANGE_NEW_STEP;
    const struct source *source = ws->journal.bound ? ws->draft.source : NULL;
    if (!journal_compose(&ws->journal, &head, source, change, &records))
        return false;
    if (!stage_prepare_next(&ws->stage, &records) || !stage_advance(&ws->stage))
        return false;
    return staged_sweep(&ws->journal.staged_files);
}

static bool write_afresh(struct workspace *ws, const struct opening *opening)
{
    AUTO_CHANGE struct change change = {0};
    if (!sum_up_as_one_step(ws, &change))
        return false;
    if (ws->stage.read_only || replace_journal(ws, &change))
        return true;
    /* A full disk must not keep the user from listing the edits, or from saving them elsewhere. */
    bool is_full = last_error()->code == ENOSPC || last_error()->code == EDQUOT;
    if (!is_full || opening->purpose != OPEN_TO_MANAGE || !stage_is_attached(&ws->stage))
        return false;
    notice_last_error();
    ws->stage.read_only = true;
    return true;
}

static bool switch_layout(struct workspace *ws)
{
    bool had_steps = history_undoable(&ws->history) > 1 || ws->history.undone.count;
    bool wanted_tree = !ws->draft.nested;
    history_free(&ws->history);
    if (!draft_switch_layout(&ws->draft))
        return FAIL_HINT("to resume the staged edits, mount %s -o tree",
                         wanted_tree ? "without" : "with");
    if (had_steps)
        notice("the edits were staged %s -o tree, so they count as one step now",
               wanted_tree ? "without" : "with");
    return true;
}

static bool may_be_dequantised(const struct source *source)
{
    struct quant_summary summary;
    return source->is_dequantised || (quant_summarise(&summary, source) && summary.is_quantised);
}

/* Appends the arguments that the stage's note gives, if they read the source in another way. */
static bool find_other_arguments(const struct workspace *ws, struct buf *target)
{
    AUTO_STAGE_NOTE struct stage_note note = {0};
    AUTO_BUF struct buf opening = {0};
    buf_opening_options(&opening, ws->options.source);
    if (!buf_ok(&opening) || !stage_note_read(&note, &ws->stage) || !note.model.path)
        return false;
    return !str_eq(note.opening, opening.data) && path_exists(note.model.path) &&
           buf_stage_arguments(target, stage_note_address(&note, ws->stage.folder));
}

static bool fail_keeping_edits(const struct workspace *ws)
{
    const struct source *source = ws->draft.source;
    AUTO_BUF struct buf target = {0};
    struct error cause = *last_error();
    bool is_stale = cause.code == ESTALE;
    bool needs_other_options = is_stale && find_other_arguments(ws, &target);
    bool may_need_dequantize = is_stale && may_be_dequantised(source);
    *last_error() = cause;
    if (may_need_dequantize)
        error_append("or -o dequantize, or its dtype, is not as it was when they were staged");
    if (is_stale && source->container->has_views)
        error_append("or they were staged under another -o key= or -o untie");
    if (is_stale && ws->folder_was_named && (*ws->output || source_is_pipeline(source)))
        error_append("or they were staged under another -o variant=");
    if (needs_other_options)
        return FAIL_HINT("they are kept, and were staged with the arguments of `stfs status %s`",
                         target.data);
    if (cause.code == ENOSPC || cause.code == EDQUOT)
        return FAIL_HINT("free some space; the edits are kept in %s", ws->stage.folder);
    return FAIL_HINT("they are kept in %s, and `stfs discard` drops them", ws->stage.folder);
}

static bool has_companion_edits(const struct draft *draft)
{
    TREE_EACH (node, &draft->tree) {
        enum role role = node->face.kind == FACE_FILE ? node_role(draft, node) : ROLE_SCRATCH;
        if (role == ROLE_COMPANION || role == ROLE_COVER)
            return true;
    }
    return false;
}

static bool touches_companions(const step_list *steps)
{
    VEC_EACH (step, steps)
        VEC_EACH (entry, &step->memo.entries)
            if (path_within(entry->path, COMPANIONS_FOLDER) ||
                path_within(entry->path, COVERS_FOLDER))
                return true;
    return false;
}

/* Edits of the weights mean the same by any name, but those of companions belong to one folder. */
static bool is_bound_to_folder(const struct workspace *ws)
{
    return has_companion_edits(&ws->draft) || touches_companions(&ws->history.done) ||
           touches_companions(&ws->history.undone);
}

/* Nothing in the stage is changed, and a commit does not find it, so it outlasts any outcome. */
static bool salvage(struct workspace *ws, struct resuming resuming)
{
    history_free(&ws->history);
    if (!mirror_source(&ws->draft, ws->draft.source, MIRROR_AFRESH))
        return false;
    staged_forget_unused(&ws->journal.staged_files);
    ws->stage.read_only = ws->standing.is_salvaged = true;
    resuming.losses = &ws->standing.losses;
    if (!journal_resume(&resuming))
        return false;
    stage_close(&ws->stage);
    if (ws->output_pending)
        *ws->output = '\0';
    ws->output_pending = false;
    return true;
}

static void advise_salvage(const struct workspace *ws, const struct opening *opening)
{
    bool is_on_output = setup_is_on_output(workspace_setup(ws));
    AUTO_BUF struct buf options = {0};
    AUTO_BUF struct buf arguments = {0};
    if (!is_on_output)
        buf_opening_options(&options, ws->options.source);
    if (*ws->output || *ws->stage_parent)
        buf_option(&options, "stage", ws->stage.folder);
    buf_option(&options, "output", "PATH");
    buf_shell_word(&arguments, is_on_output ? ws->output : opening->source);
    buf_shell_options(&arguments, &options);
    if (!arguments.failed)
        error_append("`stfs commit --force %s` saves the edits that can still be read to a new "
                     "place, and names the rest",
                     arguments.data);
}

static bool replay(struct workspace *ws, const struct opening *opening)
{
    struct resuming resuming = {&ws->journal, &ws->draft, &ws->history, ws->options.trust_times};
    if (journal_resume(&resuming))
        return true;
    if (last_error()->code != EINVAL)
        return false;
    if (ws->options.salvage)
        return salvage(ws, resuming);
    advise_salvage(ws, opening);
    return false;
}

static bool resume_by_this_name(struct workspace *ws, const struct opening *opening)
{
    struct other_name other = {0};
    if (!*ws->output && !other_name_find(&other, &ws->stage, ws->model))
        return fail_keeping_edits(ws);
    if (other_name_has_own_shards(&other, ws->draft.source))
        return other_name_refuse(&other, &ws->stage, ws->model);
    if (!replay(ws, opening))
        return fail_keeping_edits(ws);
    if (other.has_other_folder && is_bound_to_folder(ws))
        return other_name_refuse(&other, &ws->stage, ws->model);
    bool is_noted = !*other.path && ws->stage.format == STAGE_FORMAT;
    return is_noted || ws->stage.read_only || stage_write_origin(&ws->stage) ||
           fail_keeping_edits(ws);
}

bool restage_edits(struct workspace *ws, const struct opening *opening)
{
    bool managing = opening->purpose == OPEN_TO_MANAGE;
    if (!resume_by_this_name(ws, opening))
        return false;
    bool switches = !managing && ws->draft.nested != opening->options.tree;
    if (switches && !switch_layout(ws))
        return false;
    if ((switches || ws->stage.format < STAGE_FORMAT) && !write_afresh(ws, opening))
        return fail_keeping_edits(ws);
    if (!ws->stage.read_only)
        steps_trim(ws);
    ws->standing.had_resumed = ws->standing.resumed = true;
    if (!managing)
        notice("resumed the edits staged in %s; `stfs status` lists them", ws->stage.folder);
    return true;
}
