#include "commit/review_links.h"

#include "base/relay_link.h"
#include "format/component.h"

#define ADVICE "save with `stfs commit -o output=PATH`, which copies what symlinks lead to"

/* Where one of the source's files really is. */
struct place {
    const struct laid_file *file;
    const char *entry; /* its own name, in the folder that holds that */
    const char *home;  /* what that name leads to */
    bool goes;
};

struct survey {
    struct plan *plan;
    VEC(struct place) places;
    struct arena arena;
};

static void survey_free(struct survey *survey)
{
    free(survey->places.items);
    arena_free(&survey->arena);
}

static bool add_place(struct survey *survey, const struct layout *layout,
                      const struct laid_file *file)
{
    char entry[PATH_MAX], home[PATH_MAX];
    if (!path_sibling(entry, survey->plan->source->path, file->name))
        return false;
    /* A file that is new or missing is shared with nothing. */
    if (!path_home(home, entry) || !path_in_real_folder(entry, entry))
        return last_error()->code == ENOENT;
    struct place place = {file, arena_strdup(&survey->arena, entry),
                          arena_strdup(&survey->arena, home), !layout_keeps(layout, file)};
    return place.entry && place.home && VEC_PUSH(&survey->places, place);
}

/* Whether what the commit does to `one` would also happen to `other`. */
static bool reaches(const struct place *one, const struct place *other)
{
    if (!one->goes)
        return one->file->changed;
    /* Only a symlink goes, and `other` is the file itself. */
    bool is_harmless = str_eq(other->entry, other->home) && !str_eq(one->entry, other->entry);
    return !is_harmless;
}

static int compare_homes(const void *left, const void *right)
{
    const struct place *a = left, *b = right;
    int order = strcmp(a->home, b->home);
    return order ? order : strcmp(a->file->name, b->file->name);
}

static bool review_sharers(struct plan *plan, const struct place *first, const struct place *end)
{
    for (const struct place *one = first; one < end; one++) {
        for (const struct place *other = first; other < end; other++) {
            if (one == other || !reaches(one, other))
                continue;
            error_set(EINVAL, "a symlink makes %s and %s one file, so both would %s; " ADVICE,
                      one->file->name, other->file->name, one->goes ? "be lost" : "change");
            const char *prefix = component_at(plan->source, one->file->component).prefix;
            return plan_add_problem(plan, prefix, last_error()->message);
        }
    }
    return true;
}

static bool review_shared_files(struct survey *survey)
{
    VEC_SORT(&survey->places, compare_homes);
    const struct place *places = survey->places.items;
    for (size_t first = 0, end = 0; first < survey->places.count; first = end) {
        while (end < survey->places.count && str_eq(places[end].home, places[first].home))
            end++;
        if (!review_sharers(survey->plan, places + first, places + end))
            return false;
    }
    return true;
}

static bool is_touched(const struct survey *survey, uint32_t component)
{
    VEC_EACH (place, &survey->places)
        if (place->file->component == component && (place->goes || place->file->changed))
            return true;
    return false;
}

static bool review_folder(const struct survey *survey, uint32_t position)
{
    struct plan *plan = survey->plan;
    const char *prefix = component_at(plan->source, position).prefix;
    char entry[PATH_MAX], real[PATH_MAX];
    if (!is_touched(survey, position))
        return true;
    if (!path_format(entry, "%.*s", (int)strlen(prefix) - 1, prefix) ||
        !path_sibling(entry, plan->source->path, entry))
        return false;
    if (!path_real(real, entry) || !path_in_real_folder(entry, entry))
        return false;
    if (str_eq(entry, real))
        return true;
    if (map_get(&plan->dropped_components, prefix) == NOT_FOUND) {
        error_set(EINVAL, "it is a symlink, so the edit is saved in %s, which others may share",
                  real);
        return plan_add_warning(plan, prefix, last_error()->message);
    }
    error_set(EINVAL, "it is a symlink, so dropping it would delete the weights in %s; " ADVICE,
              real);
    return plan_add_problem(plan, prefix, last_error()->message);
}

bool review_component_links(struct plan *plan, const struct layout *layout)
{
    CLEANUP(survey_free) struct survey survey = {plan};
    if (!source_is_pipeline(plan->source))
        return true;
    VEC_EACH (file, &layout->files)
        if (!add_place(&survey, layout, file))
            return false;
    for (uint32_t i = 0; i < component_count(plan->source); i++)
        if (!review_folder(&survey, i))
            return false;
    return review_shared_files(&survey);
}
