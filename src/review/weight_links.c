/* What a commit over a model would reach through symlinks, which the mount does not show. */
#include "base/switched_file.h"
#include "format/component.h"
#include "review/places.h"
#include "review/rules.h"

/* Whether what the commit does to `one` would also happen to `other`. */
static bool reaches(const struct place *one, const struct place *other)
{
    char at[PATH_MAX];
    if (other->goes)
        return false;
    if (!one->goes)
        return one->changes;
    /* Only a name goes, which matters to those who lead through it. */
    bool found = path_copy(at, other->entry);
    for (unsigned hops = 0; found && hops < SYMLINK_LIMIT; hops++) {
        if (str_eq(at, one->entry))
            return true;
        found = path_follow_once(at);
    }
    return false;
}

static int compare_homes(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    int order = strcmp(a->home, b->home);
    return order ? order : strcmp(a->name, b->name);
}

static bool review_sharers(struct plan *plan, const struct place *first, const struct place *end)
{
    for (const struct place *one = first; one < end; one++) {
        for (const struct place *other = first; other < end; other++) {
            if (one == other || !reaches(one, other))
                continue;
            return plan_add_problem(
                plan, component_at(plan->source, one->component).prefix,
                "a symlink makes %s and %s one file, so both would %s; " SAVE_ELSEWHERE, one->name,
                other->name, one->goes ? "be lost" : "change");
        }
    }
    return true;
}

static bool review_shared_files(struct plan *plan, struct places *places)
{
    VEC_SORT(&places->all, compare_homes);
    const struct place *all = places->all.items;
    for (size_t first = 0, end = 0; first < places->all.count; first = end) {
        while (end < places->all.count && str_eq(all[end].home, all[first].home))
            end++;
        if (!review_sharers(plan, all + first, all + end))
            return false;
    }
    return true;
}

static bool review_drop(struct plan *plan, const char *prefix)
{
    char entry[PATH_MAX], real[PATH_MAX];
    if (!path_format(entry, "%.*s", (int)strlen(prefix) - 1, prefix) ||
        !path_sibling(entry, plan->source->path, entry))
        return false;
    if (!path_real(real, entry) || !path_in_real_folder(entry, entry))
        return false;
    if (str_eq(entry, real))
        return true;
    return plan_add_problem(
        plan, prefix,
        "it is a symlink, so dropping it would delete the weights in %s; " SAVE_ELSEWHERE, real);
}

static bool warn_of_edit(struct plan *plan, const char *name, const char *home)
{
    /* Naming the model that shares it has said more. */
    VEC_EACH (warning, &plan->warnings)
        if (warning->kind == WARNING_SHARING && str_eq(warning->path, name))
            return true;
    return plan_warn(plan, WARNING_SHARING, name,
                     "a symlink takes this edit to %s, which others may share; " SAVE_ELSEWHERE,
                     home);
}

static bool warn_of_edit_outside(struct plan *plan, const struct places *places, uint32_t component)
{
    VEC_EACH (place, &places->all) {
        if (place->component == component && place->changes && !place->is_index &&
            !path_within(place->home, places->top))
            return warn_of_edit(plan, place->name, place->home);
    }
    return true;
}

static bool review_emptied_shards(struct plan *plan, const struct places *places,
                                  uint32_t component)
{
    VEC_EACH (place, &places->all) {
        if (place->component != component || !place->goes || path_within(place->entry, places->top))
            continue;
        return plan_add_problem(
            plan, place->name,
            "its folder is a symlink, so emptying it would delete %s; " SAVE_ELSEWHERE,
            place->entry);
    }
    return true;
}

static bool review_component(struct plan *plan, const struct places *places, uint32_t component)
{
    const char *prefix = component_at(plan->source, component).prefix;
    if (map_get(&plan->dropped_components, prefix) != NOT_FOUND)
        return review_drop(plan, prefix);
    return review_emptied_shards(plan, places, component) &&
           warn_of_edit_outside(plan, places, component);
}

/* An index that is a symlink also describes the shards that lie beside the file itself. */
static bool review_index(struct plan *plan, const struct places *places,
                         const struct laid_index *index)
{
    size_t prefix_length = strlen(component_at(plan->source, index->component).prefix);
    char home[PATH_MAX], theirs[PATH_MAX];
    if (!path_sibling(home, plan->source->path, index->name))
        return false;
    if (!path_home(home, home))
        return last_error()->code == ENOENT;
    VEC_EACH (place, &places->all) {
        if (place->component != index->component || place->is_index)
            continue;
        if (!path_sibling(theirs, home, place->name + prefix_length))
            return false;
        if (!path_home(theirs, theirs) || str_eq(theirs, place->home))
            continue;
        return plan_add_problem(
            plan, index->name,
            "it is a symlink to %s, which would no longer fit its own shards; " SAVE_ELSEWHERE,
            home);
    }
    return path_within(home, places->top) || warn_of_edit(plan, index->name, home);
}

bool review_weight_links(struct review *review)
{
    struct plan *plan = &review->plan;
    const struct layout *layout = &review->layout;
    CLEANUP(places_free) struct places places = {0};
    /* Whoever names a symlink to one file means that file. */
    if (!source_has_parts(plan->source) && !plan->source->folder_was_named)
        return true;
    if (!places_find(&places, layout))
        return false;
    if (!places.all.count)
        return true;
    for (uint32_t i = 0; i < component_count(plan->source); i++)
        if (!review_component(plan, &places, i))
            return false;
    VEC_EACH (index, &layout->indexes)
        if (index->changed && !review_index(plan, &places, index))
            return false;
    return !source_is_pipeline(plan->source) || review_shared_files(plan, &places);
}
