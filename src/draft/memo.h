/* What some paths held before they were changed: all that it takes to go back. Needs the gate. */
#pragma once

#include "base/map.h"
#include "draft/face.h"

struct memo_entry {
    char *path;
    struct face face;
};

/* All zeros is an empty one. It keeps the staged files of its faces in the stage. */
struct memo {
    VEC(struct memo_entry) entries;
    struct map by_path;
    uint64_t weight; /* about how much memory it keeps in use */
};

MUST_CHECK bool memo_reserve(struct memo *memo, size_t extra);
/* Seals and keeps the face, unless the memo has an earlier one for this path. */
MUST_CHECK bool memo_note(struct memo *memo, const char *path, const struct face *face);
bool memo_has(const struct memo *memo, const char *path);
/* Notes all that `later` has, and empties that. */
MUST_CHECK bool memo_absorb(struct memo *memo, struct memo *later);
/* Drops the entries for which `is_wanted` says no. */
MUST_CHECK bool memo_filter(struct memo *memo,
                            bool (*is_wanted)(const struct memo_entry *entry, const void *context),
                            const void *context);
void memo_free(struct memo *memo);
