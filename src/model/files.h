/* Open files. Unlike the rest of this layer, these functions take the locks that they need. */
#pragma once

#include "model/workspace.h"

/* An open file keeps its bytes through an unlink, a rename, a commit and a discard. */
MUST_CHECK bool files_open(struct workspace *ws, struct node *node, bool writing);
void files_close(struct workspace *ws, struct node *node, bool writing);

/* On a file that is open for writing. */
MUST_CHECK bool files_write(struct workspace *ws, struct node *node, const void *data, size_t size,
                            uint64_t offset);
MUST_CHECK bool files_truncate(struct workspace *ws, struct node *node, uint64_t size);
MUST_CHECK bool files_allocate(struct workspace *ws, struct node *node, uint64_t offset,
                               uint64_t size, bool keep_size);
/* Makes what has been written survive a kill, and after its `last_close` as a whole file. */
MUST_CHECK bool files_flush(struct workspace *ws, struct node *node, bool last_close);

/* Makes a file, and every change of names so far, survive power loss. A folder has only names. */
MUST_CHECK bool files_sync(struct workspace *ws, struct node *node);
/* The same for every file. The caller holds the gate, but not the lock. */
MUST_CHECK bool files_sync_all(struct workspace *ws);

/* The user vouches for a file whose writing was cut off. */
MUST_CHECK bool files_touch(struct workspace *ws, struct node *node);

/* A file of the tree that is open for writing, or NULL. Needs the gate or the lock. */
const struct node *files_find_writer(const struct workspace *ws);
/* Takes the gate, after a short wait for writers, since the kernel reports a close late. */
void files_enter_gate_quietly(struct workspace *ws);
/* Fails, naming it, if a file is open for writing. Needs the gate. */
MUST_CHECK bool files_check_no_writer(const struct workspace *ws);
