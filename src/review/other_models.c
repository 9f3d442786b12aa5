/* Other models that use a file which a commit over this one changes, by an index or a symlink. */
#include "arch/config.h"
#include "base/switched_file.h"
#include "format/companions/names.h"
#include "format/component.h"
#include "format/locate/folder.h"
#include "format/safetensors/header.h"
#include "review/difference.h"
#include "review/neighbours.h"
#include "review/rules.h"
#include "review/tally.h"

#define LEAVES_IT "save with `stfs commit -o output=PATH`, which leaves that model as it is"

struct survey {
    struct review *review;
    struct places places;
    struct map by_home, going_by_entry, own_names;
    size_t *shard_counts; /* of each component */
    bool changes_shapes;  /* tensors are added, removed or of another shape */
    bool changes_index;   /* that, or they are renamed or of another size */
    struct tally aliases;
};

static void survey_free(struct survey *survey)
{
    places_free(&survey->places);
    map_free(&survey->by_home);
    map_free(&survey->going_by_entry);
    map_free(&survey->own_names);
    free(survey->shard_counts);
    tally_free(&survey->aliases);
}

/* What another model has in common with this one. */
struct other {
    const char *path;
    size_t shards, shared;
    const struct place *hit; /* a file of both that changes or goes */
    bool has_own_index;
};

static bool index_places(struct survey *survey)
{
    struct places *places = &survey->places;
    survey->shard_counts = mem_zeroed(component_count(survey->review->plan.source), sizeof(size_t));
    VEC_EACH (place, &places->all) {
        size_t position = (size_t)(place - places->all.items);
        const char *name = arena_printf(&places->arena, "%s/%s", places->top, place->name);
        if (!survey->shard_counts || !name || !map_add(&survey->own_names, name, position, NULL) ||
            !map_add(&survey->by_home, place->home, position, NULL))
            return false;
        if (place->goes && !map_add(&survey->going_by_entry, place->entry, position, NULL))
            return false;
        survey->shard_counts[place->component] += !place->is_index;
    }
    return true;
}

static const struct place *look_up(const struct survey *survey, const struct map *map,
                                   const char *path)
{
    uint32_t position = map_get(map, path);
    return position == NOT_FOUND ? NULL : &survey->places.all.items[position];
}

/* Only a name goes, which matters to those who lead through it. */
static const struct place *find_loss(const struct survey *survey, const char *path)
{
    char at[PATH_MAX];
    bool found = path_in_real_folder(at, path);
    for (unsigned hops = 0; found && hops < SYMLINK_LIMIT; hops++) {
        const struct place *place = look_up(survey, &survey->going_by_entry, at);
        if (place)
            return place;
        found = path_follow_once(at);
    }
    return NULL;
}

/* Returns whether it is a file of this model too. */
static bool note_file(const struct survey *survey, struct other *other, const char *path)
{
    char home[PATH_MAX];
    const struct place *place =
        path_home(home, path) ? look_up(survey, &survey->by_home, home) : NULL;
    const struct place *lost = place ? find_loss(survey, path) : NULL;
    if (lost || (place && place->changes && !other->hit))
        other->hit = lost ? lost : place;
    return place;
}

static bool note_index(const struct survey *survey, struct other *other, const char *folder,
                       struct listing *claimed)
{
    char path[PATH_MAX];
    AUTO_BUF struct buf text = {0};
    struct index *index = io_slurp(other->path, INDEX_LIMIT, &text) ? index_parse(&text) : NULL;
    if (!index)
        return last_error()->code != ENOMEM;
    other->has_own_index = !note_file(survey, other, other->path);
    other->shards = index->shards.count;
    bool ok = true;
    VEC_EACH (name, &index->shards) {
        const char *kept = arena_strdup(&claimed->arena, *name);
        ok = ok && kept && VEC_PUSH(&claimed->names, kept);
        other->shared += neighbour_path(path, folder, *name) && note_file(survey, other, path);
    }
    index_free(index);
    return ok;
}

static bool changes_an_index(const struct survey *survey, uint32_t component)
{
    VEC_EACH (index, &survey->review->layout.indexes)
        if (index->component == component)
            return index->changed;
    return survey->changes_index;
}

static bool warn(const struct survey *survey, const struct other *other, const char *harm)
{
    return plan_warn(&survey->review->plan, WARNING_SHARING, other->hit->name,
                     "%s uses this file too, and %s; " LEAVES_IT, other->path, harm);
}

/* Whoever opens one shard means its set, so only an index that no longer fits is harm. */
static bool judge_set(const struct survey *survey, const struct other *set)
{
    if (!survey->changes_index)
        return true;
    return plan_warn(
        &survey->review->plan, WARNING_SHARING, set->hit->name,
        "it is one shard of %s, which would no longer fit it; make these edits on that "
        "index, or save this shard apart with `stfs commit -o output=PATH`",
        set->path);
}

static bool has_own_config(const struct survey *survey, const struct other *other)
{
    char ours[PATH_MAX], theirs[PATH_MAX], folder[PATH_MAX];
    path_folder(folder, other->path);
    if (!neighbour_path(theirs, folder, CONFIG_FILE) || !path_real(theirs, theirs))
        return false;
    path_folder(folder, other->hit->name);
    return !path_format(ours, "%s/%s/" CONFIG_FILE, survey->places.top, folder) ||
           !path_real(ours, ours) || !str_eq(ours, theirs);
}

/* A model that has all the same weights is this one by another name, and follows it. */
static bool judge_other(struct survey *survey, const struct other *other, bool is_component)
{
    bool index_breaks = other->has_own_index && changes_an_index(survey, other->hit->component);
    bool is_alias = !is_component && other->shared == other->shards &&
                    other->shards == survey->shard_counts[other->hit->component];
    if (other->hit->goes && (!is_alias || index_breaks || other->shards == 1))
        return warn(survey, other, "would lose it");
    if (!is_alias || index_breaks)
        return warn(survey, other, index_breaks ? "may no longer fit it" : "would change with it");
    if (survey->changes_shapes && has_own_config(survey, other))
        return warn(survey, other, "its own config may no longer fit it");
    tally_add(&survey->aliases, other->path);
    return true;
}

static bool is_symlink(const char *path)
{
    char target[PATH_MAX];
    return path_read_link(path, target);
}

static bool has_linked_weights(const char *folder, const struct listing *listing)
{
    char path[PATH_MAX];
    VEC_EACH (name, &listing->names)
        if ((strstr(*name, SAFETENSORS_SUFFIX) || container_of_name(*name)) &&
            path_join(path, folder, *name) && is_symlink(path))
            return true;
    return is_symlink(folder);
}

/* What has been found in one folder. */
struct visit {
    const struct neighbour *neighbour;
    struct listing listing, claimed;
    bool has_set;       /* the one that the source is a shard of */
    bool is_same_model; /* some model in it has all its weights from this one */
};

static void visit_free(struct visit *visit)
{
    listing_free(&visit->listing);
    listing_free(&visit->claimed);
}

static bool is_set_of_source(const struct survey *survey, const struct visit *visit,
                             const struct other *other)
{
    return !source_is_listed(survey->review->plan.source) && visit->neighbour->holds_files &&
           !visit->has_set && path_within(other->hit->entry, visit->neighbour->path);
}

static bool review_model(struct survey *survey, struct visit *visit, const char *name)
{
    char path[PATH_MAX];
    struct other other = {path};
    bool is_index = is_index_of_any_format(name);
    if (!neighbour_path(path, visit->neighbour->path, name) ||
        look_up(survey, &survey->own_names, path))
        return true;
    if (is_index && !note_index(survey, &other, visit->neighbour->path, &visit->claimed))
        return false;
    if (!is_index) {
        other.shards = 1;
        other.shared = note_file(survey, &other, path);
    }
    visit->is_same_model |= other.shards && other.shared == other.shards;
    if (!other.hit)
        return true;
    if (!is_index || !is_set_of_source(survey, visit, &other))
        return judge_other(survey, &other, visit->neighbour->is_component);
    visit->has_set = true;
    return judge_set(survey, &other);
}

static bool review_weights_in(struct survey *survey, struct visit *visit)
{
    VEC_EACH (name, &visit->listing.names)
        if (is_index_of_any_format(*name) && !review_model(survey, visit, *name))
            return false;
    VEC_SORT(&visit->claimed.names, compare_strings);
    VEC_EACH (name, &visit->listing.names)
        if (container_of_name(*name) && !listing_has(&visit->claimed, *name) &&
            !review_model(survey, visit, *name))
            return false;
    return true;
}

/* A model with other weights may take its config or its tokenizer from this one. */
static bool review_companion(const struct survey *survey, const char *folder,
                             const struct planned_file *file)
{
    char ours[PATH_MAX], theirs[PATH_MAX], home[PATH_MAX];
    if (!file->was || !loaders_read(path_name(file->path)) ||
        !neighbour_path(theirs, folder, path_name(file->path)) || !path_home(home, theirs))
        return true;
    if (!path_join(ours, survey->places.top, file->path) || !str_eq(ours, home))
        return true;
    return plan_warn(&survey->review->plan, WARNING_SHARING, file->shown_as,
                     "a symlink makes it %s too, which would %s; " LEAVES_IT, theirs,
                     file->bytes ? "change" : "be lost");
}

static bool review_folder(struct survey *survey, const struct neighbour *neighbour)
{
    CLEANUP(visit_free) struct visit visit = {neighbour};
    if (!io_list(neighbour->path, &visit.listing))
        return last_error()->code != ENOMEM;
    bool may_share = neighbour->holds_files || has_linked_weights(neighbour->path, &visit.listing);
    if (may_share && !review_weights_in(survey, &visit))
        return false;
    /* file_links.c has the symlinks within the model's folder. */
    if (path_within(neighbour->path, survey->places.top) ||
        (visit.is_same_model && !neighbour->is_component))
        return true;
    VEC_EACH (file, &survey->review->plan.files)
        if (!review_companion(survey, neighbour->path, file))
            return false;
    return true;
}

bool review_other_models(struct review *review)
{
    CLEANUP(survey_free) struct survey survey = {review};
    CLEANUP(neighbours_free) struct neighbours neighbours = {0};
    if (!plan_has_changes(&review->plan))
        return true;
    if (!places_find(&survey.places, &review->layout) || !index_places(&survey) ||
        !neighbours_find(&neighbours, &survey.places, review->plan.source))
        return false;
    struct tensor_difference difference = tensor_difference_of(&review->plan);
    survey.changes_shapes = difference.in_shapes;
    survey.changes_index = difference.in_shapes || difference.in_names || difference.in_sizes;
    VEC_EACH (neighbour, &neighbours.all)
        if (!review_folder(&survey, neighbour))
            return false;
    if (!survey.aliases.count)
        return true;
    return buf_ok(&survey.aliases.names) &&
           plan_notice(&review->plan, "other names of these weights change with them (%zu): %s",
                       survey.aliases.count, survey.aliases.names.data);
}
