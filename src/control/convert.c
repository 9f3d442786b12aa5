#include "control/convert.h"

#include "base/report.h"
#include "ops/commit.h"
#include "review/carrying.h"

bool convert_check_damage(struct workspace *ws, const struct request *request)
{
    if (!ws->options.read_only || ws->options.repair || request->repair)
        return true;
    workspace_lock_shared(ws);
    const size_t *faults = ws->draft.source->fault_counts;
    bool lacks_tensors = faults[FAULT_UNREPRESENTABLE];
    bool is_damaged = faults[FAULT_REPAIRABLE] && !request->force;
    workspace_unlock_shared(ws);
    if (!lacks_tensors && !is_damaged)
        return true;
    return FAIL(EINVAL, "%s %s; add -o repair to write a valid model from it", ws->model,
                lacks_tensors ? "has tensors that safetensors cannot hold" : "is damaged");
}

enum exit_status request_convert(struct workspace *ws, const struct request *request,
                                 struct commit_request how, struct buf *out)
{
    CLEANUP(cast_result_free) struct cast_result result = {.report.to = &dtypes[request->dtype]};
    AUTO_BUF struct buf saved = {0};
    if (!carrying_check_globs(ws, request->output, &request->carry))
        return exit_with(EXIT_USAGE);
    if (!convert_check_damage(ws, request))
        return exit_with(EXIT_BAD_SOURCE);
    how.output = request->output;
    how.shard_size = request->shard_size;
    how.umask = (mode_t)request->umask;
    how.carry = request->carry;
    how.accepted = request->accepted;
    how.cast = request->dtype ? &result : NULL;
    how.choice = (struct choice){&request->globs, &request->excepts};
    how.saved = &saved;
    if (!commit(ws, how))
        return exit_with(EXIT_EDITS_KEPT);
    if (request->json)
        buf_conversion_json(out, &saved, how.cast);
    else if (how.cast)
        buf_cast_report(out, &result.report, CAST_WRITTEN);
    if (how.cast)
        cast_report_warn(&result.report, CAST_WRITTEN);
    return EXIT_OK;
}
