#include "control/request.h"

#include "base/report.h"
#include "commit/commit.h"
#include "control/convert.h"
#include "control/live_model.h"
#include "control/merge.h"
#include "control/results.h"
#include "control/status.h"
#include "control/surgery.h"
#include "review/hold.h"
#include "review/review.h"
#include "workspace/command.h"

static enum exit_status fail(enum exit_status status)
{
    notice_last_error();
    return status;
}

static bool review_now(struct review *review, struct workspace *ws)
{
    if (!command_begin(ws))
        return false;
    bool ok = review_build(review, ws, review_destination(workspace_setup(ws)));
    if (ok && ws->frozen && !ws->frozen_after_saving)
        ok = plan_add_problem(&review->plan, ".", ws->frozen_cause.message);
    command_end(ws);
    return ok;
}

static enum exit_status status(struct workspace *ws, const struct request *request, bool mounted,
                               struct buf *out)
{
    AUTO_REVIEW struct review review = {0};
    const struct plan *plan = &review.plan;
    if (!review_now(&review, ws))
        return fail(EXIT_EDITS_KEPT);
    bool staged = plan_has_changes(plan) || plan->problems.count || plan->scratch.count;
    if (request->json)
        buf_status_json(out, plan);
    else if (staged)
        buf_status_text(out, plan, request->fold);
    else
        buf_str(out, "nothing is staged\n");
    if (!request->json)
        buf_status_hold(out, hold_kinds(plan, ws->options.accepted));
    if (mounted)
        return plan->problems.count ? EXIT_FINDINGS : EXIT_OK;
    if (staged)
        notice("edits remain staged in %s; `stfs commit` saves them, a mount resumes them, and "
               "`stfs discard` drops them",
               ws->stage.folder);
    else if (ws->output_pending)
        notice("%s has not been written", ws->output);
    else if (!request->json && !ws->options.output && !ws->options.stage)
        notice("if its mount had -o output= or -o stage=, ask again with that option");
    if (staged || ws->output_pending)
        return EXIT_EDITS_KEPT;
    /* A repair stages nothing, so this is the only trace of one that failed. */
    if (!ws->draft.source->fault_counts[FAULT_REPAIRABLE])
        return EXIT_OK;
    notice("%s is damaged and has not been repaired; `stfs check` says how",
           ws->draft.source->path);
    return EXIT_FINDINGS;
}

/* Whoever saves edits that were made some other time should see what they are. */
static void list_resumed_edits(struct workspace *ws, bool fold, struct buf *out)
{
    AUTO_PLAN struct plan plan = {0};
    if (!workspace_await_gate(ws))
        return;
    if (ws->had_resumed && plan_build(&plan, &ws->draft) && !plan.problems.count)
        buf_status_text(out, &plan, fold);
    workspace_leave_gate(ws);
}

/* An output that has been written keeps its shards. */
static bool check_shard_size(struct workspace *ws, const struct request *request)
{
    if (!request->output || !request->shard_size || request->shard_size == ws->options.shard_size)
        return true;
    workspace_lock_shared(ws);
    bool is_written = !ws->output_pending && str_eq(request->output, ws->output);
    workspace_unlock_shared(ws);
    if (is_written)
        return FAIL(EINVAL, "%s has been written already; -o shard_size needs a new output",
                    request->output);
    return true;
}

static enum exit_status save(struct workspace *ws, const struct request *request, bool mounted,
                             struct buf *out)
{
    if (!check_shard_size(ws, request) ||
        !carrying_check_globs(ws, request->output, &request->carry))
        return fail(EXIT_USAGE);
    AUTO_BUF struct buf saved = {0};
    if (!request->json && !request->has_seen_edits)
        list_resumed_edits(ws, request->fold, out);
    if (commit(ws, (struct commit_request){.force = request->force,
                                           .last = !mounted,
                                           .ends_mount = request->verb == VERB_UNMOUNT,
                                           .backup = request->backup,
                                           .in_place = request->in_place,
                                           .output = request->output,
                                           .shard_size = request->shard_size,
                                           .carry = request->carry,
                                           .accepted = request->accepted,
                                           .saved = &saved})) {
        if (request->json)
            buf_saved_json(out, &saved);
        return EXIT_OK;
    }
    buf_truncate(out, 0);
    if (!ws->options.read_only)
        error_append("the edits are kept%s",
                     request->verb == VERB_UNMOUNT ? ", and the mount stays up" : "");
    return fail(EXIT_EDITS_KEPT);
}

static struct choice choice_of(const struct request *request)
{
    return (struct choice){&request->globs, &request->excepts, request->dry_run};
}

static enum exit_status fail_on_choice(const struct choice *choice)
{
    bool matches_nothing = last_error()->code == ENOENT && !choice_is_everything(choice);
    return fail(matches_nothing ? EXIT_USAGE : EXIT_EDITS_KEPT);
}

static enum exit_status discard(struct workspace *ws, const struct request *request,
                                struct buf *out)
{
    CLEANUP(discard_result_free) struct discard_result result = {0};
    struct choice choice = choice_of(request);
    if (!discard_edits(ws, &choice, &result))
        return fail_on_choice(&choice);
    buf_discard_result(out, request, &result);
    return EXIT_OK;
}

static enum exit_status cast(struct workspace *ws, const struct request *request, struct buf *out)
{
    CLEANUP(cast_result_free) struct cast_result result = {.report.to = &dtypes[request->dtype]};
    struct choice choice = choice_of(request);
    if (!cast_tensors(ws, &choice, &result)) {
        if (ws->options.read_only)
            error_append("to save a cast copy, mount it with -o output=PATH");
        return fail_on_choice(&choice);
    }
    buf_cast_result(out, request, &result);
    cast_report_warn(&result.report, request->dry_run ? CAST_ONLY_TRIED : CAST_STAGED);
    return EXIT_OK;
}

static enum exit_status list_steps(struct workspace *ws, const struct request *request,
                                   struct buf *out)
{
    CLEANUP(step_log_free) struct step_log log = {0};
    if (!undo_list(ws, &log))
        return fail(EXIT_EDITS_KEPT);
    buf_step_log(out, request, &log);
    return EXIT_OK;
}

static enum exit_status undo(struct workspace *ws, const struct request *request, struct buf *out)
{
    CLEANUP(step_log_free) struct step_log moved = {0};
    struct undo_request undo = {request->verb == VERB_UNDO ? EFFECT_UNDO : EFFECT_REDO,
                                request->count, request->has_to_step, request->to_step,
                                request->dry_run};
    if (!undo_or_redo(ws, undo, &moved))
        return fail(last_error()->code == ERANGE ? EXIT_USAGE : EXIT_EDITS_KEPT);
    buf_undo_result(out, request, &moved);
    return EXIT_OK;
}

static enum exit_status find_resumed(struct workspace *ws, const struct request *request,
                                     struct buf *out)
{
    AUTO_REVIEW struct review review = {0};
    const struct plan *plan = &review.plan;
    if (!workspace_await_gate(ws))
        return fail(EXIT_EDITS_KEPT);
    bool may_overwrite = ws->resumed && !ws->output_pending && !ws->frozen;
    workspace_leave_gate(ws);
    /* The commit itself says what is in its way. */
    if (!may_overwrite || !review_now(&review, ws) || !plan_has_changes(plan) ||
        plan->problems.count || hold_kinds(plan, ws->options.accepted | request->accepted))
        return EXIT_OK;
    if (!request->json)
        buf_status_text(out, plan, request->fold);
    return EXIT_FINDINGS;
}

static enum exit_status prepare_unmount(struct workspace *ws, const struct request *request,
                                        struct buf *out)
{
    workspace_enter_gate(ws);
    bool left_to_the_end = ws->frozen || request->keep || (request->unattended && ws->resumed);
    workspace_leave_gate(ws);
    /* Unmounting is the only way on from there, and the daemon's last word says how it stands. */
    if (left_to_the_end && !request->output) {
        if (request->json)
            buf_saved_json(out, &(struct buf){0});
        return EXIT_OK;
    }
    AUTO_BUF struct buf unsaid = {0};
    if (request->discard)
        return discard(ws, request, request->json ? out : &unsaid);
    return save(ws, request, true, out);
}

enum exit_status request_run(struct workspace *ws, const struct request *request, bool mounted,
                             struct buf *out)
{
    switch (request->verb) {
    case VERB_STATUS:
        return status(ws, request, mounted, out);
    case VERB_COMMIT:
        return save(ws, request, mounted, out);
    case VERB_DISCARD:
        return discard(ws, request, out);
    case VERB_CAST:
        return cast(ws, request, out);
    case VERB_SET:
        return run_set(ws, request, out);
    case VERB_RENAME:
        return run_rename(ws, request, out);
    case VERB_MERGE:
        return request_merge(ws, request, out);
    case VERB_UNMOUNT:
        return prepare_unmount(ws, request, out);
    case VERB_RESUMED:
        return find_resumed(ws, request, out);
    case VERB_LOG:
        return list_steps(ws, request, out);
    case VERB_UNDO:
    case VERB_REDO:
        return undo(ws, request, out);
    case VERB_CONVERT:
        return request_convert(ws, request, out);
    case VERB_LIVE_MODEL:
        return request_live_model(ws, request, out);
    case VERB_CONFIRM:
        break;
    }
    return EXIT_USAGE;
}
