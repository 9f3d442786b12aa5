#include "review/review.h"

#include "base/copy.h"
#include "draft/plan_files.h"
#include "format/safetensors.h"
#include "format/shard.h"
#include "format/tamper.h"
#include "review/components.h"
#include "review/config_fit.h"
#include "review/file_links.h"
#include "review/weight_links.h"
#include "workspace/config_follow.h"

struct destination review_destination(const struct workspace *ws)
{
    return (struct destination){ws->output_pending ? ws->output : NULL, ws->options.shard_size,
                                .room = ws->options.in_place ? ROOM_KEEP : ROOM_NONE};
}

enum layout_form review_form(const char *output)
{
    if (!output)
        return FORM_IN_PLACE;
    return ends_with(output, SAFETENSORS_SUFFIX) ? FORM_ONE_FILE : FORM_FOLDER;
}

static struct layout_goal goal_for(const struct source *source, struct destination to)
{
    char folder[PATH_MAX];
    if (to.output || !path_real(folder, source->path))
        path_folder(folder, to.output ? to.output : source->path);
    else
        path_folder(folder, folder);
    return (struct layout_goal){review_form(to.output), to.output ? path_name(to.output) : NULL,
                                to.shard_size, folder_clone_block(folder),
                                to.output && to.room ? ROOM_FOR_ALL : to.room};
}

bool review_lay_out(struct plan *plan, struct layout *layout, struct destination to)
{
    if (!review_components(plan, to.force))
        return false;
    if (plan->problems.count || layout_build(layout, plan, goal_for(plan->source, to)))
        return true;
    if (last_error()->code != EINVAL)
        return false;
    return plan_add_problem(plan, plan->metadata_changed ? METADATA_FILE : ".",
                            last_error()->message);
}

static bool add_writers(struct plan *plan, const struct workspace *ws)
{
    AUTO_MAP struct map seen = {0};
    VEC_EACH (writer, &ws->writers) {
        uint32_t twin;
        if (!(*writer)->node->parent)
            continue;
        const char *path = node_path((*writer)->node, &plan->arena);
        if (!path || !map_add(&seen, path, 0, &twin))
            return false;
        if (twin != NOT_FOUND)
            continue;
        if (!plan_add_problem(plan, path, "it is still open or mapped for writing; close it"))
            return false;
    }
    return true;
}

static bool check_source(struct plan *plan, const struct workspace *ws, struct destination to)
{
    if (to.output || !plan_has_changes(plan) || source_check_in_place(plan->source))
        return true;
    if (last_error()->code != ESTALE)
        return false;
    if (stage_has_moved(&ws->stage)) {
        error_set(ESTALE, "the folder of %s has been moved; " STAGE_MOVED_ADVICE,
                  plan->source->path);
        return plan_add_problem(plan, plan->source->path, last_error()->message);
    }
    struct error cause = *last_error();
    bool readable = true;
    VEC_EACH (shard, &plan->source->shards)
        readable = readable && shard_check_intact(shard);
    error_set(
        ESTALE, "%s; stfs will not overwrite it, so %s, or drop the edits with `stfs discard`",
        cause.message,
        readable
            ? "save with `stfs commit MOUNTPOINT -o output=PATH` while the old bytes are still open"
            : "unmount with `fusermount3 -u` and see what `stfs status SOURCE` advises");
    return plan_add_problem(plan, plan->source->path, last_error()->message);
}

/* The weights are held open, but the companions are read from whatever has the folder's name. */
static bool review_origin(struct plan *plan, const struct companions *companions)
{
    if (!*companions->model || source_check_in_place(plan->source) || last_error()->code != ESTALE)
        return true;
    error_append("the output gets only the config and other files that are in that folder now, so "
                 "check that it has the right ones");
    return plan_add_warning(plan, COMPANIONS_FOLDER, last_error()->message);
}

static bool review_files(struct review *review, struct workspace *ws, struct destination to)
{
    struct plan *plan = &review->plan;
    struct companions *companions = &review->companions;
    if (!workspace_companions(ws, plan->source, companions))
        return false;
    review->saves_files = to.output ? review_form(to.output) == FORM_FOLDER
                                    : str_eq(companions->model, plan->source->path);
    bool in_place = review->saves_files && !to.output;
    if (!plan_review_files(plan, companions, in_place))
        return false;
    if (in_place && plan->files.count && !plan->problems.count &&
        !plan_review_links(plan, companions))
        return false;
    if (!review_added_components(plan, companions))
        return false;
    for (size_t i = 0; !review->saves_files && i < plan->files.count; i++)
        if (!plan_add_warning(plan, plan->files.items[i].shown_as,
                              "the output is one file, which has no place for this edit; an "
                              "output that is a folder has"))
            return false;
    if (review->saves_files && !config_review_dtype(plan, companions))
        return false;
    if (review->saves_files && to.output && !review_origin(plan, companions))
        return false;
    return plan_review_fit(plan, companions);
}

bool review_build(struct review *review, struct workspace *ws, struct destination to)
{
    struct plan *plan = &review->plan;
    *review = (struct review){0};
    if (!plan_build(plan, &ws->draft) || !add_writers(plan, ws))
        return false;
    if (!review_files(review, ws, to) || !check_source(plan, ws, to))
        return false;
    if (!to.force && !plan->tensors.count && plan->removed.count &&
        !plan_add_problem(plan, ".",
                          "every tensor was removed; if you mean that, commit with --force"))
        return false;
    if (!review_lay_out(plan, &review->layout, to))
        return false;
    return to.output || plan->problems.count || review_links(plan, &review->layout);
}

void review_free(struct review *review)
{
    layout_free(&review->layout);
    companions_free(&review->companions);
    plan_free(&review->plan);
}
