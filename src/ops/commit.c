#include "ops/commit.h"

#include "base/json_writer.h"
#include "commit/commit.h"
#include "format/gguf/gguf.h"
#include "open/other_stages.h"
#include "ops/status/report.h"
#include "review/carrying.h"
#include "review/salvage.h"

void buf_saved_json(struct buf *out, const char *path, const struct cast_result *cast)
{
    json_begin_object(out, NULL);
    json_put_text(out, "saved", path);
    if (cast)
        json_put_cast(out, cast);
    json_end_line(out);
}

/* Whoever saves edits that were made some other time should see what they are. */
static void list_resumed_edits(struct workspace *ws, folding fold, struct buf *out)
{
    AUTO_PLAN struct plan plan = {0};
    if (!workspace_await_gate(ws))
        return;
    if (workspace_standing(ws)->had_resumed && plan_build(&plan, workspace_draft(ws)) &&
        !plan.problems.count)
        buf_status_text(out, &plan, fold);
    workspace_leave_gate(ws);
}

/* An output that has been written keeps its shards. */
static bool check_shard_size(struct workspace *ws, const struct request *request)
{
    if (!request->output || !request->shard_size ||
        request->shard_size == workspace_options(ws)->shard_size)
        return true;
    workspace_lock_shared(ws);
    struct setup setup = workspace_setup(ws);
    bool is_written = setup_is_on_output(setup) && setup_has_output(setup, request->output);
    workspace_unlock_shared(ws);
    if (is_written)
        return FAIL(EINVAL, "%s has been written already; -o shard_size needs a new output",
                    request->output);
    return true;
}

bool check_saving(struct workspace *ws, const struct request *request)
{
    AUTO_GLIMPSE struct glimpse now;
    workspace_glimpse(ws, &now);
    return gguf_check_output(now.source, request->output) && check_shard_size(ws, request) &&
           carrying_check_globs(ws, request->output, &request->carry);
}

bool commit_edits(struct workspace *ws, const struct request *request, bool ends_mount,
                  struct buf *out, struct buf *saved)
{
    if (!request->json && !request->has_seen_edits)
        list_resumed_edits(ws, request->fold, out);
    if (commit(ws, (struct commit_request){.force = request->force,
                                           .last = !request->on_mount,
                                           .ends_mount = ends_mount,
                                           .backup = request->backup,
                                           .in_place = request->in_place,
                                           .output = request->output,
                                           .shard_size = request->shard_size,
                                           .carry = request->carry,
                                           .accepted = request->accepted,
                                           .saved = saved}))
        return true;
    if (!workspace_options(ws)->read_only)
        error_append("the edits are kept%s", ends_mount ? ", and the mount stays up" : "");
    return false;
}

enum exit_status save_edits(struct workspace *ws, const struct request *request, bool ends_mount,
                            struct buf *out)
{
    AUTO_BUF struct buf saved = {0};
    if (!check_saving(ws, request))
        return exit_with(EXIT_USAGE);
    if (!commit_edits(ws, request, ends_mount, out, &saved)) {
        buf_truncate(out, 0);
        return exit_with(EXIT_EDITS_KEPT);
    }
    out->failed |= request->json && saved.failed;
    if (request->json)
        buf_saved_json(out, saved.data, NULL);
    return EXIT_OK;
}

/* Whoever commits means the edits that there are, and has only left out their options. */
static bool check_saves_something(const struct workspace *ws)
{
    bool has_work = workspace_has_journal(ws) || setup_awaits_output(workspace_setup(ws)) ||
                    workspace_source(ws)->fault_counts[FAULT_REPAIRABLE];
    AUTO_OTHER_STAGES struct other_stages stages = {0};
    struct stage_query query = {workspace_source(ws), workspace_setup(ws), .looks_around = true,
                                .wants_sequels = true};
    if (has_work)
        return true;
    if (!other_stages_find(&stages, query))
        return false;
    VEC_EACH (stage, &stages.found)
        if (stage->relation != STAGE_OF_MERGE)
            return FAIL(ENOENT,
                        "nothing was saved, since the edits in %s need other arguments; `stfs "
                        "commit %s` saves them",
                        stage->folder, stage->target);
    return !workspace_standing(ws)->has_edits_elsewhere ||
           FAIL(ENOENT, "nothing was saved, since those edits need other arguments");
}

static bool ready_source(struct workspace *ws, const struct request *request)
{
    return workspace_standing(ws)->is_salvaged ? salvage_drop_problems(ws, request->output)
                                               : check_saves_something(ws);
}

static enum exit_status answer(struct workspace *ws, const struct request *request, struct buf *out)
{
    if (!request->on_mount && !ready_source(ws, request))
        return exit_with(EXIT_EDITS_KEPT);
    return save_edits(ws, request, false, out);
}

const struct command commit_command = {
    .name = "commit",
    .synopsis = "commit [--json] [--force] TARGET [-o OPTIONS]",
    .summary = "Save the staged edits without unmounting.",
    .help = TARGET_HELP
    "  --force              commit even if every tensor was removed; with output=, also if\n"
    "                       the source was touched since the edits were staged, or to save\n"
    "                       what can be read of a damaged stage\n"
    "  -o output=PATH       save there instead, now and from now on; the source stays\n" SAVING_HELP
        FOLD_HELP "\nExample:\n"
    "  stfs commit mnt -o output=/big/disk/edited.safetensors\n",
    .min_operands = 1,
    .max_operands = 1,
    .family = FAMILY_SAVE,
    .flags = "--force --json --fold --no-fold",
    .answer = answer,
};
