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
 * Whether the model depends on what a file at `path` holds. It does on a scratch file too, if a
 * NAME.bin or NAME.json is a symlink that leads there. Both need the gate or the lock.
 */
bool path_feeds_model(const struct draft *draft, const char *path);
bool node_feeds_model(const struct draft *draft, const struct node *node);

/*
 * The tensor's name that the path of a file of the model spells, kept in the arena. Fails with
 * EINVAL if no tensor may have it.
 */
MUST_CHECK const char *name_of_path(const char *path, const struct source *source,
                                    struct arena *arena);
