#include "ops/status/status.h"

#include "base/report.h"
#include "ops/command.h"
#include "ops/status/report.h"
#include "review/hold.h"
#include "workspace/command.h"

bool review_now(struct review *review, struct workspace *ws)
{
    if (!command_begin_looking(ws))
        return false;
    struct destination to = review_destination(workspace_setup(ws));
    to.value_check = CHECK_SOME;
    bool ok = review_build(review, ws, to);
    const struct standing *standing = workspace_standing(ws);
    if (ok && standing->frozen && !standing->frozen_after_saving)
        ok = plan_add_problem(&review->plan, ".", "%s", standing->frozen_cause.message);
    command_end(ws);
    return ok;
}

static enum exit_status status(struct workspace *ws, const struct request *request, struct buf *out)
{
    AUTO_REVIEW struct review review = {0};
    const struct plan *plan = &review.plan;
    if (!review_now(&review, ws))
        return exit_with(EXIT_EDITS_KEPT);
    bool staged = plan_has_changes(plan) || plan->problems.count || plan->scratch.count;
    if (request->json)
        buf_status_json(out, plan);
    else if (staged)
        buf_status_text(out, plan, request->fold);
    else
        buf_str(out, "nothing is staged\n");
    if (!request->json)
        buf_status_hold(out, hold_kinds(plan, workspace_options(ws)->accepted));
    if (request->on_mount)
        return plan->problems.count ? EXIT_FINDINGS : EXIT_OK;
    struct setup setup = workspace_setup(ws);
    if (staged)
        notice("edits remain staged in %s; `stfs commit` saves them, a mount resumes them, and "
               "`stfs discard` drops them",
               setup.stage->folder);
    else if (setup_awaits_output(setup))
        notice("%s has not been written", setup.output);
    else if (!request->json && !setup.options->output && !setup.options->stage)
        notice("if its mount had -o output= or -o stage=, ask again with that option");
    if (staged || setup_awaits_output(setup))
        return EXIT_EDITS_KEPT;
    /* A repair stages nothing, so this is the only trace of one that failed. */
    if (!plan->source->fault_counts[FAULT_REPAIRABLE])
        return EXIT_OK;
    notice("%s is damaged and has not been repaired; `stfs check` says how", plan->source->path);
    return EXIT_FINDINGS;
}

const struct command status_command = {
    .name = "status",
    .synopsis = "status [--json] [--fold] TARGET",
    .summary = "List the staged changes, and the problems that would block a commit.",
    .help = TARGET_HELP
    "Exits 1 if a mount has problems, and 5 if an unmounted SOURCE still has staged "
    "edits.\n" FOLD_HELP "\nExample:\n"
    "  fusermount3 -u mnt && stfs status model.safetensors   # waits; 0 if it was saved\n",
    .min_operands = 1,
    .max_operands = 1,
    .family = FAMILY_EDIT,
    .flags = "--json --fold --no-fold",
    .answer = status,
};
