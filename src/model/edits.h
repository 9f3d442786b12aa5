/*
 * Changes to the tree. Each is checked, written to the journal, and only then applied; replaying
 * the journal calls the very same functions. All need the gate and the exclusive lock.
 */
#pragma once

#include "model/workspace.h"

MUST_CHECK struct node *edit_create(struct workspace *ws, struct node *folder, const char *name,
                                    mode_t mode);
MUST_CHECK struct node *edit_make_folder(struct workspace *ws, struct node *folder,
                                         const char *name, mode_t mode);
MUST_CHECK struct node *edit_find_or_make_folder(struct workspace *ws, struct node *folder,
                                                 const char *name);
MUST_CHECK struct node *edit_make_link(struct workspace *ws, struct node *folder, const char *name,
                                       const char *target);
/* The same, for a target given by its path from the root. */
MUST_CHECK struct node *edit_make_link_from_root(struct workspace *ws, struct node *folder,
                                                 const char *name, const char *path);
MUST_CHECK bool edit_remove(struct workspace *ws, struct node *node);
MUST_CHECK bool edit_rename(struct workspace *ws, struct node *node, struct node *folder,
                            const char *name);

/* Replaces a symlink, in one step, by one that leads to `target`. */
MUST_CHECK bool edit_point_link(struct workspace *ws, struct node *link, const struct node *target);

/* Gives a file's content a place in the stage, before its first change. */
MUST_CHECK bool edit_stage_content(struct workspace *ws, struct node *node);

/* Puts back the source's version of a tensor or a tie, or with METADATA_KEY of the metadata. */
MUST_CHECK bool edit_restore(struct workspace *ws, const char *name);
/* Moves every file of the model to its path in the other layout. Freezes on failure. */
MUST_CHECK bool edit_switch_layout(struct workspace *ws);

/* The records that make `node` again, in a journal that starts afresh. */
void edit_describe_node(struct buf *out, const struct node *node);
