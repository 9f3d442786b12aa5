/*
 * One writer for each model file.
 *
 * The lock is a byte of the file's folder, chosen by the file's name. So it writes nothing, needs
 * no more than read permission, outlives the rename that a commit does, covers an output that does
 * not exist yet, and dies with its process. A second byte says that the holder is an idle mount,
 * which will not let go by itself, rather than a commit, which is worth waiting for.
 */
#pragma once

#include "base/io.h"
#include "base/map.h"

struct held_lock {
    int folder;
    uint64_t byte;
};

/* All zeros holds nothing. */
struct locks {
    VEC(struct held_lock) held;
    VEC(int) folders;
    struct map folder_by_path, held_paths;
    struct arena arena;
    bool idle;
};

/* Waits for a running commit of `path`. Fails with EBUSY if it is mounted for writing. */
MUST_CHECK bool locks_take(struct locks *locks, const char *path);
void locks_set_idle(struct locks *locks, bool idle);
void locks_release(struct locks *locks);

/* Whether any mount or command, this one included, has the right to write `path`. */
bool locks_are_taken(const char *path);

/* For readers: waits for a running commit of `path`, and takes nothing. */
void locks_wait_for_commit(const char *path);
