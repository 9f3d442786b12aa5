#include "control/convert.h"

#include "ops/commit.h"
#include "review/carrying.h"

bool convert_check_damage(struct workspace *ws, const struct request *request)
{
    AUTO_GLIMPSE struct glimpse now;
    workspace_glimpse(ws, &now);
    if (!now.setup.options->read_only || now.setup.options->repair || request->repair)
        return true;
    bool lacks_tensors = now.source->fault_counts[FAULT_UNREPRESENTABLE];
    bool is_damaged = now.source->fault_counts[FAULT_REPAIRABLE] && !request->force;
    if (!lacks_tensors && !is_damaged)
        return true;
    return FAIL(EINVAL, "%s %s; add -o repair to write a valid model from it", now.setup.model,
                lacks_tensors ? "has tensors that safetensors cannot hold" : "is damaged");
}

/* It copies the original, or without one the workspace. */
static enum exit_status convert(struct workspace *ws, const struct original *original,
                                const struct request *request, struct last_step last,
                                struct buf *out)
{
    CLEANUP(cast_result_free) struct cast_result result = {.report.to = &dtypes[request->dtype]};
    struct destination to = {request->output, request->shard_size, .carry = request->carry,
                             .cast = request->dtype ? &result : NULL,
                             .choice = {&request->globs, &request->excepts}};
    struct copy_request how = {to, request->accepted, (mode_t)request->umask, last};
    if (!(original ? copy_source(original->setup, original->source, how) : copy_workspace(ws, how)))
        return exit_with(EXIT_EDITS_KEPT);
    if (request->json)
        buf_saved_json(out, request->output, to.cast);
    else if (to.cast)
        buf_cast_report(out, &result.report, CAST_WRITTEN);
    if (to.cast)
        cast_report_warn(&result.report, CAST_WRITTEN);
    return EXIT_OK;
}

enum exit_status request_convert(struct workspace *ws, const struct request *request,
                                 struct buf *out)
{
    if (!carrying_check_globs(ws, request->output, &request->carry))
        return exit_with(EXIT_USAGE);
    if (!convert_check_damage(ws, request))
        return exit_with(EXIT_BAD_SOURCE);
    return convert(ws, NULL, request, (struct last_step){0}, out);
}

enum exit_status convert_original(const struct original *original, const struct request *request,
                                  struct last_step last, struct buf *out)
{
    if (!carrying_check(original->setup, original->source, request->output, &request->carry))
        return exit_with(EXIT_USAGE);
    return convert(NULL, original, request, last, out);
}
