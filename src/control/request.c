#include "control/request.h"

#include "base/report.h"
#include "commit/commit.h"
#include "commit/review.h"
#include "control/status.h"
#include "model/cast.h"
#include "model/discard.h"
#include "model/files.h"

static enum exit_status fail(enum exit_status status)
{
    notice_last_error();
    return status;
}

static bool review_now(struct review *review, struct workspace *ws)
{
    files_enter_gate_quietly(ws);
    bool ok = review_build(review, ws, review_destination(ws)) &&
              (!ws->frozen || ws->frozen_after_saving ||
               plan_add_problem(&review->plan, ".", ws->frozen_cause.message));
    workspace_leave_gate(ws);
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
        buf_status_text(out, plan);
    else
        buf_str(out, "nothing is staged\n");
    if (mounted)
        return plan->problems.count ? EXIT_FINDINGS : EXIT_OK;
    if (staged)
        notice("edits remain staged in %s; `stfs commit` saves them, a mount resumes them, and "
               "`stfs discard` drops them",
               ws->stage.folder);
    else if (ws->output_pending)
        notice("%s has not been written", ws->output);
    if (staged || ws->output_pending)
        return EXIT_EDITS_KEPT;
    /* A repair stages nothing, so this is the only trace of one that failed. */
    if (!ws->source->fault_counts[FAULT_REPAIRABLE])
        return EXIT_OK;
    notice("%s is damaged and has not been repaired; `stfs check` says how", ws->source->path);
    return EXIT_FINDINGS;
}

/* Whoever saves edits that were made some other time should see what they are. */
static void list_resumed_edits(struct workspace *ws, struct buf *out)
{
    workspace_lock_shared(ws);
    AUTO_PLAN struct plan plan = {0};
    if (ws->had_resumed && plan_build(&plan, ws) && !plan.problems.count)
        buf_status_text(out, &plan);
    workspace_unlock(ws);
}

/* An output that has been written keeps its shards. */
static bool check_shard_size(struct workspace *ws, const struct request *request)
{
    if (!request->output || !request->shard_size || request->shard_size == ws->options.shard_size)
        return true;
    workspace_lock_shared(ws);
    bool is_written = !ws->output_pending && str_eq(request->output, ws->output);
    workspace_unlock(ws);
    if (is_written)
        return FAIL(EINVAL, "%s has been written already; -o shard_size needs a new output",
                    request->output);
    return true;
}

static enum exit_status save(struct workspace *ws, const struct request *request, bool mounted,
                             struct buf *out)
{
    if (!check_shard_size(ws, request))
        return fail(EXIT_USAGE);
    list_resumed_edits(ws, out);
    if (commit(ws, (struct commit_request){.force = request->force,
                                           .last = !mounted,
                                           .backup = request->backup,
                                           .output = request->output,
                                           .shard_size = request->shard_size}))
        return EXIT_OK;
    buf_truncate(out, 0);
    if (!ws->options.read_only)
        error_append("the edits are kept%s",
                     request->verb == VERB_UNMOUNT ? ", and the mount stays up" : "");
    return fail(EXIT_EDITS_KEPT);
}

static enum exit_status fail_on_globs(const struct request *request)
{
    return fail(last_error()->code == ENOENT && request->globs.count ? EXIT_USAGE
                                                                     : EXIT_EDITS_KEPT);
}

static enum exit_status discard(struct workspace *ws, const struct request *request)
{
    bool ok = request->globs.count ? discard_matching(ws, &request->globs) : discard_all(ws);
    return ok ? EXIT_OK : fail_on_globs(request);
}

static enum exit_status cast(struct workspace *ws, const struct request *request, struct buf *out)
{
    struct cast_report report;
    const struct dtype *dtype = &dtypes[request->dtype];
    if (!cast_tensors(ws, dtype, &request->globs, &report)) {
        if (ws->options.read_only)
            error_append("to save a cast copy, mount it with -o output=PATH");
        return fail_on_globs(request);
    }
    buf_cast_report(out, &report);
    cast_report_warn(&report);
    return EXIT_OK;
}

static enum exit_status prepare_unmount(struct workspace *ws, const struct request *request,
                                        struct buf *out)
{
    workspace_enter_gate(ws);
    bool left_to_the_end = ws->frozen || (request->unattended && ws->resumed);
    workspace_leave_gate(ws);
    /* Unmounting is the only way on from there, and the daemon's last word says how it stands. */
    if (left_to_the_end && !request->output)
        return EXIT_OK;
    return request->discard ? discard(ws, request) : save(ws, request, true, out);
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
        return discard(ws, request);
    case VERB_CAST:
        return cast(ws, request, out);
    case VERB_UNMOUNT:
        return prepare_unmount(ws, request, out);
    case VERB_LOG:
    case VERB_UNDO:
    case VERB_REDO:
    case VERB_CONFIRM:
        break;
    }
    return EXIT_USAGE;
}
