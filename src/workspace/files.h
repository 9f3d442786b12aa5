/* Open files. These functions take the locks that they need. */
#pragma once

#include "base/process.h"
#include "workspace/workspace.h"

/* One descriptor that is open for writing. */
struct writer {
    struct node *node;
    struct process process; /* the one that opened it, whose step its writes are */
    uint64_t staged_id;     /* of the staged file that it has been writing, or 0 */
};

typedef VEC(struct writer *) writer_list;
/* Needs the gate. */
const writer_list *files_writers(const struct workspace *ws);

/* An open file keeps its bytes through an unlink, a rename, an undo, a commit and a discard. */
MUST_CHECK bool files_open(struct workspace *ws, struct node *node);
void files_close(struct workspace *ws, struct node *node);
/* The bytes that an open file has now, held. */
struct expr *files_hold_bytes(struct workspace *ws, const struct node *node);

/* The caller has the gate. `writer` must stay where it is until it has been closed. */
MUST_CHECK bool files_open_writer(struct workspace *ws, struct node *node, struct writer *writer);
/* The same for a file that has just been made, which a crash must not leave looking finished. */
MUST_CHECK bool files_open_first_writer(struct workspace *ws, struct node *node,
                                        struct writer *writer);
void files_close_writer(struct workspace *ws, struct writer *writer);

/*
 * One descriptor of the writer is being closed, so what it has written must survive a kill.
 *
 * The kernel does not say whether that is the last one until after close() has returned, which is
 * too late for a kill that follows at once. So a close by the process that opened the file counts
 * as the last, and `*seems_last` says so. Call files_reopen_unreleased() a moment later.
 */
MUST_CHECK bool files_flush(struct workspace *ws, struct writer *writer, bool *seems_last);
/* Reopens the files whose last close was none. Says whether any are too young to tell. */
bool files_reopen_unreleased(struct workspace *ws, int64_t patience);

/* Makes a file, and every change of names so far, survive power loss. A folder has only names. */
MUST_CHECK bool files_sync(struct workspace *ws, struct node *node);
/* The same for every file. The caller has the gate. */
MUST_CHECK bool files_sync_all(struct workspace *ws);
/* And for all that an undo or a redo can bring back, before the stage is left to wait. */
MUST_CHECK bool files_sync_history(struct workspace *ws);

/* The user vouches for a file whose writing was cut off. */
MUST_CHECK bool files_touch(struct workspace *ws, struct node *node);
