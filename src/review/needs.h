/* Which files of a model's folder its loaders and its card are known to use. */
#pragma once

#include "format/companions/companions.h"
#include "format/companions/names.h"
#include "plan/plan.h"

/* A file or a folder on disk, or a file that the plan adds. */
struct entry {
    const char *path;
    struct companion found;
    const struct planned_file *edit; /* may be NULL */
    uint32_t parent, next_namesake;  /* positions, or NOT_FOUND */
    bool is_needed;
    bool is_whole;   /* a folder that a loader takes as it is, or lies in one */
    bool is_in_data; /* see names_data_folder() */
};

struct needs {
    const struct plan *plan;
    struct companions *companions;
    VEC(struct entry) entries; /* a folder comes before what is in it */
    struct map by_path, by_name;
    struct arena arena;
};

/* With `all`, the entries include what lies in folders that are left out. Free it either way. */
MUST_CHECK bool needs_find(struct needs *needs, const struct plan *plan,
                           struct companions *companions, bool all);
void needs_free(struct needs *needs);
