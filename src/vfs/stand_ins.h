/*
 * A view's inode never changes, so a writer needs a real file in its place. Its open fails with
 * ESTALE, and the kernel then looks the name up and opens it once more, but only once.
 *
 * That first open changes nothing. It notes the thread and the name, and their next lookup finds a
 * *stand-in*: a node that looks like the view, and has no place in the tree yet. Opening that does
 * the whole job inside the gate, whatever a commit or a command has done meanwhile.
 *
 * All of it needs the exclusive lock, unless it says otherwise.
 */
#pragma once

#include "vfs/views.h"

struct stand_in {
    pid_t thread;
    /* From the first lookup on. Each has a reference, and writers of one view share the node. */
    struct view_inode *folder;
    struct node *node;
    struct stat attributes; /* the view's, at the last lookup */
    char name[];
};

/* Notes that the calling thread is about to try again. If that fails, so does its open. */
void stand_in_expect(struct vfs *vfs, const char *name);
/* The calling thread has opened a file of this name, or has failed to. */
void stand_in_dismiss(struct vfs *vfs, const char *name);
/* The node has got its place in the tree. */
void stand_ins_dismiss_node(struct vfs *vfs, const struct node *node);
/* Needs no lock, since the kernel is gone. */
void stand_ins_free(struct vfs *vfs);

/* Gives it a node for its name in this folder. */
MUST_CHECK bool stand_in_place(struct vfs *vfs, struct stand_in *stand_in,
                               struct view_inode *folder);

/* These need only the shared lock. The first two return NULL, and the last false, for none. */
struct stand_in *stand_in_expected(const struct vfs *vfs, const char *name);
const struct stand_in *stand_in_of(const struct vfs *vfs, const struct node *node);
bool stand_in_describe(const struct vfs *vfs, const struct node *node, struct vfs_entry *entry);
