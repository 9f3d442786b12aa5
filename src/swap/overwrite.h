/*
 * Writing a redo log into a model's own files. This is the only code that does so.
 *
 * Invariants, at every instant and after a crash or power loss at any instant:
 *
 *   1. A file without a mark is wholly old or wholly new, and while one file is old, none is new
 *      unless another is marked. All marks are synced before the first patch is written, and all
 *      patches before the first mark is removed. Loaders refuse a marked file.
 *   2. While a file is marked, the stage holds the note and the whole log. Both are synced and read
 *      back before the first mark, and removed only after the last mark's removal has been synced.
 *   3. The log depends on no byte of the model, so it can be applied any number of times.
 *   4. A file gets its mark under a lease, so nobody who has seen a valid header can see a patch.
 *   5. Recovery writes patches only if a file bears this very commit's mark, and only into files
 *      that bear it or hold the old or the new bytes. Any other file is left alone.
 *   6. A sync that failed is never taken to have worked: recovery writes again what it syncs.
 */
#pragma once

#include "swap/redo.h"

struct overwritten {
    const char *name; /* from the anchor's folder */
    uint64_t size, header_length;
    int64_t mtime;    /* before the commit */
    struct file file; /* open for writing */
};

struct overwrite {
    struct stage *stage;
    VEC(struct overwritten) files;
    struct redo redo;
    uint64_t token;
    int64_t began;
    struct arena arena;
};
#define OVERWRITE_IN(of) ((struct overwrite){.stage = (of), .redo = NO_REDO})

/* Adds a file, and leaves it closed. */
MUST_CHECK bool overwrite_add(struct overwrite *overwrite, struct overwritten file);
MUST_CHECK bool overwrite_open(struct overwrite *overwrite, struct overwritten *file,
                               const char *anchor);
/* Ends the leases too. */
void overwrite_free(struct overwrite *overwrite);

/* As redo_next(), and fails unless the patch lies inside one of the files. */
MUST_CHECK bool overwrite_next_patch(struct overwrite *overwrite, uint64_t *position,
                                     struct patch *patch);
/* Reads the whole log, and fails if any patch is damaged. */
MUST_CHECK bool overwrite_verify(struct overwrite *overwrite);
/* Once the log is written, and the next journal: makes the log and the note durable. */
MUST_CHECK bool overwrite_prepare(struct overwrite *overwrite);
/* Takes that back, while no file is marked. */
MUST_CHECK bool overwrite_abandon(struct overwrite *overwrite);

/* Marks, patches and unmarks the files. After a failure, only a recovery can go on. */
MUST_CHECK bool overwrite_apply(struct overwrite *overwrite);
/* Gives each file its valid start, durably. This is the last part of overwrite_apply(). */
MUST_CHECK bool overwrite_unmark(struct overwrite *overwrite);
/* Lets the next journal take over, and removes the note and the log. */
MUST_CHECK bool overwrite_finish(struct overwrite *overwrite);

/* Reads the stage's note, if it is of an overwrite and whole, and the length of the log. */
MUST_CHECK bool overwrite_read_note(struct overwrite *overwrite, bool *found);
