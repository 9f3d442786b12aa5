/* What keeps any model from being saved now, whatever the edits are. */
#include "format/shard.h"
#include "format/tamper.h"
#include "review/rules.h"
#include "workspace/files.h"

bool review_writers(struct review *review)
{
    struct plan *plan = &review->plan;
    AUTO_MAP struct map seen = {0};
    VEC_EACH (writer, files_writers(review->ws)) {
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

bool review_source(struct review *review)
{
    struct plan *plan = &review->plan;
    if (!plan_has_changes(plan) || source_check_in_place(plan->source))
        return true;
    if (last_error()->code != ESTALE)
        return false;
    if (stage_has_moved(review->setup.stage))
        return plan_add_problem(plan, plan->source->path,
                                "the folder of %s has been moved; " STAGE_MOVED_ADVICE,
                                plan->source->path);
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
    if (readable && review->setup.stage_parent)
        error_append("if its folder was only moved, " STAGE_MOVED_ADVICE);
    return plan_add_problem(plan, plan->source->path, "%s", last_error()->message);
}

bool review_emptiness(struct review *review)
{
    struct plan *plan = &review->plan;
    if (review->to.force || plan->tensors.count || !plan->removed.count)
        return true;
    return plan_add_problem(plan, ".",
                            "every tensor was removed; if you mean that, commit with --force");
}
