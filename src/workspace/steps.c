#include "workspace/steps.h"

#include "base/clock.h"
#include "base/report.h"
#include "draft/roles.h"
#include "open/stage_note.h"
#include "workspace/files.h"
#include "workspace/internal.h"

#define PAUSE SECOND
/* The memory that the history may keep in use. */
#define WEIGHT_LIMIT (256 * MIB)

static bool forget_one(struct workspace *ws)
{
    if (history_is_empty(&ws->history) || ws->standing.frozen || !journal_forget(&ws->journal))
        return false;
    return history_forget_one(&ws->history);
}

static void forget_down_to(struct workspace *ws, uint64_t superseded)
{
    assert(thread_has_gate());
    struct error kept = *last_error();
    struct staged_store *store = &ws->journal.staged_files;
    while (store->superseded > superseded || ws->history.weight > WEIGHT_LIMIT)
        if (!forget_one(ws))
            break;
    if (!ws->standing.frozen)
        staged_collect(store);
    *last_error() = kept;
}

void steps_trim(struct workspace *ws)
{
    const struct staged_store *store = &ws->journal.staged_files;
    /* An undo takes no more room, so it must cost no steps. The next step frees what it undid. */
    bool keeps_redo = ws->history.undone.count && ws->options.history_limit;
    uint64_t limit = keeps_redo ? UINT64_MAX : ws->options.history_limit;
    if (store->unused || store->superseded > limit || ws->history.weight > WEIGHT_LIMIT)
        forget_down_to(ws, limit);
}

void steps_give_way(struct workspace *ws, uint64_t size)
{
    uint64_t superseded = ws->journal.staged_files.superseded;
    forget_down_to(ws, superseded - min_u64(size, superseded));
}

bool steps_make_room(struct workspace *ws)
{
    uint64_t before = ws->journal.staged_files.superseded;
    if (last_error()->code != ENOSPC && last_error()->code != EDQUOT)
        return false;
    steps_give_way(ws, 1);
    return ws->journal.staged_files.superseded < before;
}

bool steps_apply(struct workspace *ws, struct change *change)
{
    if (!workspace_check_writable(ws) || !change_ok(change))
        return false;
    /* rsync and make go by times, and must notice old bytes that come to a path too. */
    if (change->announce)
        change_touch(change);
    struct journal_head head = workspace_head(ws);
    /* An undo must not lose the very steps that it is about to take back. */
    while (!journal_append(&ws->journal, &head, ws->draft.source, change))
        if (change->kind == CHANGE_UNDO_REDO || !steps_make_room(ws))
            return false;
    uint64_t generation = ws->draft.generation;
    if (!history_apply(&ws->history, &ws->draft, change))
        return workspace_freeze(ws);
    if (ws->draft.generation != generation && change->kind != CHANGE_QUIET)
        ws->standing.resumed = false;
    stage_note_update(workspace_setup(ws), &ws->journal, ws->draft.source);
    steps_trim(ws);
    return true;
}

static bool has_paused(const struct workspace *ws)
{
    return !ws->writers.count && clock_steady() - ws->step.last_activity >= PAUSE;
}

static bool continues_step(const struct workspace *ws, pid_t process)
{
    return ws->step.open && ws->step.process.id == process && !has_paused(ws);
}

struct process steps_caller(const struct workspace *ws)
{
    /* Asking the kernel takes longer than most edits do. */
    return continues_step(ws, work_caller()) ? ws->step.process : process_of_thread(work_caller());
}

static enum change_kind kind_of_edit(const struct workspace *ws, const struct process *process,
                                     enum reach reach)
{
    bool touches_model = reach != REACH_NONE;
    if (!ws->options.history_limit)
        return touches_model ? CHANGE_UNKEPT : CHANGE_QUIET;
    if (continues_step(ws, process->id))
        return CHANGE_SAME_STEP;
    return touches_model ? CHANGE_NEW_STEP : CHANGE_ASIDE;
}

bool steps_apply_edit(struct workspace *ws, struct change *change, const struct process *process)
{
    if (!change->effects.count)
        return change_ok(change);
    change->kind = kind_of_edit(ws, process, change_reach(change, &ws->draft));
    change->program = process->name;
    if (!steps_apply(ws, change))
        return false;
    if (change->kind == CHANGE_NEW_STEP || change->kind == CHANGE_SAME_STEP) {
        ws->step.open = true;
        ws->step.process = *process;
        ws->step.last_activity = clock_steady();
    }
    return true;
}

bool steps_apply_quietly(struct workspace *ws, struct change *change)
{
    change->kind = CHANGE_QUIET;
    return change->effects.count ? steps_apply(ws, change) : change_ok(change);
}

bool steps_apply_losses(struct workspace *ws, struct change *change, size_t losses)
{
    assert(ws->standing.is_salvaged);
    ws->standing.losses += losses;
    change->kind = CHANGE_QUIET;
    return change_ok(change) && history_apply(&ws->history, &ws->draft, change);
}

bool steps_cover(const struct workspace *ws, const struct node *node, const struct process *process)
{
    AUTO_BUF struct buf path = {0};
    buf_node_path(&path, node);
    enum change_kind kind = kind_of_edit(ws, process, node_reach(&ws->draft, node));
    return buf_ok(&path) && history_covers(&ws->history, kind, path.data);
}

void steps_end(struct workspace *ws)
{
    ws->step.open = false;
    ended_tie_free(&ws->ended_tie);
    VEC_EACH (writer, &ws->writers)
        expr_seal((*writer)->node->face.bytes);
}

void steps_end_if_paused(struct workspace *ws)
{
    if (has_paused(ws))
        ws->step.open = false;
}

void steps_begin_pause(struct workspace *ws)
{
    ws->step.last_activity = clock_steady();
}
