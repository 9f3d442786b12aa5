#include "control/unmount.h"

#include "ops/commit.h"
#include "ops/status/report.h"
#include "ops/status/status.h"
#include "ops/verbs.h"
#include "review/hold.h"

enum exit_status find_resumed(struct workspace *ws, const struct request *request, struct buf *out)
{
    AUTO_REVIEW struct review review = {0};
    const struct plan *plan = &review.plan;
    if (!workspace_await_gate(ws))
        return exit_with(EXIT_EDITS_KEPT);
    bool may_overwrite = workspace_standing(ws)->resumed &&
                         !setup_awaits_output(workspace_setup(ws)) &&
                         !workspace_standing(ws)->frozen;
    workspace_leave_gate(ws);
    /* The commit itself says what is in its way. */
    if (!may_overwrite || !review_now(&review, ws) || !plan_has_changes(plan) ||
        plan->problems.count ||
        hold_kinds(plan, workspace_options(ws)->accepted | request->accepted))
        return EXIT_OK;
    if (!request->json)
        buf_status_text(out, plan, request->fold);
    return EXIT_FINDINGS;
}

enum exit_status prepare_unmount(struct workspace *ws, const struct request *request,
                                 struct buf *out)
{
    workspace_enter_gate(ws);
    bool left_to_the_end = workspace_standing(ws)->frozen || request->keep ||
                           (request->unattended && workspace_standing(ws)->resumed);
    workspace_leave_gate(ws);
    /* Unmounting is the only way on from there, and the daemon's last word says how it stands. */
    if (left_to_the_end && !request->output) {
        if (request->json)
            buf_saved_json(out, NULL, NULL);
        return EXIT_OK;
    }
    AUTO_BUF struct buf unsaid = {0};
    if (request->discard)
        return verb_run(&discard_command, ws, request, request->json ? out : &unsaid);
    return save_edits(ws, request, true, out);
}
