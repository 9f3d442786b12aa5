/*
 * Replacing a model's files so that a loader sees all the old ones or all the new ones, at every
 * instant and after any crash. One rename decides:
 *
 *   - Where only one file changes, it is the rename of that file.
 *   - Where several do, it is the rename of a symlink that they all lead through; see
 *     switch_link.h.
 *   - Where the storage has no links for that, it is the rename of the last file, the pivot. An
 *     index takes its shards along; see interim.h. Any other file follows at once, or by recovery.
 *
 * The stage keeps a note of intent, from which swap_recover() finishes or undoes a cut-off swap.
 */
#pragma once

#include "stage/stage.h"

enum swap_keep { KEEP_NOTHING, KEEP_AS_BAK, KEEP_AS_DAMAGED };

struct swap_file {
    const char *name; /* a path below the anchor's folder; missing folders are made */
    bool drop;        /* removed instead of written */
    bool follows;     /* it is not a shard that the pivot names */
    bool is_shard;    /* of any index, so a loader that globs must find it readable throughout */
};

/* Tells one version of the pivot from another. */
struct stamp {
    uint64_t size, mtime;
};

struct swap {
    const char *anchor;  /* the file that names the model, or the output to create */
    struct stage *stage; /* NULL if no staged edits depend on the outcome */
    enum swap_keep keep;
    bool creates;                /* the pivot is new, and replaces at most an empty folder */
    VEC(struct swap_file) files; /* the pivot is the last */

    uint64_t token;
    bool has_manifest;    /* see manifest.h */
    bool is_of_release_1; /* stfs 0.1.0 began it, and named its hidden files after the anchor */
    bool is_linked;       /* from swap_prepare() on */
    string_list folders;  /* those that go if the swap leaves them empty, parents first */
    struct stamp old, interim, new;
    bool switched; /* the deciding rename has been made, or may have been: there is no way back */
    struct arena arena;
};

/* For swap_temporary(): the interim index, in place of a file's position. */
#define SWAP_INTERIM_INDEX SIZE_MAX

/* Whether an output can go there: the name is free, or an empty folder that a model may have. */
bool swap_can_create(const char *path);

/* Once `files` and `keep` are filled in: removes what earlier attempts left behind. */
MUST_CHECK bool swap_begin(struct swap *swap);
/* Whether the caller must write an interim index too, in case the storage has no links. */
bool swap_needs_interim(const struct swap *swap);
MUST_CHECK bool swap_interim_name(const struct swap *swap, const char *name, PATH_OUT(interim));

/* Where the caller writes the new version of a file. */
MUST_CHECK bool swap_temporary(const struct swap *swap, size_t file, PATH_OUT(path));
/* Gives a written file the attributes of the one that it will replace, and syncs it. */
MUST_CHECK bool swap_seal(const struct swap *swap, size_t file, struct file written);

/* Whether it makes hard links to the originals, which moves their ctimes. */
static inline bool swap_links_originals(const struct swap *swap)
{
    return swap->keep || swap->files.count > 1;
}

/* The steps, in order. A loader sees the new model from swap_switch() on. */
MUST_CHECK bool swap_prepare(struct swap *swap);
MUST_CHECK bool swap_switch(struct swap *swap);
MUST_CHECK bool swap_finish(struct swap *swap);
/* After a failure while `switched` is false. */
MUST_CHECK bool swap_undo(struct swap *swap);

static inline void swap_free(struct swap *swap)
{
    free(swap->folders.items);
    free(swap->files.items);
    arena_free(&swap->arena);
}

/* Finishes or undoes the swap that the stage has a note of, if any. */
MUST_CHECK bool swap_recover(struct stage *stage, const char *anchor);
