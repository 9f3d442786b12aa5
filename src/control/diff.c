#include "control/diff.h"

#include "draft/globs.h"
#include "format/quant_summary.h"
#include "layout/model.h"
#include "listing/differences.h"
#include "review/hold.h"
#include "review/review.h"
#include "workspace/command.h"
#include "workspace/readers.h"

static void differences_free(struct differences *found)
{
    comparison_free(&found->by_name);
    comparison_free(&found->net);
}

/* A tie is an entry of the metadata, so the GLOBs choose among its keys too. */
static bool choose(struct model *chosen, const struct model *model, struct globs *globs)
{
    if (!model_derive(chosen, model))
        return false;
    chosen->lost.count = 0;
    VEC_EACH (tensor, &model->tensors)
        if (globs_match(globs, tensor->name) && !model_add(chosen, *tensor))
            return false;
    VEC_EACH (name, &model->lost)
        if (globs_match(globs, *name) && !VEC_PUSH(&chosen->lost, *name))
            return false;
    VEC_EACH (pair, &model->metadata.pairs)
        if (globs_match(globs, pair->key) && !metadata_put(&chosen->metadata, *pair))
            return false;
    return true;
}

static enum exit_status diff_chosen(const struct model *before, const struct model *after,
                                    const struct model *all_before, const struct request *request,
                                    struct buf *out)
{
    CLEANUP(differences_free)
    struct differences found = {all_before, .is_sorted = request_argument(request, DIFF_SORT),
                                .depth = request->depth, .width = (size_t)request->width};
    if (!compare_models(&found.by_name, before, after))
        return exit_with(EXIT_BAD_SOURCE);
    if (found.is_sorted)
        comparison_sort(&found.by_name);
    if (!compare_with_moves(&found.net, &found.by_name, before, after))
        return exit_with(EXIT_BAD_SOURCE);
    if (request->json)
        buf_differences_json(out, &found);
    else
        buf_differences_text(out, &found, request->fold);
    return comparison_is_empty(&found.by_name) ? EXIT_OK : EXIT_FINDINGS;
}

enum exit_status diff_models(const struct model *before, const struct model *after,
                             const struct source *source, const struct request *request,
                             struct buf *out)
{
    if (!request->globs.count && !request->excepts.count)
        return diff_chosen(before, after, before, request, out);
    AUTO_GLOBS struct globs globs;
    AUTO_MODEL struct model first = {0};
    AUTO_MODEL struct model second = {0};
    if (!globs_init(&globs, &request->globs, &request->excepts, source) ||
        !choose(&first, before, &globs) || !choose(&second, after, &globs) ||
        !globs_check_used(&globs))
        return exit_with(EXIT_BAD_SOURCE);
    return diff_chosen(&first, &second, before, request, out);
}

/* Pinned bytes outlast an undo or a commit, so edits need not wait for the comparison. */
static bool pin_preview(struct review *review, struct workspace *ws)
{
    if (!command_begin(ws))
        return false;
    bool is_built = review_preview(review, ws);
    for (size_t i = 0; is_built && i < review->plan.tensors.count; i++)
        expr_pin(review->plan.tensors.items[i].bytes);
    command_end(ws);
    return is_built;
}

static enum exit_status diff_preview(struct review *review, const struct request *request,
                                     struct buf *out)
{
    const char *before = request_argument(request, DIFF_BEFORE);
    const char *path = before ? before : request_argument(request, DIFF_AFTER);
    AUTO_MODEL struct model own = {0};
    if (!path)
        return exit_refusing("no other model was named");
    if (!hold_for_problems(&review->plan)) {
        error_prefix("the edits do not make a valid model yet");
        return exit_with(EXIT_BAD_SOURCE);
    }
    AUTO_SOURCE struct source *other = source_open_with(path, request->opening);
    if (!other || !layout_model(&own, &review->layout))
        return exit_with(EXIT_BAD_SOURCE);
    quant_advise(review->plan.source, DIFF_OF_CODES);
    return before ? diff_models(&other->model, &own, other, request, out)
                  : diff_models(&own, &other->model, other, request, out);
}

/* It counts as a reader, or a commit in place would take the source from under it. */
enum exit_status request_diff(struct workspace *ws, const struct request *request, struct buf *out)
{
    AUTO_REVIEW struct review review = {0};
    if (!readers_enter(ws))
        return exit_with(EXIT_BAD_SOURCE);
    bool is_pinned = pin_preview(&review, ws);
    enum exit_status status =
        is_pinned ? diff_preview(&review, request, out) : exit_with(EXIT_BAD_SOURCE);
    for (size_t i = 0; is_pinned && i < review.plan.tensors.count; i++)
        expr_unpin(review.plan.tensors.items[i].bytes);
    readers_leave(ws);
    return status;
}

bool buf_identity(struct buf *out, const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return FAIL_ERRNO("cannot find %s", path);
    buf_printf(out, "%ju:%ju", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino);
    return buf_ok(out);
}

enum exit_status request_same_file(struct workspace *ws, const struct request *request,
                                   struct buf *out)
{
    const string_list *words = request->arguments;
    AUTO_BUF struct buf own = {0};
    bool is_same = words->count == 2 && buf_identity(&own, words->items[0]) &&
                   str_eq(own.data, words->items[1]);
    return is_same ? EXIT_OK : EXIT_FINDINGS;
}
