#include "ops/undo.h"

#include "base/report.h"
#include "draft/undo_effects.h"
#include "workspace/command.h"
#include "workspace/scratch.h"
#include "workspace/steps.h"

void step_log_free(struct step_log *log)
{
    free(log->done.items);
    free(log->undone.items);
    arena_free(&log->arena);
}

static const struct step *step_numbered(const struct history *history, uint64_t number)
{
    uint64_t last = history_last_number(history);
    if (number <= last)
        return &history->done.items[history->done.count - 1 - (last - number)];
    return &history->undone.items[history->undone.count - (number - last)];
}

/* Lists the `count` steps that follow the step `after`. */
static bool list_steps(const struct workspace *ws, uint64_t after, uint64_t count,
                       listed_steps *list, struct arena *arena)
{
    AUTO_BUF struct buf summary = {0};
    for (uint64_t number = after + 1; number <= after + count; number++) {
        const struct step *step = step_numbered(&ws->history, number);
        buf_truncate(&summary, 0);
        buf_step_summary(&summary, step, &ws->draft);
        if (!buf_ok(&summary))
            return false;
        struct listed_step listed = {number, arena_strdup(arena, step->program),
                                     arena_strdup(arena, summary.data)};
        if (!listed.program || !listed.summary || !VEC_PUSH(list, listed))
            return false;
    }
    return true;
}

bool undo_list(struct workspace *ws, struct step_log *log)
{
    const struct history *history = &ws->history;
    if (!command_begin(ws))
        return false;
    log->forgotten = history->forgotten;
    bool ok =
        list_steps(ws, history->forgotten, history_undoable(history), &log->done, &log->arena);
    if (ok)
        ok = list_steps(ws, history_last_number(history), history->undone.count, &log->undone,
                        &log->arena);
    command_end(ws);
    return ok;
}

static bool fail_as_too_far_back(const struct workspace *ws)
{
    const struct history *history = &ws->history;
    size_t kept = history_undoable(history);
    if (kept)
        error_set(EINVAL, "only %zu step%s can be undone", kept, plural(kept));
    else
        error_set(EINVAL, "there is no step to undo");
    error_blame(ERROR_REQUEST);
    if (!history->forgotten)
        return false;
    return FAIL_HINT("%s; `stfs discard` still restores any tensor as the source has it",
                     ws->options.history_limit
                         ? "the history has given up the earlier ones to stay within its bound"
                         : "the history is off");
}

static bool count_steps(const struct workspace *ws, struct undo_request *undo)
{
    const struct history *history = &ws->history;
    uint64_t last = history_last_number(history);
    size_t undone = history->undone.count;
    if (undo->direction == EFFECT_REDO) {
        if (!undone)
            return REFUSE("there is no undone step to redo");
        return undo->count <= undone ||
               REFUSE("only %zu step%s can be redone", undone, plural(undone));
    }
    if (undo->has_to_step) {
        if (undo->to_step > last)
            return REFUSE("there is no step %" PRIu64 " to go back to; `stfs log` lists them",
                          undo->to_step);
        undo->count = last - undo->to_step;
    }
    return undo->count <= history_undoable(history) || fail_as_too_far_back(ws);
}

static bool undo_in_gate(struct workspace *ws, struct undo_request undo, struct step_log *moved)
{
    AUTO_CHANGE struct change change = {.announce = true};
    if (!count_steps(ws, &undo))
        return false;
    if (!undo.count)
        return true;
    bool undoing = undo.direction == EFFECT_UNDO;
    uint64_t after = history_last_number(&ws->history) - (undoing ? undo.count : 0);
    if (!list_steps(ws, after, undo.count, undoing ? &moved->undone : &moved->done, &moved->arena))
        return false;
    if (!command_check_may_edit(ws))
        return false;
    if (!undo_effects(&change, &ws->history, &ws->draft, undo.direction, undo.count))
        return false;
    if (undo.dry_run)
        return true;
    if (!scratch_rescue(ws, &change))
        return false;
    if (work_is_cancelled())
        return FAIL(EINTR, "interrupted");
    if (!steps_apply(ws, &change))
        return false;
    return stage_sync(&ws->stage) || FAIL_IN("it was done, but may not survive power loss");
}

bool undo_or_redo(struct workspace *ws, struct undo_request undo, struct step_log *moved)
{
    if (!command_begin(ws))
        return false;
    bool ok = undo_in_gate(ws, undo, moved);
    command_end(ws);
    return ok;
}
