#include "control/live_model.h"

#include "base/report.h"
#include "control/convert.h"
#include "edit/cast_harm.h"
#include "edit/kept_change.h"
#include "review/hold.h"
#include "review/rules.h"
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

/* The reader sees only values, so it cannot tell that its cast undoes a merge. */
static bool review_rounding(struct plan *plan, const struct dtype *dtype)
{
    struct cast_harm harm = {plan, NULL, dtype};
    if (!cast_harm_measure(&harm))
        return false;
    return harm.kept >= LEAST_KEPT ||
           plan_warn(plan, WARNING_VALUES, ".",
                     "the cast to %s would round most of a merge's change away; choose a wider "
                     "dtype",
                     dtype->name);
}

static bool hold_for_saving(struct review *review, const struct request *request)
{
    struct plan *plan = &review->plan;
    if (request->dtype && !review_rounding(plan, &dtypes[request->dtype]))
        return false;
    return hold_for_warnings(plan, review->setup.options->accepted | request->accepted);
}

/* Appends the words of the answer that need an output. */
static bool describe_copy(struct workspace *ws, const struct request *request, struct buf *words)
{
    AUTO_REVIEW struct review review = {0};
    struct destination to = {request->output, request->shard_size, .carry = request->carry,
                             .former = review_destination(workspace_setup(ws)).former};
    mode_t denied;
    to.is_translated = container_of_name(to.output) == &gguf_container &&
                       !source_is_gguf(workspace_draft(ws)->source);
    if (!review_build(&review, ws, to) || !hold_for_problems(&review.plan))
        return false;
    if (!request->force && !hold_for_saving(&review, request))
        return false;
    if (!review_checksums(&review) || !find_denied(&review, &denied))
        return false;
    for (size_t i = 0; request->is_whole && i < review.plan.notices.count; i++)
        notice("%s", review.plan.notices.items[i]);
    record_number(words, denied);
    record_word(words, to.is_translated ? path_name(to.output) : layout_model_name(&review.layout));
    VEC_EACH (file, &review.carried)
        record_word(words, file->path);
    VEC_EACH (file, &review.plan.files)
        if (file->bytes && review.saves_files)
            record_word(words, file->path);
    return true;
}

/* It needs no gate, so that a reader does not wait for a commit. */
static bool describe(struct workspace *ws, const struct request *request, struct buf *out)
{
    AUTO_REVIEW struct review review = {0};
    if (!review_preview(&review, ws) || !hold_for_problems(&review.plan))
        return false;
    if (request->opening.verify && !review_checksums(&review))
        return false;
    size_t begin = record_begin(out, "model");
    record_number(out, review.plan.generation);
    record_word(out, layout_model_name(&review.layout));
    workspace_lock_shared(ws);
    record_number(out, draft_naming(workspace_draft(ws)).tree);
    workspace_unlock_shared(ws);
    if (request->output && !describe_copy(ws, request, out))
        return false;
    record_end(out, begin);
    return true;
}

static bool describe_in_gate(struct workspace *ws, const struct request *request, struct buf *out)
{
    if (!command_begin(ws))
        return false;
    bool ok = describe(ws, request, out);
    command_end(ws);
    return ok || FAIL_IN("%s was not saved", request->output);
}

enum exit_status request_live_model(struct workspace *ws, const struct request *request,
                                    struct buf *out)
{
    enum exit_status status = EXIT_EDITS_KEPT;
    if (!carrying_check_globs(ws, request->output, &request->carry))
        status = EXIT_USAGE;
    else if ((request->output || request->opening.verify) && !convert_check_damage(ws, request))
        status = EXIT_BAD_SOURCE;
    else if ((request->output ? describe_in_gate : describe)(ws, request, out))
        return EXIT_OK;
    buf_truncate(out, 0);
    notice_last_error();
    return status;
}

bool live_model_parse(struct live_model *model)
{
    struct buf *answer = &model->answer;
    struct record record;
    if (!buf_ok(answer))
        return false;
    if (!answer->length || !record_open(&record, answer->data, answer->length - 1))
        return FAIL(EPROTO, "the daemon's answer is malformed");
    model->version = record_next_number(&record);
    model->name = record_next_word(&record);
    model->tree = record_next_number(&record);
    if (!record_has_more(&record))
        return true;
    model->denied = (mode_t)record_next_number(&record);
    model->saved_as = record_next_word(&record);
    while (record_has_more(&record))
        if (!VEC_PUSH(&model->files, record_next_word(&record)))
            return false;
    return true;
}

void live_model_free(struct live_model *model)
{
    buf_free(&model->answer);
    free(model->files.items);
}
