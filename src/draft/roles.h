/* What a commit takes a file or a symlink for. Its path alone decides. */
#pragma once

#include "draft/draft.h"

enum role {
    ROLE_SCRATCH,
    ROLE_DATA,
    ROLE_SPEC,
    ROLE_METADATA,
    ROLE_VIEW_INPUT, /* .as/FORMAT/NAME.FORMAT, until it has been read as a tensor */
    ROLE_COMPANION,  /* these two are as companion_edits.h says */
    ROLE_COVER,
};

enum role path_role(const char *path, struct naming naming);
/* Whether the files in this folder can be tensors. Needs the gate or the lock. */
bool folder_holds_tensors(const struct draft *draft, const struct node *folder);
/* A folder, and a node that has been removed, are scratch. Needs the gate or the lock. */
enum role node_role(const struct draft *draft, const struct node *node);

/*
 * How much of the model depends on what a file at `path` holds. The weights depend on any file to
 * which a NAME.bin or NAME.json leads as a symlink. Both need the gate or the lock.
 */
enum reach path_reach(const struct draft *draft, const char *path);
enum reach node_reach(const struct draft *draft, const struct node *node);

static inline enum reach wider_reach(enum reach a, enum reach b)
{
    return a > b ? a : b;
}

/*
 * The tensor's name that the path of a file of the model spells, kept in the arena. Fails with
 * EINVAL if no tensor may have it.
 */
MUST_CHECK const char *name_of_path(const char *path, const struct source *source,
                                    struct arena *arena);
