/* A pipeline's components, held against the model_index.json that a commit would leave. */
#include "arch/config.h"
#include "base/mounts.h"
#include "format/component.h"
#include "format/locate/folder.h"
#include "format/locate/pipeline.h"
#include "format/locate/shard_set.h"
#include "format/locate/weights_name.h"
#include "plan/files.h"
#include "review/rules.h"

static bool is_listed(const struct plan *plan, const struct listing *listed, uint32_t position)
{
    VEC_EACH (name, &listed->names)
        if (component_named(plan->source, *name, strlen(*name)) == position)
            return true;
    return false;
}

static bool list_edited(const struct planned_file *index, struct listing *listed)
{
    AUTO_BUF struct buf text = {0};
    return read_companion_text(index->bytes, &text) && pipeline_parse(&text, listed);
}

/* `listed` is NULL if model_index.json stays as it is. */
static bool review_component(struct plan *plan, const struct listing *listed, uint32_t position,
                             bool force)
{
    struct component component = component_at(plan->source, position);
    bool is_empty = !plan_has_tensors_of(plan, component.prefix);
    if (listed && !is_listed(plan, listed, position)) {
        if (is_empty)
            return map_add(&plan->dropped_components, component.prefix, position, NULL);
        return plan_add_problem(plan, component.prefix,
                                PIPELINE_INDEX
                                " no longer lists this component; remove this folder "
                                "too, or list it again");
    }
    if (!is_empty || !component.source->model.tensors.count || force || !plan->tensors.count)
        return true;
    return plan_add_problem(plan, component.prefix,
                            "every tensor of this component was removed; to drop it, also set it "
                            "to [null, null] in " VIEWS_FOLDER "/model/" PIPELINE_INDEX
                            ", or to keep it empty, commit with --force");
}

bool review_components(struct plan *plan, bool force)
{
    CLEANUP(listing_free) struct listing listed = {0};
    if (!source_is_pipeline(plan->source))
        return true;
    const struct planned_file *index = plan_find_file(plan, PIPELINE_INDEX);
    bool is_edited = index && index->bytes;
    if (is_edited && !list_edited(index, &listed)) {
        /* The review of the files has blamed bad JSON already. */
        if (last_error()->code == EINVAL && plan->problems.count)
            return true;
        return plan_blame(plan, index->shown_as);
    }
    for (uint32_t i = 0; i < component_count(plan->source); i++)
        if (!review_component(plan, is_edited ? &listed : NULL, i, force))
            return false;
    return true;
}

static bool check_beside(const struct plan *plan, const struct companions *companions,
                         const struct planned_file *file, const char *name)
{
    char path[PATH_MAX], real[PATH_MAX];
    if (!path_sibling(path, file->path, name) || !companion_path(companions, path, real))
        return false;
    const struct planned_file *edit = plan_find_file(plan, path);
    if (edit ? edit->bytes != NULL : path_exists(real))
        return true;
    return FAIL(EINVAL, "it needs %.200s beside it; copy that too, or remove this", name);
}

static bool check_shards_of(const struct plan *plan, const struct companions *companions,
                            const struct planned_file *index)
{
    AUTO_BUF struct buf text = {0};
    AUTO_SETTINGS struct settings whole = {0};
    AUTO_SETTINGS struct settings shards = {0};
    AUTO_MAP struct map seen = {0};
    if (!read_companion_text(index->bytes, &text) || !config_check(&text) ||
        !settings_read(&whole, config_span(&text)) ||
        !settings_read(&shards, settings_object(&whole, "weight_map")))
        return false;
    VEC_EACH (entry, &shards.entries) {
        if (*entry->value.at != '"')
            continue;
        const char *name = json_decode(entry->value, &shards.arena);
        uint32_t earlier;
        if (!name || !map_add(&seen, name, 0, &earlier))
            return false;
        if (earlier == NOT_FOUND && !check_beside(plan, companions, index, name))
            return false;
    }
    return true;
}

static bool gets_a_file(const struct plan *plan, const char *folder)
{
    VEC_EACH (file, &plan->files)
        if (file->bytes && path_within(file->path, folder))
            return true;
    return false;
}

static bool review_new_entries(struct plan *plan, const struct companions *companions)
{
    CLEANUP(listing_free) struct listing before = {0};
    CLEANUP(listing_free) struct listing after = {0};
    char folder[PATH_MAX];
    const struct planned_file *index = plan_find_file(plan, PIPELINE_INDEX);
    if (!index || !index->bytes)
        return true;
    /* Other reviews blame an index that is malformed or gone. */
    if (!list_edited(index, &after) || !pipeline_list(plan->source->path, &before))
        return last_error()->code == EINVAL || last_error()->code == ENOENT;
    VEC_EACH (name, &after.names) {
        if (!companion_path(companions, *name, folder))
            return false;
        if (listing_has(&before, *name) || gets_a_file(plan, *name) || path_is_folder(folder))
            continue;
        if (!plan_add_problem(
                plan, index->shown_as,
                "it now lists %.200s, which has no folder; copy that into " COMPANIONS_FOLDER
                ", or take the entry out",
                *name))
            return false;
    }
    return true;
}

/* The weights that a component's folder would hold, by their names. */
struct choice_of_weights {
    const char *variant; /* the one that is asked for, or NULL */
    struct weights_name first;
    size_t usual, indexes, files;
    bool has_favourite, has_two_variants;
};

static void consider(struct choice_of_weights *choice, const char *name)
{
    struct weights_name parsed;
    if (*name == '.' || !weights_name_parse(&parsed, name))
        return;
    if (!parsed.is_usual) {
        *(parsed.is_index ? &choice->indexes : &choice->files) += !parsed.is_checkpoint;
        return;
    }
    if (!choice->usual++)
        choice->first = parsed;
    choice->has_two_variants |= !str_eq(parsed.variant, choice->first.variant);
    choice->has_favourite |=
        !*parsed.variant || (choice->variant && str_eq(parsed.variant, choice->variant));
}

static bool is_clear(const struct choice_of_weights *choice)
{
    if (choice->usual)
        return choice->has_favourite || !choice->has_two_variants;
    return (choice->indexes ? choice->indexes : choice->files) <= 1;
}

static bool review_choice(struct review *review, const char *folder)
{
    struct plan *plan = &review->plan;
    struct choice_of_weights choice = {review->setup.options->source.variant};
    CLEANUP(listing_free) struct listing on_disk = {0};
    char path[PATH_MAX];
    if (!companion_path(&review->companions, folder, path))
        return false;
    if (!mounts_lie_behind(path) && path_is_folder(path) && !io_list(path, &on_disk))
        return false;
    VEC_EACH (name, &on_disk.names)
        if (path_join(path, folder, *name) && !plan_find_file(plan, path))
            consider(&choice, *name);
    VEC_EACH (file, &plan->files) {
        path_folder(path, file->path);
        if (file->bytes && str_eq(path, folder))
            consider(&choice, path_name(file->path));
    }
    if (is_clear(&choice))
        return true;
    return path_join(path, COMPANIONS_FOLDER, folder) &&
           plan_add_problem(plan, path,
                            "it would hold several models, of which a loader prefers none; keep "
                            "one, or give one the plain name, without a variant");
}

/* The pipeline would not open if the weights of one component could only be guessed. */
static bool review_choices(struct review *review)
{
    const struct plan *plan = &review->plan;
    CLEANUP(listing_free) struct listing listed = {0};
    const struct planned_file *index = plan_find_file(plan, PIPELINE_INDEX);
    bool is_read = index && index->bytes ? list_edited(index, &listed)
                                         : pipeline_list(review->companions.model, &listed);
    if (!is_read)
        return last_error()->code == EINVAL || last_error()->code == ENOENT;
    VEC_EACH (name, &listed.names) {
        bool is_open = component_named(plan->source, *name, strlen(*name)) != NOT_FOUND;
        if ((!is_open || gets_a_file(plan, *name)) && !review_choice(review, *name))
            return false;
    }
    return true;
}

/* A component that was listed or copied in must be complete, or the pipeline would not open. */
bool review_added_components(struct review *review)
{
    struct plan *plan = &review->plan;
    const struct companions *companions = &review->companions;
    char index[PATH_MAX];
    if (!source_is_pipeline(plan->source) || !plan->files.count)
        return true;
    if (!review_new_entries(plan, companions) || !review_choices(review))
        return false;
    VEC_EACH (file, &plan->files) {
        const char *name = path_name(file->path);
        bool is_whole = true;
        if (!file->bytes || name == file->path)
            continue;
        if (is_index_of_any_format(name))
            is_whole = check_shards_of(plan, companions, file);
        else if (is_numbered_shard(name) && shard_set_index_name(index, name))
            is_whole = check_beside(plan, companions, file, index);
        if (!is_whole && (last_error()->code != EINVAL || !plan_blame(plan, file->shown_as)))
            return false;
    }
    return true;
}
