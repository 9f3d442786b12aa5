/*
 * Changing nodes together with all that depends on their faces: the uses of staged files, the index
 * of symlinks, open files and the kernel's names. These need the gate and the exclusive lock, and
 * are for apply.c, mirror.c and journal/v1 alone.
 */
#pragma once

#include "draft/draft.h"

/* Each takes a copy of the face. The name must be free. */
MUST_CHECK struct node *node_add(struct draft *draft, struct node *folder, const char *name,
                                 const struct face *face);
/* The same, with a node from tree_make_spare(). */
MUST_CHECK bool node_add_spare(struct draft *draft, struct node *folder, struct node *spare,
                               const struct face *face);
/* Gives a node another face of the same kind. Those who have it open get the new bytes. */
MUST_CHECK bool node_set_face(struct draft *draft, struct node *node, const struct face *face);
/* Puts a new node in its place. Those who have the old one open keep the old bytes. */
MUST_CHECK struct node *node_replace(struct draft *draft, struct node *old,
                                     const struct face *face);
/* A folder must be empty. */
void node_remove(struct draft *draft, struct node *node);
void node_remove_tree(struct draft *draft, struct node *node, bool announce);
MUST_CHECK bool node_move(struct draft *draft, struct node *node, struct node *folder,
                          const char *name);

/* Call this first if the kernel did not itself ask for a node to be replaced or removed. */
void node_announce(struct draft *draft, const struct node *node);
