/*
 * The folders in which stfs looks for other models that use a model's files: its own, those that
 * its symlinks lead to, the one above, and those beside it and below it that hold a model.
 */
#pragma once

#include "review/places.h"

struct neighbour {
    const char *path;
    bool holds_files;  /* some of the model's files lie in it or below, so it needs no symlink */
    bool is_component; /* of another pipeline */
};

struct neighbours {
    VEC(struct neighbour) all;
    struct map seen;
    struct arena arena;
};

/* What cannot be read is passed over. Free them either way. */
MUST_CHECK bool neighbours_find(struct neighbours *neighbours, const struct places *places,
                                const struct source *source);
void neighbours_free(struct neighbours *neighbours);

/* Joins a path, unless the way there leads into an stfs mount, which may be waiting for this. */
bool neighbour_path(PATH_OUT(path), const char *folder, const char *name);
