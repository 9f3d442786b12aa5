/*
 * Moving many files at once, so that one may take the place that another leaves. Symlinks follow
 * their targets. It needs the gate.
 */
#pragma once

#include "draft/change.h"

struct shuffled {
    const char *from, *to; /* NULL for a file that is new, and for one that goes */
    struct face face;
};

/* Start with the draft, and zeros. */
struct shuffle {
    const struct draft *draft;
    VEC(struct shuffled) files;
    struct map by_old_path;
    struct arena arena;
};
void shuffle_free(struct shuffle *shuffle);

/* Adds the NAME.bin at `path`, a file or a tie, and its NAME.json, to go by `name`. */
MUST_CHECK bool shuffle_add_pair(struct shuffle *shuffle, const char *path, const char *name);
/* The same for a tensor whose old or new path is a stand-in, so that its files hold the name. */
MUST_CHECK bool shuffle_add_stand_in(struct shuffle *shuffle, const char *path, const char *name,
                                     const struct spec *spec, uint64_t size);
/* Adds the NAME.bin at `path` and its NAME.json, to be removed. */
MUST_CHECK bool shuffle_add_removal(struct shuffle *shuffle, const char *path);

/* Adds the effects. Fails with EEXIST if a file that stays is in the way. */
MUST_CHECK bool shuffle_effects(struct shuffle *shuffle, struct change *change);
