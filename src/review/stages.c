/* Other staged edits of the same files, which a commit would strand or leave out. */
#include "base/mounts.h"
#include "format/companions/names.h"
#include "open/other_stages.h"
#include "review/rules.h"

static bool changes_what_loaders_read(const struct plan *plan)
{
    VEC_EACH (file, &plan->files)
        if (loaders_read(path_name(file->path)))
            return true;
    return false;
}

static void mark_replaced_shards(bool *replaced, const struct review *review)
{
    VEC_EACH (file, &review->layout.files)
        if (file->shard && layout_replaces(file))
            replaced[file->shard - review->plan.source->shards.items] = true;
}

static bool is_among(const struct other_stages *stages, const char *folder)
{
    VEC_EACH (stage, &stages->found)
        if (str_eq(stage->folder, folder))
            return true;
    return false;
}

/* A mount has no stage until its first edit. */
static bool warn_of_mounts(struct review *review, const bool *shards)
{
    const struct source *source = review->plan.source;
    for (size_t i = 0; i < source->shards.count; i++) {
        const struct shard *shard = &source->shards.items[i];
        if ((shards && !shards[i]) || shard->file.fd < 0 ||
            !locks_are_shared_by_others(review->setup.locks, shard->file.path))
            continue;
        return plan_warn(&review->plan, WARNING_SHARING, shard->name,
                         "a mount with -o output= builds on this file, and would lose its source; "
                         "end that mount first (`findmnt -t " FILESYSTEM_TYPE "` lists them), or "
                         "save with `stfs commit -o output=PATH`");
    }
    return true;
}

/* Two sets of edits can hold each other. Whichever goes to an output must be saved first. */
#define SAVE_THEIRS                                                                            \
    "commit or discard them first; if these edits hold that commit in turn, give that one -o " \
    "accept=sharing, which loses nothing"
#define PART_THE_TWO                                                                            \
    "commit or discard them first; if these edits hold that commit in turn, first save either " \
    "set with -o output=PATH,accept=sharing, which loses nothing"
#define SAVE_OURS                                                                               \
    "-o accept=sharing saves it without them, and they stay staged; do that before you commit " \
    "them, which would strand these edits, or else discard them"

static bool warn_of_stage(struct review *review, const struct other_stage *stage, const char *harm,
                          const char *way_on)
{
    static const char *const edits[] = {
        [STAGE_OF_MODEL] = "other edits to this model",
        [STAGE_OF_OUTPUT] = "edits to this model that are bound for an output",
        [STAGE_OF_MERGE] = "edits that merge this model into another",
        [STAGE_OF_TWIN] = "other edits to this model, or to a copy,",
    };
    /* Only one process at a time can have edits that go over the model. */
    bool is_shut_out =
        stage->relation == STAGE_OF_MODEL && review->setup.output_state != OUTPUT_PENDING;
    return plan_warn(&review->plan, WARNING_SHARING, stage->folder,
                     "%s are staged here, and %s; %s; %s`stfs status %s` lists them",
                     edits[stage->relation], harm, way_on,
                     is_shut_out ? "after any mount has ended with `stfs umount --keep`, " : "",
                     stage->target);
}

bool review_stranded_edits(struct review *review)
{
    struct plan *plan = &review->plan;
    AUTO_OTHER_STAGES struct other_stages stranded = {0};
    AUTO_OTHER_STAGES struct other_stages all = {0};
    AUTO_FREE bool *replaced = mem_zeroed(plan->source->shards.count, sizeof *replaced);
    bool has_new_files = review->saves_files && changes_what_loaders_read(plan);
    struct stage_query query = {plan->source, review->setup, replaced, .looks_around = true};
    if (!replaced)
        return false;
    mark_replaced_shards(replaced, review);
    if (!other_stages_find(&stranded, query))
        return false;
    VEC_EACH (stage, &stranded.found)
        if (!warn_of_stage(review, stage, "could never be saved once its files are replaced",
                           stage->relation == STAGE_OF_OUTPUT ? SAVE_THEIRS : PART_THE_TWO))
            return false;

    query.shards = NULL;
    if (has_new_files && !other_stages_find(&all, query))
        return false;
    VEC_EACH (stage, &all.found)
        if (stage->relation == STAGE_OF_OUTPUT && !is_among(&stranded, stage->folder) &&
            !warn_of_stage(review, stage, "would get this commit's config or tokenizer too",
                           SAVE_THEIRS))
            return false;
    return warn_of_mounts(review, has_new_files ? NULL : replaced);
}

/* Edits for other outputs are other models, and those of a running mount are in plain sight. */
bool review_omitted_edits(struct review *review)
{
    struct plan *plan = &review->plan;
    AUTO_OTHER_STAGES struct other_stages stages = {0};
    if (!other_stages_find(&stages, (struct stage_query){plan->source, review->setup, NULL, true}))
        return false;
    VEC_EACH (stage, &stages.found) {
        if (stage->relation != STAGE_OF_MODEL)
            continue;
        bool is_told =
            locks_are_owned_by_others(review->setup.locks, stage->model)
                ? plan_notice(plan, "the edits in the mount of %s are not included", stage->model)
                : warn_of_stage(review, stage, "are not included in the output", SAVE_OURS);
        if (!is_told)
            return false;
    }
    return true;
}
