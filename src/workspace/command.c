#include "workspace/command.h"

#include "base/clock.h"
#include "base/report.h"
#include "workspace/files.h"
#include "workspace/internal.h"
#include "workspace/scratch.h"
#include "workspace/steps.h"

#define WRITER_PATIENCE SECOND

/* A file that has been removed is in nobody's way. */
static const struct node *find_writer(const struct workspace *ws)
{
    assert(thread_has_gate());
    VEC_EACH (writer, &ws->writers)
        if ((*writer)->node->parent)
            return (*writer)->node;
    return NULL;
}

static bool begin(struct workspace *ws, bool (*enter)(struct guard *guard))
{
    int64_t deadline = clock_steady() + WRITER_PATIENCE;
    while (enter(&ws->draft.guard)) {
        if (!find_writer(ws) || clock_steady() >= deadline) {
            steps_end(ws);
            return true;
        }
        workspace_leave_gate(ws);
        clock_sleep(MILLISECOND);
    }
    return FAIL(EINTR, "interrupted");
}

bool command_begin(struct workspace *ws)
{
    return begin(ws, gate_enter_unless_cancelled);
}

bool command_begin_looking(struct workspace *ws)
{
    return begin(ws, gate_borrow);
}

static bool lend_and_report(struct progress_sink *sink, uint64_t amount)
{
    gate_lend_if_wanted(&((struct lending *)sink)->ws->draft.guard);
    progress_divert(NULL);
    bool goes_on = progress_add(amount);
    progress_divert(sink);
    return goes_on;
}

void command_lend_gate(struct workspace *ws)
{
    ws->lending = (struct lending){{lend_and_report}, ws};
    progress_divert(&ws->lending.sink);
}

static void stop_lending(void)
{
    progress_divert(NULL);
}

void command_end(struct workspace *ws)
{
    stop_lending();
    workspace_leave_gate(ws);
}

bool command_check_no_writer(const struct workspace *ws)
{
    AUTO_ARENA struct arena arena = {0};
    const struct node *writer = find_writer(ws);
    if (!writer)
        return true;
    const char *path = node_path(writer, &arena);
    if (!path)
        return false;
    return FAIL(EBUSY, "%s is still open or mapped for writing; close it first", path);
}

bool command_check_may_edit(const struct workspace *ws)
{
    return workspace_check_writable(ws) && command_check_no_writer(ws);
}

bool command_apply(struct workspace *ws, struct change *change, const char *summary)
{
    stop_lending();
    if (!change_ok(change))
        return false;
    if (!change->effects.count)
        return true;
    /* A file that goes out of the user's reach under the new bytes can be synced only now. */
    VEC_EACH (effect, &change->effects)
        if (!expr_sync(effect->face.bytes))
            return false;
    if (!work_check_wanted())
        return false;
    change->kind = ws->options.history_limit ? CHANGE_NEW_STEP : CHANGE_UNKEPT;
    change->program = "stfs";
    change->summary = summary;
    change->announce = true;
    /* A merge may have brought in files of another model. */
    ws->stage.is_noted = false;
    if (!steps_apply(ws, change))
        return false;
    return stage_sync(&ws->stage) || FAIL_IN("the step was made, but may not survive power loss");
}

bool command_apply_undo(struct workspace *ws, struct change *change)
{
    stop_lending();
    change->announce = true;
    if (!scratch_rescue(ws, change) || !work_check_wanted() || !steps_apply(ws, change))
        return false;
    return stage_sync(&ws->stage) || FAIL_IN("it was done, but may not survive power loss");
}
