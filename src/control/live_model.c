#include "control/live_model.h"

#include "base/report.h"
#include "review/hold.h"
#include "review/review.h"
#include "workspace/command.h"

struct narrowing {
    struct companions *companions;
    struct access access;
};

static bool narrow_by_companion(void *context, const char *path, const struct companion *found)
{
    struct narrowing *narrowing = context;
    char real[PATH_MAX];
    return found->fate != FATE_CARRIED || (companion_path(narrowing->companions, path, real) &&
                                           access_narrow_by_path(&narrowing->access, real));
}

/* .as/model shows every file as public, so the copy cannot tell by itself. */
static bool find_denied(struct review *review, mode_t *denied)
{
    struct narrowing narrowing = {&review->companions};
    if (!source_access(review->plan.source, &narrowing.access))
        return false;
    if (review->saves_files &&
        !companions_walk(&review->companions, "", narrow_by_companion, &narrowing))
        return false;
    mode_t mode = narrowing.access.mode;
    if (narrowing.access.group != ANY_GROUP)
        mode = mode_for_another_group(mode);
    *denied = (mode & S_IRGRP ? 0 : S_IRWXG) | (mode & S_IROTH ? 0 : S_IRWXO);
    return true;
}

static bool check_may_be_saved(struct workspace *ws, const struct request *request, mode_t *denied)
{
    AUTO_REVIEW struct review review = {0};
    struct destination to = {request->output, request->shard_size, .carry = request->carry};
    if (!review_build(&review, ws, to) || !hold_for_problems(&review.plan))
        return false;
    if (!request->force &&
        !hold_for_warnings(&review.plan, ws->options.accepted | request->accepted))
        return false;
    return find_denied(&review, denied);
}

/* It needs no gate, so that a reader does not wait for a commit. */
static bool describe(struct workspace *ws, mode_t denied, struct buf *out)
{
    AUTO_PLAN struct plan plan = {0};
    CLEANUP(layout_free) struct layout layout = {0};
    char output[PATH_MAX];
    workspace_lock_shared(ws);
    uint64_t version = ws->draft.generation;
    struct destination to = review_destination(ws);
    to.output = to.output ? memcpy(output, ws->output, sizeof output) : NULL;
    workspace_unlock_shared(ws);
    if (!plan_build(&plan, &ws->draft) || !review_lay_out(&plan, &layout, to) ||
        !hold_for_problems(&plan))
        return false;
    size_t begin = record_begin(out, "model");
    record_number(out, version);
    record_number(out, denied);
    record_word(out, layout_model_name(&layout));
    record_end(out, begin);
    return true;
}

static bool review_and_describe(struct workspace *ws, const struct request *request,
                                struct buf *out)
{
    mode_t denied;
    if (!command_begin(ws))
        return false;
    bool ok = check_may_be_saved(ws, request, &denied) && describe(ws, denied, out);
    command_end(ws);
    return ok || FAIL_IN("%s was not saved", request->output);
}

enum exit_status request_live_model(struct workspace *ws, const struct request *request,
                                    struct buf *out)
{
    if (request->output ? review_and_describe(ws, request, out) : describe(ws, 0, out))
        return EXIT_OK;
    notice_last_error();
    return EXIT_EDITS_KEPT;
}

bool live_model_parse(struct live_model *model, struct buf *answer)
{
    struct record record;
    if (!buf_ok(answer))
        return false;
    if (!answer->length || !record_open(&record, answer->data, answer->length - 1))
        return FAIL(EPROTO, "the daemon's answer is malformed");
    model->version = record_next_number(&record);
    model->denied = (mode_t)record_next_number(&record);
    return path_copy(model->name, record_next_word(&record));
}
