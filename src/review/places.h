/* Where a model's weights and indexes really lie, and what a commit over it does to each. */
#pragma once

#include "layout/layout.h"

struct place {
    const char *name; /* from the model's folder */
    uint32_t component;
    const char *entry; /* its own name, in the folder that holds that */
    const char *home;  /* what that name leads to */
    bool is_index, changes, goes;
};

struct places {
    char top[PATH_MAX];    /* the model's folder, without symlinks */
    VEC(struct place) all; /* a file that is new or missing has none */
    struct arena arena;
};

/* Finds none if the folder is gone. Free them either way. */
MUST_CHECK bool places_find(struct places *places, const struct layout *layout);
void places_free(struct places *places);

#define SAVE_ELSEWHERE "save with `stfs commit -o output=PATH`, which copies what symlinks lead to"
