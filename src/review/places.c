#include "review/places.h"

#include "base/switched_file.h"

static bool add_place(struct places *places, struct place place)
{
    char entry[PATH_MAX], home[PATH_MAX];
    if (!path_join(entry, places->top, place.name))
        return false;
    if (!path_home(home, entry) || !path_in_real_folder(entry, entry))
        return last_error()->code == ENOENT;
    place.entry = arena_strdup(&places->arena, entry);
    place.home = arena_strdup(&places->arena, home);
    return place.entry && place.home && VEC_PUSH(&places->all, place);
}

bool places_find(struct places *places, const struct layout *layout)
{
    *places = (struct places){0};
    path_folder(places->top, layout->plan->source->path);
    if (!path_real(places->top, places->top))
        return last_error()->code == ENOENT;
    VEC_EACH (file, &layout->files) {
        bool stays = layout_keeps(file);
        if (!add_place(places, (struct place){file->name, file->component,
                                              .changes = stays && file->changed, .goes = !stays}))
            return false;
    }
    VEC_EACH (index, &layout->indexes)
        if (!add_place(places, (struct place){index->name, index->component, .is_index = true,
                                              .changes = index->changed}))
            return false;
    return true;
}

void places_free(struct places *places)
{
    free(places->all.items);
    arena_free(&places->arena);
}
